"""Keeps prepared objects on disk, so that workers load them without trimesh and later builds start at once."""

import hashlib
import os
import tempfile
import uuid
import zipfile
from functools import cache
from importlib import metadata
from pathlib import Path
from typing import Any

import numpy as np
import platformdirs

import posegen
from posegen.errors import InputError

UNREADABLE = (OSError, ValueError, EOFError, zipfile.BadZipFile)  # what a missing or damaged entry raises
_LIBRARIES = ("cascadio", "dracopy", "mapbox-earcut", "pillow", "pycollada", "trimesh")  # that shape what is cached


def cache_folder(fallback: Path) -> Path:
    """POSEGEN_CACHE, or the user's cache folder, or `fallback` where those cannot be written."""
    folder = Path(os.environ.get("POSEGEN_CACHE") or platformdirs.user_cache_path("posegen"))
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError:
        return fallback
    return folder.resolve()


def entry_name(*inputs: object) -> str:
    """A file name that changes with the inputs and with the code that prepares objects."""
    return hashlib.sha256(repr((_code_digest(), inputs)).encode()).hexdigest()[:32] + ".npz"


def save_arrays(entry: Path, arrays: dict[str, Any]) -> None:
    """Write an entry of the cache atomically."""
    draft = entry.with_suffix(f".{uuid.uuid4().hex}.npz")
    try:
        np.savez(draft, **arrays)
        draft.replace(entry)
    except OSError as error:
        draft.unlink(missing_ok=True)
        raise InputError(
            f"cannot write into {entry.parent}: {error.strerror}. Make room, or set POSEGEN_CACHE."
        ) from None


@cache
def _code_digest() -> str:
    """Hash the whole package, so that no list of the modules that read and prepare meshes can fall out of date."""
    code = hashlib.sha256()
    for path in sorted(Path(posegen.__file__).parent.rglob("*.py")):
        code.update(path.read_bytes())
    versions = [found.version for name in _LIBRARIES for found in metadata.distributions(name=name)]
    return repr((code.hexdigest(), versions))
