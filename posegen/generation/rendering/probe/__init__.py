"""Checks a device against known answers before it is trusted. The probes run within `context.trial`."""

from posegen.generation.rendering.probe.verdicts import full, lens, quick

__all__ = ["full", "lens", "quick"]
