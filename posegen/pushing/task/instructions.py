"""The task in words. Recorded demonstrations use only the standard sentence."""

import numpy as np

from posegen.geometry.arrays import Array

STANDARD = "Push the puck to the green goal."
_PARAPHRASES = (
    "Slide the orange object onto the green spot.",
    "Move the puck until it covers the green circle.",
    "The puck belongs on the green marker; nudge it there.",
    "Without lifting it, get the orange piece to the target.",
    "Shove the disc over to the green patch on the floor.",
    "Guide the puck across the floor and stop on the goal.",
)
_DESCRIPTIONS = (
    "Push the puck to the point {x} cm in front of the robot's base and {y} cm to its {side}.",
    "The goal lies {y} cm to the robot's {side}, {x} cm ahead of its base. Push the puck there.",
)


def instruction(style: str, goal: Array, rng: np.random.Generator) -> str:
    """Draw a sentence in one of the styles of the instruction axis."""
    texts = {"standard": (STANDARD,), "paraphrase": _PARAPHRASES, "description": _DESCRIPTIONS}[style]
    x, y = (round(100 * value) for value in goal.tolist())
    return texts[rng.integers(len(texts))].format(x=x, y=abs(y), side="left" if y >= 0 else "right")
