"""The user's photographs, as textures for the room and the distractors."""

from functools import lru_cache
from pathlib import Path

import numpy as np

from posegen.errors import InputError
from posegen.geometry.arrays import Image

_SUFFIXES = (".jpg", ".jpeg", ".png", ".bmp", ".webp", ".tif", ".tiff")
_SIDE = 768


def list_photographs(folder: str) -> list[Path]:
    """List the image files in and below a folder."""
    if not Path(folder).is_dir():
        raise InputError(f"--textures {folder} is not a folder. Give one that holds photographs.")
    return _list(Path(folder).resolve(), Path(folder).stat().st_mtime_ns)


def read_photograph(path: Path) -> Image:
    """Read a photograph's middle square, as RGBA."""
    from PIL import Image as Pillow
    from PIL import ImageOps

    try:
        with Pillow.open(path) as file:
            file.draft("RGB", (_SIDE, _SIDE))
            picture: Pillow.Image = file
            if file.mode.startswith("I"):  # 16 bits
                picture = Pillow.fromarray((np.asarray(file) >> 8).astype(np.uint8))
            square = ImageOps.fit(picture.convert("RGB"), (_SIDE, _SIDE), Pillow.Resampling.BILINEAR)
    except (OSError, ValueError, SyntaxError, Pillow.DecompressionBombError) as error:
        raise InputError(f"cannot read the photograph {path} ({error}). Remove or replace it.") from None
    return np.asarray(square.convert("RGBA"))[::-1]


@lru_cache(1)
def _list(folder: Path, modified: int) -> list[Path]:
    paths = [path for path in sorted(folder.rglob("*")) if path.suffix.lower() in _SUFFIXES and path.name[0] != "."]
    if not paths:
        raise InputError(f"--textures {folder} holds no photographs. They must be {', '.join(_SUFFIXES)} files.")
    return paths
