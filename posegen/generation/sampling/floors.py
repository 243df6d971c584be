"""The built-in floors that look like benches, belts, boards and concrete."""

from dataclasses import dataclass
from functools import lru_cache, partial

import numpy as np

from posegen.generation.sampling import floor_patterns
from posegen.generation.sampling.patterns import Painter, painted
from posegen.generation.sampling.streams import Factor, Random, stream
from posegen.generation.scene import Material, Pattern, Relief, Texture
from posegen.geometry.arrays import Array, Image

_NEUTRAL = np.array([0.5, 0, 0.5])  # the layers of a clean, even spot
_STEEPEST = 0.9


@dataclass(frozen=True)
class Floor:
    """A kind of floor. `contrasts` and `heights` have an entry for each layer of its pattern."""

    painter: Painter
    colours: tuple[str, ...]  # sRGB
    contrasts: tuple[float, float, float]  # how much each changes the colour's brightness
    heights: tuple[float, float, float]  # texels
    roughness: tuple[float, float]
    metallic: float = 0.0
    warmth: float = 0.0  # how much redder its dark parts are, as in wood
    upright: bool = False  # whether walls are made of it too


_HARDWOODS = "d2ac7c", "c49a6a", "b08454", "dcc29c", "80583c"
_SOFTWOODS = "d8bc8c", "c8a474", "a89478", "94704c"
_MATS = "4c7ca8", "6c9cc0", "3c8468", "8c9294", "3e4042"
_BELTS = "2c7458", "36383a", "2c2e30", "3464a0", "d4d4cc"
_LAMINATES = "dcdcd8", "c4c6c6", "d4ccb8", "9ca0a4", "585c60"

FLOORS = (
    Floor(floor_patterns.butcher_block, _HARDWOODS, (0.4, -0.15, 0.1), (0.1, -0.2, 0), (0.45, 0.75), warmth=0.3),
    Floor(
        floor_patterns.boards, _SOFTWOODS, (0.35, -0.5, 0.15), (-0.3, -1.5, 0), (0.55, 0.9), warmth=0.3, upright=True
    ),
    Floor(
        floor_patterns.plywood,
        ("dcc49c", "d4b484", "c4a070"),
        (0.25, -0.15, 0.12),
        (0.2, -0.2, 0),
        (0.55, 0.8),
        warmth=0.4,
        upright=True,
    ),
    Floor(
        floor_patterns.strand_board,
        ("c8a470", "b89868"),
        (0.4, -0.5, 0.12),
        (0.5, -0.5, 0),
        (0.55, 0.8),
        warmth=0.3,
        upright=True,
    ),
    Floor(floor_patterns.mat, _MATS, (0.06, 0.2, 0.14), (0.2, -0.1, 0), (0.55, 0.8)),
    Floor(floor_patterns.cutting_mat, ("286c54", "305888", "3c4040"), (0.05, 0.8, 0.1), (0.1, 0, 0), (0.6, 0.8)),
    Floor(floor_patterns.belt, _BELTS, (0.12, 0.2, 0.35), (0.3, -0.1, 0), (0.5, 0.8)),
    Floor(floor_patterns.cardboard, ("b89468", "a8845c", "c4a47c"), (0.1, -0.3, 0.12), (0.5, -0.3, 0), (0.75, 0.95)),
    Floor(
        floor_patterns.concrete,
        ("a4a4a0", "8c8c88", "b4b0a8", "74767a"),
        (0.25, -0.5, 0.4),
        (0.5, -0.8, 0),
        (0.55, 0.95),
        upright=True,
    ),
    Floor(
        floor_patterns.tread_plate, ("a8acb0", "84888c"), (0.12, 0.25, 0.25), (0.05, 2, 0), (0.45, 0.6), metallic=0.7
    ),
    Floor(
        floor_patterns.breadboard,
        ("a4a8ac", "686c70", "3c3c40"),
        (0.1, -0.7, 0.15),
        (0.05, -1, 0),
        (0.45, 0.6),
        metallic=0.5,
    ),
    Floor(floor_patterns.laminate, _LAMINATES, (0.04, -0.2, 0.08), (0.05, -0.1, 0), (0.4, 0.7), upright=True),
)


def draw_floor(rng: Random, seed: int, mapping: Array, upright: bool = False) -> Material:
    """Draw one of the floors that a dataset's seed gives, in a colour of its kind."""
    kinds = [index for index, floor in enumerate(FLOORS) if floor.upright or not upright]
    index = kinds[rng.integers(len(kinds))]
    floor = FLOORS[index]
    pattern, relief = _patterns(seed, index)
    colour = np.frombuffer(bytes.fromhex(floor.colours[rng.integers(len(floor.colours))]), np.uint8) / 255
    colour = colour * rng.uniform(0.8, 1.02) * rng.uniform(0.98, 1.02, 3)
    palette = np.outer(colour * (1 + floor.warmth * np.array([-0.6, 0, 1])), floor.contrasts * rng.uniform(0.6, 1.3, 3))
    return Material(
        colour - palette @ _NEUTRAL,
        rng.uniform(*floor.roughness),
        floor.metallic,
        Texture(pattern, mapping, palette),
        relief=Relief(relief),
    )


@lru_cache(len(FLOORS))
def _patterns(seed: int, index: int) -> tuple[Pattern, Pattern]:
    """A floor's layers and its relief, which is made only if it is read."""
    pattern = painted(stream(seed, Factor.FLOORS, index), FLOORS[index].painter)
    return pattern, Pattern(partial(_relief, pattern, FLOORS[index].heights))


def _relief(pattern: Pattern, heights: tuple[float, float, float]) -> Image:
    layers = pattern.texels[..., :3] * np.float32(1 / 255)
    height = layers @ np.array(heights, np.float32)
    leans = [(np.roll(height, 1, axis) - np.roll(height, -1, axis)) / 2 for axis in (1, 0)]
    roughness = 0.7 + 0.3 * layers[..., 2]
    channels = [*(0.5 + 0.5 * lean.clip(-_STEEPEST, _STEEPEST) for lean in leans), roughness, np.ones_like(height)]
    return np.asarray(np.dstack(channels) * 255 + 0.5).astype(np.uint8)
