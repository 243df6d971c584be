"""Checks a device against known answers before it is trusted. Both probes run within `context.trial`."""

from posegen.generation.rendering.probe.verdicts import full, quick

__all__ = ["full", "quick"]
