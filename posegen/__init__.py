"""Synthetic 6D pose datasets whose every label is checked against its pixels."""

import importlib
from typing import TYPE_CHECKING, Any

from posegen.errors import CorruptData, DataRejected, GLUnavailable, InputError, PosegenError

if TYPE_CHECKING:
    from posegen.building.build import Summary, build
    from posegen.config import Recipe
    from posegen.health import doctor
    from posegen.validation.inject import inject
    from posegen.validation.repair import repair
    from posegen.validation.report import Report
    from posegen.validation.verify import verify

__version__ = "0.1.0"

# Loaded on first use, so that `posegen --help` is instant and `verify` never imports GL.
_HOMES = {
    "build": "building.build",
    "Summary": "building.build",
    "Recipe": "config",
    "doctor": "health",
    "verify": "validation.verify",
    "inject": "validation.inject",
    "repair": "validation.repair",
    "Report": "validation.report",
}

__all__ = [
    "CorruptData",
    "DataRejected",
    "GLUnavailable",
    "InputError",
    "PosegenError",
    "Recipe",
    "Report",
    "Summary",
    "build",
    "doctor",
    "inject",
    "repair",
    "verify",
]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'posegen' has no attribute {name!r}")
    return getattr(importlib.import_module(f"posegen.{_HOMES[name]}"), name)
