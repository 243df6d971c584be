"""The user's HDR panoramas. Each is shrunk when a scene first uses it, and kept in the disk cache."""

import hashlib
import logging
from dataclasses import dataclass
from functools import lru_cache, partial
from pathlib import Path

import numpy as np

from posegen.errors import InputError
from posegen.formats import float_images
from posegen.generation.objects.cache import UNREADABLE, entry_name, save_arrays
from posegen.generation.sampling.image_folders import list_files
from posegen.generation.sampling.panorama_lamps import exposed, find_lamps
from posegen.generation.scene import Light, Panorama, Pattern
from posegen.geometry import panoramas
from posegen.geometry.arrays import Array
from posegen.runtime.memory import trim_heap

WHITE = 2.0  # the gamma-encoded radiance that a picture's 255 stands for
_SUFFIXES = (".hdr", ".exr")
_ROWS = 512
_SAMPLED_BYTES = 1 << 16
_FILES_NAMED = 3


@dataclass(frozen=True)
class HdriFile:
    """A panorama whose header has been checked."""

    path: Path
    digest: str  # of its size and of some of its bytes, since all files together may take minutes to read
    entry: Path  # its file in the cache


@dataclass(frozen=True)
class Hdri:
    """A panorama at the exposure of a scene, and what stands for it in the rasteriser."""

    panorama: Panorama
    picture: Pattern
    lamps: list[Light]
    environment: Array


def find_hdris(source: str, cache: Path) -> list[HdriFile]:
    """The panoramas in and below a folder, or one file. Images of other shapes are left out."""
    given = Path(source).resolve()
    if not given.exists():
        raise InputError(f"--hdri {source} does not exist. Give an .hdr or .exr panorama, or a folder of them.")
    paths = list_files(given, _SUFFIXES) if given.is_dir() else [given]
    if not paths:
        raise InputError(f"--hdri {source} holds no .hdr or .exr files. Other pictures can be given as --textures.")
    sizes = {path: _checked_size(path) for path in paths}
    odd = [path for path, (width, height) in sizes.items() if abs(width / height - 2) > 0.02]
    named = ", ".join(f"{path.name} is {sizes[path][0]}x{sizes[path][1]}" for path in odd[:_FILES_NAMED])
    if len(odd) > _FILES_NAMED:
        named += f", and {len(odd) - _FILES_NAMED:,} more are not 2:1"
    if len(odd) == len(paths):
        raise InputError(f"--hdri {source}: {named}. Give equirectangular panoramas, twice as wide as they are high.")
    if odd:
        logging.getLogger("posegen").warning(f"--hdri leaves out what is not twice as wide as it is high: {named}.")
    return [_described(path, cache) for path in sorted(sizes.keys() - odd)]


@lru_cache(8)
def load_hdri(file: HdriFile) -> Hdri:
    """Read a panorama. Its radiance is left until the tracer asks for it."""
    picture, lamps, environment = _stored(file, "picture", "lamps", "environment")
    lights = [Light(lamp[:3], lamp[3:6], float(lamp[6])) for lamp in lamps]
    return Hdri(Panorama(partial(_radiance, file)), Pattern(picture), lights, environment)


def _checked_size(path: Path) -> tuple[int, int]:
    try:
        with float_images.opened(path) as file:
            spec = file.spec()
            if str(spec.format) not in ("half", "float"):
                raise ValueError("it has no high dynamic range, so its lamps are clipped")
            float_images.require_end(path, file)
            return spec.width, spec.height
    except ValueError as error:
        raise _unusable(path, error) from None


def _unusable(path: Path, error: ValueError) -> InputError:
    return InputError(f"cannot use the panorama {path}: {error}. Remove it, or replace it with an .hdr or .exr file.")


def _described(path: Path, cache: Path) -> HdriFile:
    status = path.stat()
    with path.open("rb") as file:
        file.seek(max(status.st_size - _SAMPLED_BYTES, 0) // 2)
        digest = hashlib.sha256(b"%d " % status.st_size + file.read(_SAMPLED_BYTES)).hexdigest()
    return HdriFile(path, digest, cache / entry_name("hdri", str(path), digest, status.st_mtime_ns))


def _prepared(path: Path) -> dict[str, Array]:
    trim_heap()  # A huge file's bands need room.
    try:
        radiance = exposed(float_images.read_resized(path, 2 * _ROWS, _ROWS))
    except ValueError as error:
        raise _unusable(path, error) from None
    lamps = find_lamps(radiance)
    direct = sum(lamp.colour * lamp.direction[2] for lamp in lamps)
    encoded = np.minimum(radiance ** (1 / 2.2) * (255 / WHITE) + 0.5, 255).astype(np.uint8)
    return {
        "roots": np.sqrt(radiance).astype(np.float16),  # The sun itself would overflow.
        "picture": np.pad(encoded, [(0, 0), (0, 0), (0, 1)]),
        "lamps": np.array([[*lamp.direction, *lamp.colour, lamp.softness] for lamp in lamps]),
        "environment": np.maximum(panoramas.irradiance(radiance) - direct, 0),
    }


def _stored(file: HdriFile, *names: str) -> list[Array]:
    """Read arrays of a panorama from the cache. If they are not there, make them and keep them."""
    try:
        with np.load(file.entry) as stored:
            return [stored[name] for name in names]
    except UNREADABLE:
        arrays = _prepared(file.path)
        save_arrays(file.entry, arrays)
        return [arrays[name] for name in names]


def _radiance(file: HdriFile) -> Array:
    return np.asarray(np.square(_stored(file, "roots")[0], dtype=np.float32))
