"""Runs tasks on this machine's cores or on a Ray cluster."""

from posegen.runtime.workers.capacity import core_count, default_count
from posegen.runtime.workers.pool import Workers

__all__ = ["Workers", "core_count", "default_count"]
