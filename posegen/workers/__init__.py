"""Runs tasks on this machine's cores or on a Ray cluster."""

from posegen.workers.capacity import core_count, default_count
from posegen.workers.pool import Workers

__all__ = ["Workers", "core_count", "default_count"]
