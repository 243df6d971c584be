"""Loads a user's Python by a name such as FILE.py:NAME, and turns its exceptions into messages."""

import importlib
import os
import sys
import traceback
from functools import reduce
from pathlib import Path
from types import ModuleType
from typing import Any

# How the names of files start that are not the user's.
_INSTALLED = (sys.prefix, sys.base_prefix, "<", f"{Path(__file__).parent.parent}{os.sep}")


def split_name(name: str) -> tuple[str, str]:
    """The module or file, and the attribute. A file without an attribute has an empty one."""
    if is_python_file(name):
        return name, ""
    module, _, attribute = name.rpartition(":")
    return module, attribute


def is_python_file(name: str) -> bool:
    return name.lower().endswith(".py")


def load_named(name: str, source: bytes | None = None) -> Any:
    """What MODULE:NAME or FILE.py:NAME stands for. The file's folder, or the working one, is searched for imports.

    With `source`, the file is not imported: that text is run afresh in its place.
    """
    where, attribute = split_name(name)
    folder = Path(where).parent if is_python_file(where) else Path()
    if str(folder.resolve()) not in sys.path:
        sys.path.insert(0, str(folder.resolve()))
    if source is None:
        module = importlib.import_module(Path(where).stem if is_python_file(where) else where)
    else:
        importlib.invalidate_caches()
        module = ModuleType(f"posegen_user_{Path(where).stem}")
        module.__file__ = where
        sys.modules[module.__name__] = module  # Dataclasses look their module up.
        exec(compile(source, where, "exec", dont_inherit=True), vars(module))
    return reduce(getattr, attribute.split("."), module)


def raised(error: BaseException) -> str:
    """Words such as "raised KeyError at FILE:LINE: 'x'"."""
    if isinstance(error, SyntaxError) and error.filename:
        return f"raised {type(error).__name__} at {error.filename}:{error.lineno}: {error.msg}"
    return f"raised {type(error).__name__}{location(error)}: {error}"


def location(error: BaseException) -> str:
    """The innermost line of the user's own code that the error passed through, as words for a message."""
    for entry in reversed(traceback.extract_tb(error.__traceback__)):
        if not entry.filename.startswith(_INSTALLED):
            return f" at {entry.filename}:{entry.lineno}"
    return ""
