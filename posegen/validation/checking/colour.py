"""Checks that colour images show their labels, by the contrast across the outlines of the visible masks.

No bound holds for one frame: it may be dark, or an object the colour of its ground. So many frames are pooled, and
the image is held against rivals: itself flipped, and its neighbours.
"""

import statistics
from collections.abc import Sequence
from dataclasses import dataclass, field

FLIPS = {"upside down": (0,), "mirrored": (1,), "turned by 180 degrees": (0, 1)}
NEIGHBOURS = {"that of the next frame": -1, "that of the previous frame": 1}  # where the right image then lies

_MIN_FRAMES = 8
_CLEARLY = 1.5  # times the contrast
_MIN_CONTRAST = 3.0  # grey levels; less is noise


@dataclass
class ColourEvidence:
    """One frame's mean contrast across its outlines, in its own image and in each rival."""

    own: float
    flat: bool
    faint: bool  # Even the right image may show little: it is dark, its objects are thin, or its masks are estimated.
    rivals: dict[str, float] = field(default_factory=dict)


def colour_fault(evidence: Sequence[ColourEvidence]) -> str | None:
    """What the colour images are, if they clearly are not these frames'."""
    if len(evidence) < _MIN_FRAMES:
        return None
    if sum(frame.flat for frame in evidence) > 0.9 * len(evidence):
        return "blank"
    wins = {
        name: sum(frame.rivals.get(name, 0) > max(_CLEARLY * frame.own, _MIN_CONTRAST) for frame in evidence)
        for name in FLIPS | NEIGHBOURS
    }
    name = max(wins, key=lambda name: (wins[name], sum(frame.rivals.get(name, 0) for frame in evidence)))
    losses = sum(frame.own > frame.rivals.get(name, float("inf")) for frame in evidence)
    if wins[name] > 0.5 * len(evidence) and losses < 0.25 * len(evidence):
        return name
    # An image of something else fits no better than its own flips do, in about half of the frames.
    ratios = [
        frame.own / max(statistics.median([frame.rivals[name] for name in FLIPS]), 0.1)
        for frame in evidence
        if not frame.faint
    ]
    if (
        len(ratios) >= 5 * _MIN_FRAMES
        and statistics.median(ratios) < 1.2
        and sum(ratio > _CLEARLY for ratio in ratios) < 0.35 * len(ratios)
    ):
        return "unrelated to the labels"
    return None
