"""Reads the user's photographs and PBR texture sets as patterns."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache, partial
from pathlib import Path

import numpy as np

from posegen.errors import InputError
from posegen.formats import float_images
from posegen.generation.sampling.texture_names import ImageName, Role
from posegen.generation.scene import Pattern
from posegen.geometry.arrays import Array, Image

_SIDE = 768
_SMALL_SIDE = 512
_KEPT = 24
_READ_IN_BANDS = (".png", ".tif", ".tiff", ".exr", ".tga")


@dataclass(frozen=True)
class TextureSet:
    """A colour map, and at most one map of each other role."""

    colour: Path
    maps: tuple[ImageName, ...]

    def find(self, *roles: Role) -> ImageName | None:
        """Its map of the first of these roles that it has."""
        return next((name for role in roles for name in self.maps if name.role == role), None)


@dataclass(frozen=True)
class SetPatterns:
    """A texture set, squeezed into squares so that it still tiles."""

    colour: Pattern
    relief: Pattern
    aspect: float  # its width over its height


@lru_cache(_KEPT)
def read_photograph(path: Path) -> Pattern:
    """Read a photograph's middle square."""
    if path.suffix.lower() in (".exr", ".tga"):
        return _colour_pattern(path, _SIDE)
    from PIL import Image as Pillow
    from PIL import ImageOps

    with _reading(path), Pillow.open(path) as file:
        file.draft("RGB", (_SIDE, _SIDE))
        picture: Pillow.Image = file
        if file.mode.startswith("I"):  # 16 bits
            picture = Pillow.fromarray((np.asarray(file) >> 8).astype(np.uint8))
        square = ImageOps.fit(picture.convert("RGB"), (_SIDE, _SIDE), Pillow.Resampling.BILINEAR)
    return Pattern(np.asarray(square.convert("RGBA"))[::-1])


@lru_cache(_KEPT * 2 // 3)
def read_set(textures: TextureSet, small: bool) -> SetPatterns:
    """Read a set's colour. Its other maps are left until the relief is asked for."""
    with _reading(textures.colour), float_images.opened(textures.colour) as file:
        aspect = file.spec().width / file.spec().height
    colour = _colour_pattern(textures.colour, _SMALL_SIDE if small else _SIDE)
    return SetPatterns(colour, Pattern(partial(_relief, textures)), aspect)


def read_map(path: Path, side: int) -> Array:
    """(side, side, 3) from 0 to 1, with the bottom row first."""
    from PIL import Image as Pillow

    with _reading(path):
        if path.suffix.lower() in _READ_IN_BANDS:
            return float_images.read_resized(path, side, side)[::-1].clip(0, 1)
        with Pillow.open(path) as file:
            file.draft("RGB", (side, side))
            square = file.convert("RGB").resize((side, side), Pillow.Resampling.BILINEAR)
        return np.asarray(square, np.float32)[::-1] / 255


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    from PIL.Image import DecompressionBombError

    try:
        yield
    except (OSError, ValueError, SyntaxError, DecompressionBombError) as error:
        raise InputError(f"cannot read the photograph or map {path} ({error}). Remove or replace it.") from None


def _colour_pattern(path: Path, side: int) -> Pattern:
    colour = read_map(path, side)
    if path.suffix.lower() == ".exr":  # It is linear.
        colour = colour ** (1 / 2.2)
    return Pattern(_as_bytes([colour, np.ones((side, side), np.float32)]))


def _relief(textures: TextureSet) -> Image:
    read = lru_cache(1)(partial(read_map, side=_SMALL_SIDE))
    leans = np.zeros((_SMALL_SIDE, _SMALL_SIDE, 2), np.float32)
    roughness = metalness = np.ones(leans.shape[:2], np.float32)
    if name := textures.find(Role.NORMAL):
        leans = _leans(2 * read(name.path) - 1, name.green_up)
    if name := textures.find(Role.ROUGHNESS, Role.PACKED, Role.GLOSS):
        roughness = read(name.path)[..., 1]
        if name.role == Role.GLOSS:
            roughness = 1 - roughness
    if name := textures.find(Role.METALNESS, Role.PACKED):
        metalness = read(name.path)[..., 2 if name.role == Role.PACKED else 0]
    return _as_bytes([0.5 + 0.5 * leans, roughness, metalness])


def _leans(normals: Array, green_up: bool | None) -> Array:
    """The slopes along u and v. If the name gives no convention, it is the one under which they are of a surface."""
    leans = (normals[..., :2] / np.maximum(normals[..., 2:], 0.1)).clip(-1, 1)
    if green_up is None:  # A height's two mixed derivatives are equal.
        green_up = bool((np.gradient(leans[..., 0], axis=0) * np.gradient(leans[..., 1], axis=1)).sum() >= 0)
    if not green_up:
        leans[..., 1] *= -1
    return np.asarray(leans)


def _as_bytes(channels: list[Array]) -> Image:
    return np.asarray(np.dstack(channels) * 255 + 0.5).astype(np.uint8)
