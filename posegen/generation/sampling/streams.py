"""Independent random streams, so that changing one factor of a scene leaves the others as they were."""

from enum import IntEnum

import numpy as np

Random = np.random.Generator


class Factor(IntEnum):
    """What a stream is drawn for. The numbers are part of every dataset's seed, so they never change."""

    OBJECTS = 0
    PLACEMENT = 1
    DISTRACTORS = 2
    CAMERA = 3
    LIGHTING = 4
    MATERIALS = 5
    ROOM = 6
    SENSOR = 7
    PATTERNS = 8
    NOISE = 9
    AXIS = 10
    EMPTY = 11
    OCCLUSION = 12
    SURROUNDINGS = 20
    FLOORS = 21
    STEREO = 40


def stream(seed: int, factor: Factor, *indices: int) -> Random:
    """The generator for one factor of the scene, camera or frame with these indices."""
    return np.random.default_rng(np.random.SeedSequence(seed, spawn_key=(factor, *indices)))


def draw_integer(rng: Random, bounds: tuple[int, int]) -> int:
    """Draw a whole number, both bounds included."""
    return int(rng.integers(bounds[0], bounds[1] + 1))
