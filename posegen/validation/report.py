"""What `verify` answers: a verdict, and for each fault its cause and fix."""

import json
import os
import textwrap
from dataclasses import asdict, dataclass, field, replace
from typing import TYPE_CHECKING, Any, Literal

from posegen.formats.outputs import VERIFY_JSON, write_output
from posegen.runtime.text import count_of

if TYPE_CHECKING:
    from posegen.validation.auditing.table import Measurements

Verdict = Literal["verified", "consistent", "rejected", "unchecked"]
indented = textwrap.TextWrapper(116, "  ", "    ", break_long_words=False, break_on_hyphens=False).fill


@dataclass(frozen=True)
class Fault:
    """One thing that is wrong with a dataset, and how to mend it.

    Attributes:
        id: The kind of fault, such as "camera-axes" or "depth-scale".
        frames: How many frames have it.
        example: The key of one of them, or the name of a file.
        message: What is wrong, and the evidence for it.
        fix: How to correct the data, or the code that wrote it.
        objects: The ids of the objects that it affects.
        keys: The keys of the first thousand frames that have it.
        repairable: Whether `repair` undoes it without `assume`.
    """

    id: str
    frames: int
    example: str
    message: str
    fix: str
    objects: list[int] = field(default_factory=list)
    keys: list[str] = field(default_factory=list)
    repairable: bool = False


@dataclass(frozen=True)
class Report:
    """The verdict on a dataset. Each label fits, is off, or is unchecked: no pixel speaks for or against it.

    Attributes:
        verdict: "verified" if every check passed, "consistent" if the data passed within sensor noise or with checks
            skipped, "rejected" if it has a fault, and "unchecked" if no label fits and none is off.
        frames: How many frames were read.
        failed_frames: How many of them failed a check or are damaged.
        faults: What is wrong, with the best explanation first.
        checks_skipped: The checks that could not run, each with its reason.
        notes: What is worth knowing and is no fault, such as the pixel centres of another renderer.
        profile: The name of the tolerances that were applied.
        residuals: The worst of any frame: "depth_mm" is the depth error of a pixel that passed, and "edge_pixels" the
            number of pixels that only a ray beside their centre explains.
        labels: How many labels the frames have.
        fitting_labels: How many of them fit their pixels.
        unchecked_labels: How many of them are unchecked.
        unchecked: The first thousand of those, each as its frame's key and its place in gt.json.
        measurements: Each label's `Measurement`, the worst first. It is `None` where rendered depth judged all labels,
            unless `verify` was asked to measure them.
    """

    verdict: Verdict
    frames: int
    failed_frames: int
    faults: list[Fault]
    checks_skipped: list[str]
    notes: list[str]
    profile: str
    residuals: dict[str, float]
    labels: int = 0
    fitting_labels: int = 0
    unchecked_labels: int = 0
    unchecked: list[tuple[str, int]] = field(default_factory=list)
    measurements: "Measurements | None" = field(default=None, repr=False, compare=False)

    @property
    def exit_status(self) -> int:
        """The status with which `posegen verify` exits: 1 if rejected, 2 if unchecked, and otherwise 0."""
        return {"rejected": 1, "unchecked": 2}.get(self.verdict, 0)

    @property
    def ok(self) -> bool:
        """Whether the verdict is "verified" or "consistent"."""
        return self.exit_status == 0

    @property
    def headline(self) -> str:
        """The verdict in one sentence."""
        frames = count_of(self.frames, "frame")
        if self.verdict == "unchecked":
            if not self.frames:
                return "unchecked: no labelled frames were found."
            return f"unchecked: there is nothing to check {frames} against."
        if self.verdict == "rejected":
            if self.failed_frames:
                return f"rejected: {self.failed_frames:,} of {frames} failed the {self.profile} profile."
            if self.faults[0].frames and self.faults[0].id != "corrupt":
                return f"rejected: the labels do not fit the images of {self.faults[0].frames:,} of {frames}."
            if self.faults[0].id == "metadata":
                return "rejected: models_info.json is wrong."
            return "rejected: the dataset is damaged."
        text = f"{self.verdict}: {frames} passed the {self.profile} profile"
        if self.profile == "strict":
            text += f"; depth fits to {self.residuals['depth_mm']:.3g} mm"
        return f"{text}."

    @property
    def label_summary(self) -> str:
        """How many labels fit, are off and are unchecked, in words."""
        off = self.labels - self.fitting_labels - self.unchecked_labels
        text = f"of {self.labels:,}, {self.fitting_labels:,} fit their pixels"
        if off:
            text += f", {off:,} {'is' if off == 1 else 'are'} off,"
        text += f" and {self.unchecked_labels:,} had no supporting pixel"
        if not self.unchecked:
            return f"{text}."
        shown = "; ".join(f"instance {instance} of frame {key}" for key, instance in self.unchecked[:3])
        more = "; ..." if self.unchecked_labels > 3 else "."
        return f"{text}. Those are unchecked, and may be hidden, misplaced or without a model: {shown}{more}"

    def as_dict(self) -> dict[str, Any]:
        """Return the fields as plain dictionaries and lists, without the measurements."""
        fields = asdict(replace(self, measurements=None))
        del fields["measurements"]
        return fields

    def write_json(self, path: str | os.PathLike[str]) -> None:
        """Write the fields as JSON, as `posegen verify --json` does.

        Args:
            path: The file to write.
        """
        write_output(path, VERIFY_JSON, (json.dumps(self.as_dict(), indent=1) + "\n").encode())

    def __str__(self) -> str:
        paragraphs = []
        for fault in self.faults:
            paragraphs += [f"{fault.id}: {fault.message}", f"  Fix: {fault.fix}"]
        if self.labels:
            paragraphs.append(f"labels: {self.label_summary}")
        paragraphs += [f"skipped: {text}" for text in self.checks_skipped]
        paragraphs += [f"note: {text}" for text in self.notes]
        return "\n".join([self.headline, *map(indented, paragraphs)])
