"""What checking finds, as small values that cross between processes."""

from collections import Counter
from dataclasses import dataclass, field

from posegen.validation.checking.camera_poses import WorldView
from posegen.validation.checking.colour import ColourEvidence

MAX_LISTED = 1000  # frames or labels that a report names

# The checks that do not compare pixels.
CORRUPT = "decoding"
COUNT = "instance count"
BLANK = "blank depth"
FLOAT_DEPTH = "float depth"
ROTATION = "rotation"
IN_FRONT = "in front"
METADATA = "metadata"
COLOUR = "colour"
CAMERA = "camera pose"
NO_MODEL = "model"
BOXES = "gt_info"  # The drawing disagrees with gt_info, and no mask says which of them is right.
UNSEEN = "support"  # In most frames, no label has a pixel on its model.
SCALE = "scale"  # The world is too small to be in millimetres.

# The kinds of data that a frame may lack, as `FrameResult.skipped` names them.
VISIBLE_MASKS = "visible masks"
AMODAL_MASKS = "amodal masks"
RAYS = "rays"  # for some of its pixels

_NOT_OF_GEOMETRY = (CORRUPT, METADATA, COLOUR, CAMERA, SCALE)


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
    """What checking one frame found.

    Each label is off (it has a geometric failure), fits (it has inliers and no such failure), or is unchecked.
    """

    key: str
    failures: list[Failure] = field(default_factory=list)
    skipped: set[str] = field(default_factory=set)  # the kinds of data that the frame lacks
    obstacles: set[str] = field(default_factory=set)  # why data that it has could not be used
    pooled: bool = False  # It passed by itself, and holds only failures of checks over many frames.
    rig_camera: str = ""  # its camera's name in one of posegen's rigs
    labels: int = 0
    checked: int = 0  # labels compared with pixels
    support: dict[int, float] = field(default_factory=dict)  # by label, the share of its pixels that lie on it
    residuals: dict[int, float] = field(default_factory=dict)  # by label, the mean depth error there, in metres
    slack_used: float = 0.0  # the sum of those, each as a share of its tolerance
    unconfirmed_objects: set[int] = field(default_factory=set)  # without masks, those of its unchecked labels
    confirmed_objects: set[int] = field(default_factory=set)  # those of its labels that have inliers
    touching: bool = False  # whether some model meets the data at all, if only by chance
    depth_mm: float = 0.0  # the worst residual among pixels that their centre ray explains
    edge_pixels: int = 0  # pixels that needed a ray beside their centre
    largest: float = 0.0  # the size of its largest model, in metres
    farthest: float = 0.0  # the distance of its farthest label

    def first_failure(self, check: str) -> Failure | None:
        """The first failure of this check, if there is one."""
        return next((failure for failure in self.failures if failure.check == check), None)

    def has_failed(self, *checks: str) -> bool:
        """Whether the frame or one of its labels has failed any of these checks."""
        return any(failure.check in checks for failure in self.failures)

    @property
    def geometric(self) -> list[Failure]:
        """The failures that a wrong pose, camera or model can cause."""
        return [failure for failure in self.failures if failure.check not in _NOT_OF_GEOMETRY]

    @property
    def off(self) -> set[int]:
        """The labels that have a geometric failure."""
        return {failure.instance for failure in self.geometric if failure.instance is not None}

    @property
    def contradicted(self) -> set[int]:
        """The labels that are off for another reason than a disagreement with gt_info."""
        return {f.instance for f in self.geometric if f.instance is not None and f.check != BOXES}

    @property
    def fitting(self) -> set[int]:
        """The labels that have inliers and are not off."""
        return self.support.keys() - self.off

    @property
    def unchecked(self) -> list[int]:
        """The labels that no pixel speaks for or against."""
        off = self.off
        return [index for index in range(self.labels) if index not in self.support and index not in off]


@dataclass
class CheckSummary:
    """The results of a run of frames. Only failed frames are kept one by one."""

    frames: int = 0
    empty: int = 0  # frames that were built without objects
    checked: int = 0  # frames in which some instance was compared with pixels
    failed: dict[int, FrameResult] = field(default_factory=dict)  # by place in the run
    labels: int = 0
    fitting: int = 0  # labels
    unchecked: int = 0
    examples: list[tuple[str, int]] = field(default_factory=list)  # the first unchecked labels: key and instance
    unsupported: list[int] = field(default_factory=list)  # the frames in which no label fails, and few have support
    slack_used: float = 0.0
    unconfirmed_objects: dict[int, list[int]] = field(default_factory=dict)  # with the first frames that leave each so
    confirmed_objects: set[int] = field(default_factory=set)
    untouched: int = 0  # frames in which no model meets the data
    largest: float = 0.0
    farthest: float = 0.0
    skipped: Counter[str] = field(default_factory=Counter)
    obstacles: Counter[str] = field(default_factory=Counter)
    colour: list[ColourEvidence] = field(default_factory=list)
    views: list[WorldView] = field(default_factory=list)
    depth_mm: float = 0.0
    edge_pixels: int = 0

    def add(self, result: FrameResult) -> None:
        """Count the next frame."""
        if result.failures:
            self.failed[self.frames] = result
        unchecked = result.unchecked
        # An empty visible mask confirms that a label is hidden. Without masks, few labels should be.
        mostly_unchecked = len(unchecked) > len(result.support) * 1.5 and VISIBLE_MASKS in result.skipped
        if result.checked and not result.geometric and (mostly_unchecked or not result.support):
            self.unsupported.append(self.frames)
        for obj_id in result.unconfirmed_objects:
            places = self.unconfirmed_objects.setdefault(obj_id, [])
            if len(places) < MAX_LISTED:
                places.append(self.frames)
        self.confirmed_objects |= result.confirmed_objects
        self.labels += result.labels
        self.fitting += len(result.fitting)
        self.unchecked += len(unchecked)
        self.examples += [(result.key, index) for index in unchecked[: MAX_LISTED - len(self.examples)]]
        self.slack_used += result.slack_used
        if result.checked:
            self.checked += 1
            if not result.touching:
                self.untouched += 1
        self.largest = max(self.largest, result.largest)
        self.farthest = max(self.farthest, result.farthest)
        self.obstacles.update(result.obstacles)
        self.frames += 1
        self.skipped.update(result.skipped)
        self.depth_mm = max(self.depth_mm, result.depth_mm)
        self.edge_pixels = max(self.edge_pixels, result.edge_pixels)

    def extend(self, later: "CheckSummary") -> None:
        """Add the results of the frames that follow these."""
        self.failed |= {self.frames + place: result for place, result in later.failed.items()}
        self.unsupported += [self.frames + place for place in later.unsupported]
        for obj_id, places in later.unconfirmed_objects.items():
            self.unconfirmed_objects.setdefault(obj_id, []).extend(self.frames + place for place in places)
        self.confirmed_objects |= later.confirmed_objects
        self.empty += later.empty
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
        self.views += later.views
        self.depth_mm = max(self.depth_mm, later.depth_mm)
        self.edge_pixels = max(self.edge_pixels, later.edge_pixels)

    @property
    def doubtful_frames(self) -> set[int]:
        """The places of the frames that failed, or in which few labels have inliers."""
        return self.failed.keys() | set(self.unsupported)

    @property
    def residuals(self) -> dict[str, float]:
        """The worst of any frame."""
        return {"depth_mm": round(self.depth_mm, 4), "edge_pixels": self.edge_pixels}
