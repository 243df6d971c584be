"""Decides which split of an export each scene goes to."""

import math
import random
from collections.abc import Collection

from posegen.errors import InputError

_GOLDEN_STEP = (math.sqrt(5) - 1) / 2  # Its multiples spread more evenly between 0 and 1 than any other number's.
_SEEDS_TRIED = 1000


def is_validation(scene: int, val: float, seed: int) -> bool:
    """Whether a scene is for validation. No other scene has a say, so the answer holds as a dataset grows.

    Scenes 0 and 1 fall on different sides, so that every build of two scenes has both. The others are spread evenly.
    """
    if scene in (0, 1):
        return val > 0 and scene != seed % 2
    return (random.Random(seed).random() + scene * _GOLDEN_STEP) % 1 < val


def validation_scenes(scenes: Collection[int], val: float, seed: int) -> set[int]:
    """The scenes for validation. If `val` is above 0, a division that leaves a side empty is refused."""
    if not val:
        return set()
    if len(scenes) < 2:
        raise InputError(
            "a validation split needs two scenes or more, since the views of a scene are too alike to divide, and this "
            "dataset has one to train on. Build more frames, or add a val split beside it."
        )

    def chosen(seed: int) -> set[int]:
        return {scene for scene in scenes if is_validation(scene, val, seed)}

    found = chosen(seed)
    if 0 < len(found) < len(scenes):
        return found
    fix = "Give a --val nearer to 0.5"
    for other in range(_SEEDS_TRIED):
        if 0 < len(chosen(other)) < len(scenes):
            fix = f"Give --seed {other}, or a --val nearer to 0.5"
            break
    side = "val" if found else "train"
    raise InputError(
        f"with --val {val:g} and --seed {seed}, all {len(scenes):,} scenes fall in {side}, "
        f"since each scene's side depends on its id and the seed alone. {fix}."
    )
