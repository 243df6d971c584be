"""Whether a picture is good enough to show edges. Where it is not, their lack says nothing against it."""

import io
import math
from dataclasses import dataclass
from typing import Any, Self

import msgspec
import numpy as np

from posegen.data.stored import StoredFrame
from posegen.geometry.arrays import Array, Image

_DARK = 40  # grey levels
_BLACK = 20
_WHITE = 235
_MAX_NOISE = 3.5
_MIDDLE_GREY = 0.18  # of white's light
_LEVELS_PER_LIGHT = 295  # the slope of the tone curve there
_MIN_SHARPNESS = 0.62  # A step that is blurred by 1.3 pixels makes this much of its rise within two.
_MAX_JPEG_STEP = 33  # the mean of the table for brightness: 29 at quality 75, and 35 at 70
_BLOCK = 8
_STRONG_EDGES = 100


class _Sensor(msgspec.Struct):
    """What meta.json records of a frame's exposure, blur and noise."""

    gain: tuple[float, float, float] = (1, 1, 1)
    blur: float = 0
    noise: float = 0
    shot_noise: float = 0
    read_noise: float = 0
    vignetting: float = 0
    shutter: float = 0

    @property
    def all_noise(self) -> float:
        """The standard deviation at middle grey, in grey levels."""
        variance = _MIDDLE_GREY * self.shot_noise * self.shot_noise + self.read_noise * self.read_noise
        return math.hypot(self.noise, _LEVELS_PER_LIGHT * math.sqrt(variance))


class _Sampled(msgspec.Struct):
    """The part of meta.json that bears on how well a picture shows its objects."""

    sensor: _Sensor = msgspec.field(default_factory=_Sensor)
    environment: tuple[float, float, float] = (1, 1, 1)
    time: float | None = None


@dataclass(frozen=True)
class Intent:
    """What posegen's record of a frame says was done to its picture on purpose."""

    badly_exposed: bool = False
    degraded: bool = False  # blurred or noisy
    tinted: bool = False
    in_sequence: bool = False

    @classmethod
    def of(cls, frame: StoredFrame) -> Self:
        """Other people's frames have no such record."""
        try:
            sampled = msgspec.convert(frame.meta.get("sampled", {}), _Sampled)
        except msgspec.ValidationError:
            return cls()
        gain = sampled.sensor.gain
        shadows = [factor * light for factor, light in zip(gain, sampled.environment, strict=True)]
        return cls(
            badly_exposed=max(gain) > 3 or max(shadows) * (1 - sampled.sensor.vignetting) < 0.02,
            degraded=sampled.sensor.blur > 1 or sampled.sensor.shutter > 0 or sampled.sensor.all_noise > _MAX_NOISE,
            tinted=max(gain) > 2 * min(gain) or max(shadows) > 3 * min(shadows),
            in_sequence=sampled.time is not None,
        )


def recorded_materials(frame: StoredFrame) -> list[dict[str, Any]]:
    """Each label's material, by posegen's record. Other people's frames have none."""
    materials = [instance.get("material") for instance in frame.meta.get("instances", [])]
    return [material if isinstance(material, dict) else {} for material in materials]


def see_through(frame: StoredFrame) -> set[int]:
    """The labels whose material lets light through."""
    return {index for index, material in enumerate(recorded_materials(frame)) if material.get("transmission")}


def is_dark(grey: Array) -> bool:
    """Whether nothing in the picture is bright."""
    return bool(grey[::4, ::4].max() < _DARK)


def is_badly_exposed(grey: Array, pairs: Array) -> bool:
    """Whether the picture is dark, or much of the outline lies in shadows or highlights that are cut off."""
    first, second = _sides(grey, pairs)
    if is_dark(grey) or np.mean(np.minimum(first, second) > _WHITE) > 0.25:
        return True
    on_black = np.mean(grey[::4, ::4] <= 1) > 0.5 and grey.max() > 2 * _DARK  # as objects are rendered alone
    return bool(np.mean(np.maximum(first, second) < _BLACK) > 0.5 and not on_black)


def is_lit(grey: Array, pairs: Array) -> bool:
    """Whether nearly all of the outline lies in middle tones."""
    first, second = _sides(grey, pairs)
    return bool(np.mean((np.maximum(first, second) > _BLACK) & (np.minimum(first, second) < _WHITE)) > 0.8)


def is_noise(grey: Array) -> bool:
    """Whether pixels vary much, and the means of blocks no more than that makes them."""
    blocks = _blocks(grey)
    if len(blocks) < 16:
        return False
    within = float(blocks.var(axis=1).mean())
    return bool(within > 5**2 and blocks.mean(axis=1).var() < 1.5 * within / _BLOCK**2 and blocks.mean() > _DARK)


def is_crisp(rgb: Image) -> bool:
    """Whether the picture's smoothest parts have little noise, and its strongest edges are sharp."""
    green = rgb[..., 1].astype(np.int16)
    ripple = _blocks(np.diff(np.diff(green, axis=0), axis=1))
    if len(ripple) < 16 or np.quantile(ripple.std(axis=1), 0.2) / 2 > _MAX_NOISE * 0.6:  # JPEG keeps only part of it.
        return False
    lines = np.concatenate([green[::2].ravel(), green.T[::2].ravel()])
    narrow = np.abs(lines[5:-3] - lines[3:-5])
    wide = np.abs(lines[8:] - lines[:-8])
    # Where one line ends and the next begins there is no edge.
    ends = np.cumsum([green.shape[1]] * len(green[::2]) + [len(green)] * len(green.T[::2]))
    narrow[np.clip(ends[:, None] - np.arange(1, 9), 0, len(narrow) - 1)] = 0
    strongest = np.argpartition(narrow, -_STRONG_EDGES)[-_STRONG_EDGES:]
    return bool(np.median(narrow[strongest] / np.maximum(wide[strongest], 1)) > _MIN_SHARPNESS)


def is_coarse_jpeg(data: bytes) -> bool:
    """Whether the file is a JPEG that is compressed so much that faint edges are lost."""
    from PIL import JpegImagePlugin

    try:
        tables = JpegImagePlugin.JpegImageFile(io.BytesIO(data)).quantization
    except (SyntaxError, OSError, ValueError):
        return False
    return bool(np.mean(tables.get(0, [0])) > _MAX_JPEG_STEP)


def _sides(grey: Array, pairs: Array) -> tuple[Array, Array]:
    return grey[pairs[:, 0], pairs[:, 1]], grey[pairs[:, 2], pairs[:, 3]]


def _blocks(image: Array) -> Array:
    """The pixels of each whole block, as a row."""
    rows, columns = (size // _BLOCK for size in image.shape)
    tiles = image[: rows * _BLOCK, : columns * _BLOCK].reshape(rows, _BLOCK, columns, _BLOCK)
    return tiles.swapaxes(1, 2).reshape(-1, _BLOCK**2).astype(np.float32)
