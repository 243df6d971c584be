"""The user's photographs, as textures for the room and the distractors."""

from functools import lru_cache
from pathlib import Path

import numpy as np

from posegen.errors import InputError
from posegen.geometry.arrays import Array

_SUFFIXES = (".jpg", ".jpeg", ".png", ".bmp", ".webp", ".tif", ".tiff")
_SIDE = 768


def list_photographs(folder: str) -> list[Path]:
    if not Path(folder).is_dir():
        raise InputError(f"--textures {folder} is not a folder. Give one that holds photographs.")
    return _list(Path(folder).resolve(), Path(folder).stat().st_mtime_ns)


def read_photograph(path: Path) -> Array:
    """Its middle square, as RGBA."""
    from PIL import Image, ImageOps

    try:
        with Image.open(path) as image:
            image.draft("RGB", (_SIDE, _SIDE))
            eight_bits = (
                Image.fromarray((np.asarray(image) >> 8).astype(np.uint8)) if image.mode.startswith("I") else image
            )
            square = ImageOps.fit(eight_bits.convert("RGB"), (_SIDE, _SIDE), Image.Resampling.BILINEAR)
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
        raise InputError(f"cannot read the photograph {path} ({error}). Remove or replace it.") from None
    return np.asarray(square.convert("RGBA"))[::-1]


@lru_cache(1)
def _list(folder: Path, modified: int) -> list[Path]:
    paths = [path for path in sorted(folder.rglob("*")) if path.suffix.lower() in _SUFFIXES and path.name[0] != "."]
    if not paths:
        raise InputError(f"--textures {folder} holds no photographs. They must be {', '.join(_SUFFIXES)} files.")
    return paths
