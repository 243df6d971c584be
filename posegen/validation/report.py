"""What `verify` answers: a verdict, and for each fault its cause and fix."""

import json
import os
import textwrap
from dataclasses import asdict, dataclass, field
from typing import Any, Literal

from posegen.formats.outputs import VERIFY_JSON, write_output

Verdict = Literal["verified", "consistent", "rejected", "unchecked"]
indented = textwrap.TextWrapper(116, "  ", "    ", break_long_words=False, break_on_hyphens=False).fill


@dataclass(frozen=True)
class Fault:
    """One thing that is wrong with a dataset, and how to mend it."""

    id: str
    frames: int  # how many are hit
    example: str  # the key of one of them, or a file's name
    message: str
    fix: str
    objects: list[int] = field(default_factory=list)
    keys: list[str] = field(default_factory=list)  # of the first thousand frames hit
    repairable: bool = False  # whether `repair` undoes it unasked


@dataclass(frozen=True)
class Report:
    """The verdict on a dataset. Each label fits, is off, or is unchecked: no pixel speaks for or against it."""

    verdict: Verdict
    frames: int
    failed_frames: int
    faults: list[Fault]  # the best explanation first
    checks_skipped: list[str]
    notes: list[str]
    profile: str
    residuals: dict[str, float]  # the worst of any frame
    labels: int = 0
    fitting_labels: int = 0
    unchecked_labels: int = 0
    unchecked: list[tuple[str, int]] = field(default_factory=list)  # the first thousand: a key and a place in gt.json

    @property
    def exit_status(self) -> int:
        return {"rejected": 1, "unchecked": 2}.get(self.verdict, 0)

    @property
    def ok(self) -> bool:
        return self.exit_status == 0

    @property
    def headline(self) -> str:
        frames = f"{self.frames:,} frame{'s' * (self.frames != 1)}"
        if self.verdict == "unchecked":
            return (
                f"unchecked: there is nothing to check {frames} against."
                if self.frames
                else "unchecked: no labelled frames were found."
            )
        if self.verdict == "rejected" and not self.failed_frames and self.faults[0].id == "metadata":
            return "rejected: models_info.json is wrong."
        if self.verdict == "rejected" and not self.failed_frames:
            return "rejected: the dataset is damaged."
        if self.verdict == "rejected":
            return f"rejected: {self.failed_frames:,} of {frames} failed the {self.profile} profile."
        depth = f"; depth fits to {self.residuals['depth_mm']:.3g} mm" if self.profile == "strict" else ""
        return f"{self.verdict}: {frames} passed the {self.profile} profile{depth}."

    @property
    def label_summary(self) -> str:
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
        return asdict(self)

    def write_json(self, path: str | os.PathLike[str]) -> None:
        write_output(path, VERIFY_JSON, (json.dumps(self.as_dict(), indent=1) + "\n").encode())

    def __str__(self) -> str:
        paragraphs = []
        for fault in self.faults:
            paragraphs += [f"{fault.id}: {fault.message}", f"  Fix: {fault.fix}"]
        if self.labels:
            paragraphs.append(f"labels: {self.label_summary}")
        paragraphs += [f"skipped: {text}" for text in self.checks_skipped] + [f"note: {text}" for text in self.notes]
        return "\n".join([self.headline, *map(indented, paragraphs)])
