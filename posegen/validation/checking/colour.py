"""Checks that colour images show their labels, by the contrast across the outlines of the visible masks.

No bound holds for one frame: it may be dark, or an object the colour of its ground. So many frames are pooled, and
the image is compared with alternatives: itself flipped, and its neighbours.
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
    """One frame's mean contrast across its outlines, in its own image and in each alternative."""

    own: float
    flat: bool  # The image is of one shade.
    faint: bool  # Even the right image may show little: it is dark, its objects are thin, or its masks are estimated.
    rivals: dict[str, float] = field(default_factory=dict)


def colour_fault(evidence: Sequence[ColourEvidence]) -> str | None:
    """Say what the colour images are, if they clearly are not these frames'."""
    if len(evidence) < _MIN_FRAMES:
        return None
    if sum(frame.flat for frame in evidence) > 0.9 * len(evidence):
        return "blank"
    if name := _better_alternative(evidence):
        return name
    if _is_unrelated(evidence):
        return "unrelated to the labels"
    return None


def _better_alternative(evidence: Sequence[ColourEvidence]) -> str | None:
    """The flip or neighbour that has clearly more contrast in most frames, and less in few."""

    def wins(name: str) -> int:
        return sum(frame.rivals.get(name, 0) > max(_CLEARLY * frame.own, _MIN_CONTRAST) for frame in evidence)

    def total_contrast(name: str) -> float:
        return sum(frame.rivals.get(name, 0) for frame in evidence)

    best = max(FLIPS | NEIGHBOURS, key=lambda name: (wins(name), total_contrast(name)))
    losses = sum(frame.own > frame.rivals.get(best, float("inf")) for frame in evidence)
    if wins(best) > 0.5 * len(evidence) and losses < 0.25 * len(evidence):
        return best
    return None


def _is_unrelated(evidence: Sequence[ColourEvidence]) -> bool:
    """An image of something else fits no better than its own flips do, in about half of the frames."""
    ratios = [
        frame.own / max(statistics.median([frame.rivals[name] for name in FLIPS]), 0.1)
        for frame in evidence
        if not frame.faint
    ]
    if len(ratios) < 5 * _MIN_FRAMES:
        return False
    clear_wins = sum(ratio > _CLEARLY for ratio in ratios)
    return statistics.median(ratios) < 1.2 and clear_wins < 0.35 * len(ratios)
