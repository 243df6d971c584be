"""What checking finds, as small values that cross between processes."""

from collections import Counter
from dataclasses import dataclass, field

from posegen.validation.colour import Evidence

# The checks that do not compare pixels.
CORRUPT = "decoding"
COUNT = "instance count"
BLANK = "blank depth"
ROTATION = "rotation"
IN_FRONT = "in front"
METADATA = "metadata"
COLOUR = "colour"


@dataclass(frozen=True)
class Failure:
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
    key: str
    failures: list[Failure] = field(default_factory=list)
    skipped: set[str] = field(default_factory=set)
    checked: int = 0  # instances compared with pixels
    seen: set[int] = field(default_factory=set)  # the instances that have pixels to vouch for them
    depth_mm: float = 0.0  # the worst residual among pixels that their centre ray explains
    edge_pixels: int = 0  # pixels that needed a ray beside their centre
    blind: bool = False  # There are no masks, and no instance shows in the depth.

    @property
    def geometric(self) -> list[Failure]:
        return [failure for failure in self.failures if failure.check not in (CORRUPT, METADATA, COLOUR)]


@dataclass
class Tally:
    """The results of a run of frames. Only failed frames are kept one by one."""

    frames: int = 0
    checked: int = 0  # frames in which some instance was compared with pixels
    failed: dict[int, FrameResult] = field(default_factory=dict)  # by place in the run
    blind: list[int] = field(default_factory=list)
    skipped: Counter[str] = field(default_factory=Counter)
    colour: list[Evidence] = field(default_factory=list)
    depth_mm: float = 0.0
    edge_pixels: int = 0

    def add(self, result: FrameResult) -> None:
        if result.failures:
            self.failed[self.frames] = result
        if result.blind:
            self.blind.append(self.frames)
        self.frames += 1
        self.checked += result.checked > 0
        self.skipped.update(result.skipped)
        self.depth_mm = max(self.depth_mm, result.depth_mm)
        self.edge_pixels = max(self.edge_pixels, result.edge_pixels)

    def extend(self, later: "Tally") -> None:
        self.failed |= {self.frames + place: result for place, result in later.failed.items()}
        self.blind += [self.frames + place for place in later.blind]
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
