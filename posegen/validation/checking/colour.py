"""Judges whether colour images show their labels, from the evidence of many frames.

A right picture may be dark or blurred, or its object the colour of the ground. So the frames together decide whether
pictures are at fault, and how firm the evidence of one frame must then be.
"""

import statistics
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

FLIPS = {"upside down": (0,), "mirrored": (1,), "turned by 180 degrees": (0, 1)}
NEIGHBOURS = {"that of the next frame": -1, "that of the previous frame": 1}  # where the right image then lies
SWAPPED = "stored with red and blue swapped"
_BLANK = "blank"
_NOISE = "nothing but noise"
_UNRELATED = "unrelated to the labels"

# Shares of the outline along which a picture has an edge. Chance gives about 0.2, and a right picture 0.5 to 0.95.
SHOWS = 0.45
_DOUBTFUL = 0.41
LACKS = 0.33
_PLAINLY_LACKS = 0.29

_MIN_FRAMES = 8
_MIN_WRONG = 3  # frames, before a fault of some frames is named on weaker evidence
_CLEARLY = 1.5  # times the contrast
_MIN_CONTRAST = 3.0  # grey levels; less is noise

Move = tuple[int, int, float]  # of a picture against its labels: pixels along x and y, and a zoom


@dataclass(slots=True)
class ColourEvidence:
    """What one frame's picture shows along the outlines of its masks."""

    key: str
    own: float  # the mean contrast across them
    rivals: dict[str, float] = field(default_factory=dict)  # the same in each flip and neighbour of the picture
    flat: bool = False  # The picture is of one shade.
    noise: bool = False  # It is noise, with nothing beneath.
    badly_exposed: bool = False  # It is nearly black or white, or was made to be.
    faint: bool = False  # Even the right picture may have little contrast there.
    edges: float | None = None  # the share of the outline that has an edge; `None` where a lack would prove nothing
    unsure: bool = False  # It lacks edges there, but is so grainy or soft that this proves little by itself.
    firm: bool = False  # The outline is long, and the picture well lit along it.
    sequence: str | None = None  # the scene of a doubtful picture, if it is one of posegen's videos
    move: Move | None = None  # under which the outline has edges after all
    hues: str | None = None  # "kept", "swapped" or "other", against the models' colours, where they were compared

    @property
    def is_doubtful(self) -> bool:
        """Whether some verdict could single this frame out."""
        return self.flat or self.noise or self.unsure or self.hues == "swapped" or self.edges_below(SHOWS)

    def edges_below(self, share: float) -> bool:
        """Whether the picture should have edges along the outline, and has fewer than this."""
        return self.edges is not None and self.edges < share


@dataclass(frozen=True)
class ColourVerdict:
    """What a run of frames says about each of its pictures."""

    everywhere: str | None = None  # what all of them are
    blank: bool = False  # whether a flat one is at fault
    noise: bool = False
    swapped: bool = False
    misfit: str | None = None  # what a picture without edges along its outlines is, if many are so
    lone: bool = False  # So nearly all pictures show their labels that one can be judged alone.

    def fault_of(self, frame: ColourEvidence) -> str | None:
        """Say what this picture is, if it is not the frame's."""
        if self.everywhere:
            return self.everywhere
        if self.blank and frame.flat and not frame.badly_exposed:
            return _BLANK
        if self.noise and frame.noise:
            return _NOISE
        if self.misfit and (frame.edges_below(_DOUBTFUL) or frame.move or frame.unsure):
            return self.misfit
        if self.lone and frame.firm and frame.edges_below(_PLAINLY_LACKS):
            return _UNRELATED
        if self.swapped and frame.hues == "swapped":
            return SWAPPED
        return None


def colour_fault(evidence: Sequence[ColourEvidence]) -> str | None:
    """Say what the first wrong picture among these is, if there is one."""
    verdict = judge_colour(evidence)
    return next(filter(None, map(verdict.fault_of, evidence)), None)


def judge_colour(evidence: Sequence[ColourEvidence]) -> ColourVerdict:
    """Decide what is wrong with these pictures."""
    count = len(evidence)
    if count < _MIN_FRAMES:
        return ColourVerdict()
    flat = sum(frame.flat for frame in evidence)
    if flat == count or (flat > 0.9 * count and any(frame.flat and frame.badly_exposed for frame in evidence)):
        return ColourVerdict(everywhere=_BLANK)
    if name := _better_alternative(evidence):
        return ColourVerdict(everywhere=name)

    noise = sum(frame.noise for frame in evidence)
    if noise > 0.9 * count:
        return ColourVerdict(everywhere=_NOISE)
    telling = [frame for frame in evidence if frame.edges is not None]
    doubtful = [frame for frame in telling if frame.edges_below(SHOWS)]
    move = _common_move(doubtful)
    lacking = [frame for frame in doubtful if frame.edges_below(LACKS) or (move and frame.move)]
    # An object that is hard to see stays so for many frames of a video.
    several_scenes = len({frame.sequence or frame.key for frame in lacking}) > 1 or len(lacking) > 0.9 * count
    misfit = None
    if len(lacking) >= max(_MIN_WRONG, 0.12 * len(telling), 0.06 * count) and (move or several_scenes):
        misfit = move or _UNRELATED
        if len(doubtful) > (0.7 if move else 0.95) * len(telling) and 2 * len(telling) > count:
            return ColourVerdict(everywhere=misfit)
    elif not (flat or noise) and _is_unrelated(evidence):
        return ColourVerdict(everywhere=_UNRELATED)

    hues = Counter(frame.hues for frame in evidence if frame.hues)
    # Objects that were given random colours have the swapped ones now and then, but mostly neither.
    swapped = hues["swapped"] >= max(_MIN_WRONG, 2 * hues["other"], 0.1 * hues.total())
    if swapped and not (hues["kept"] or misfit):
        return ColourVerdict(everywhere=SWAPPED)
    # Where exposure varies that much, pictures fade to black or white by degrees.
    fading = sum(frame.badly_exposed for frame in evidence) > 0.1 * (count - flat)
    return ColourVerdict(
        blank=not fading,
        noise=noise >= max(_MIN_WRONG, 0.12 * count) or len(telling) - len(doubtful) > 0.9 * count,
        swapped=swapped,
        misfit=misfit,
        lone=len(telling) - len(doubtful) >= max(0.85 * count, _MIN_FRAMES - 1),
    )


def _common_move(doubtful: Sequence[ColourEvidence]) -> str | None:
    """Describe the shift or zoom that half of these frames agree on, to a step of the search."""
    moves = [frame.move for frame in doubtful if frame.move]
    if not moves:
        return None
    x, y, zoom = (statistics.median_low(values) for values in zip(*moves, strict=True))
    near = sum(abs(move[0] - x) <= 2 and abs(move[1] - y) <= 2 and abs(move[2] - zoom) < 0.03 for move in moves)
    if near < max(_MIN_WRONG, len(doubtful) / 2):
        return None
    if zoom != 1:
        return f"zoomed by about {zoom - 1:+.0%} against the labels"
    return f"shifted by about ({x:+g}, {y:+g}) pixels against the labels"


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
