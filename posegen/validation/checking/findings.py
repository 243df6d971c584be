"""What checking finds, as small values that cross between processes."""

from collections import Counter
from dataclasses import dataclass, field

from posegen.validation.checking.colour import ColourEvidence

MAX_LISTED = 1000  # frames or labels that a report names

# The checks that do not compare pixels.
CORRUPT = "decoding"
COUNT = "instance count"
BLANK = "blank depth"
ROTATION = "rotation"
IN_FRONT = "in front"
METADATA = "metadata"
COLOUR = "colour"
NO_MODEL = "model"
BOXES = "gt_info"  # The drawing disagrees with gt_info, and no mask says which of them is right.
UNSEEN = "support"  # In most frames, no label has a pixel on its model.
SCALE = "scale"  # The world is too small to be in millimetres.

_NOT_OF_GEOMETRY = (CORRUPT, METADATA, COLOUR, SCALE)


@dataclass(frozen=True)
class Failure:
    """One check that a frame or one of its labels has failed."""

    check: str
    size: str  # in words, with units
    instance: int | None = None  # its place in gt.json
    obj_id: int | None = None
    pixels: int = 0

    def __str__(self) -> str:
        who = "" if self.instance is None else f"instance {self.instance} (object {self.obj_id}), "
        return f"{who}{self.check}: {self.size}"


@dataclass
class FrameResult:
    """Each label is off (it has a geometric failure), fits (it has support and no such failure), or is unchecked."""

    key: str
    failures: list[Failure] = field(default_factory=list)
    skipped: set[str] = field(default_factory=set)  # the kinds of data that the frame lacks
    obstacles: set[str] = field(default_factory=set)  # why data that it has could not be used
    pooled: bool = False  # It passed by itself, and holds only the failures of checks over many frames.
    labels: int = 0
    checked: int = 0  # labels compared with pixels
    support: dict[int, float] = field(default_factory=dict)  # by label, the share of its pixels that bear it out
    residuals: dict[int, float] = field(default_factory=dict)  # by label, the mean depth error there, in metres
    slack_used: float = 0.0  # the sum of those, each as a share of its tolerance
    doubtful: set[int] = field(default_factory=set)  # without masks, the objects of its unchecked labels
    borne_out: set[int] = field(default_factory=set)  # the objects of its supported ones
    touching: bool = False  # whether some model meets the data at all, if only by chance
    depth_mm: float = 0.0  # the worst residual among pixels that their centre ray explains
    edge_pixels: int = 0  # pixels that needed a ray beside their centre
    largest: float = 0.0  # the size of its largest model, in metres
    farthest: float = 0.0  # the distance of its farthest label

    @property
    def geometric(self) -> list[Failure]:
        return [failure for failure in self.failures if failure.check not in _NOT_OF_GEOMETRY]

    @property
    def off(self) -> set[int]:
        return {failure.instance for failure in self.geometric if failure.instance is not None}

    @property
    def contradicted(self) -> set[int]:
        """The labels that are off by more than gt_info's word."""
        return {f.instance for f in self.geometric if f.instance is not None and f.check != BOXES}

    @property
    def fitting(self) -> set[int]:
        return self.support.keys() - self.off

    @property
    def unchecked(self) -> list[int]:
        off = self.off
        return [index for index in range(self.labels) if index not in self.support and index not in off]


@dataclass
class CheckSummary:
    """The results of a run of frames. Only failed frames are kept one by one."""

    frames: int = 0
    checked: int = 0  # frames in which some instance was compared with pixels
    failed: dict[int, FrameResult] = field(default_factory=dict)  # by place in the run
    labels: int = 0
    fitting: int = 0  # labels
    unchecked: int = 0
    examples: list[tuple[str, int]] = field(default_factory=list)  # the first unchecked labels: key and instance
    unsupported: list[int] = field(default_factory=list)  # the frames in which no label fails, and few have support
    slack_used: float = 0.0
    doubtful: dict[int, list[int]] = field(default_factory=dict)  # by object, the first frames that have it so
    borne_out: set[int] = field(default_factory=set)
    untouched: int = 0  # frames in which no model meets the data
    largest: float = 0.0
    farthest: float = 0.0
    skipped: Counter[str] = field(default_factory=Counter)
    obstacles: Counter[str] = field(default_factory=Counter)
    colour: list[ColourEvidence] = field(default_factory=list)
    depth_mm: float = 0.0
    edge_pixels: int = 0

    def add(self, result: FrameResult) -> None:
        if result.failures:
            self.failed[self.frames] = result
        unchecked = result.unchecked
        # An empty visible mask confirms that a label is hidden. Without masks, few labels should be.
        few = len(unchecked) > len(result.support) * 1.5 and "visible masks" in result.skipped
        if result.checked and not result.geometric and (few or not result.support):
            self.unsupported.append(self.frames)
        for obj_id in result.doubtful:
            if len(self.doubtful.setdefault(obj_id, [])) < MAX_LISTED:
                self.doubtful[obj_id].append(self.frames)
        self.borne_out |= result.borne_out
        self.labels += result.labels
        self.fitting += len(result.fitting)
        self.unchecked += len(unchecked)
        self.examples += [(result.key, index) for index in unchecked[: MAX_LISTED - len(self.examples)]]
        self.slack_used += result.slack_used
        self.untouched += bool(result.checked) and not result.touching
        self.largest = max(self.largest, result.largest)
        self.farthest = max(self.farthest, result.farthest)
        self.obstacles.update(result.obstacles)
        self.frames += 1
        self.checked += result.checked > 0
        self.skipped.update(result.skipped)
        self.depth_mm = max(self.depth_mm, result.depth_mm)
        self.edge_pixels = max(self.edge_pixels, result.edge_pixels)

    def extend(self, later: "CheckSummary") -> None:
        self.failed |= {self.frames + place: result for place, result in later.failed.items()}
        self.unsupported += [self.frames + place for place in later.unsupported]
        for obj_id, places in later.doubtful.items():
            self.doubtful.setdefault(obj_id, []).extend(self.frames + place for place in places)
        self.borne_out |= later.borne_out
        self.labels += later.labels
        self.fitting += later.fitting
        self.unchecked += later.unchecked
        self.examples += later.examples[: MAX_LISTED - len(self.examples)]
        self.slack_used += later.slack_used
        self.untouched += later.untouched
        self.largest = max(self.largest, later.largest)
        self.farthest = max(self.farthest, later.farthest)
        self.obstacles += later.obstacles
        self.frames += later.frames
        self.checked += later.checked
        self.skipped += later.skipped
        self.colour += later.colour
        self.depth_mm = max(self.depth_mm, later.depth_mm)
        self.edge_pixels = max(self.edge_pixels, later.edge_pixels)

    @property
    def residuals(self) -> dict[str, float]:
        """The worst of any frame."""
        return {"depth_mm": round(self.depth_mm, 4), "edge_pixels": self.edge_pixels}
