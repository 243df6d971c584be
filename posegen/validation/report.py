"""What `verify` answers: a verdict, and for each fault its cause and fix."""

import json
import os
import textwrap
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, Literal

Verdict = Literal["verified", "consistent", "rejected", "unchecked"]
indented = textwrap.TextWrapper(116, "  ", "    ", break_long_words=False, break_on_hyphens=False).fill


@dataclass(frozen=True)
class Fault:
    id: str
    frames: int  # how many are hit
    example: str  # the key of one of them, or a file's name
    message: str
    fix: str
    objects: list[int] = field(default_factory=list)
    keys: list[str] = field(default_factory=list)  # of the first thousand frames hit
    repairable: bool = False


@dataclass(frozen=True)
class Report:
    verdict: Verdict
    frames: int
    failed_frames: int
    faults: list[Fault]  # the best explanation first
    checks_skipped: list[str]
    notes: list[str]
    profile: str
    residuals: dict[str, float]  # the worst of any frame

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
        if self.verdict == "rejected" and not self.failed_frames:
            return "rejected: the dataset is damaged."
        if self.verdict == "rejected":
            return f"rejected: {self.failed_frames:,} of {frames} failed the {self.profile} profile."
        depth = f"; depth fits to {self.residuals['depth_mm']:.3g} mm" if self.profile == "strict" else ""
        return f"{self.verdict}: {frames} passed the {self.profile} profile{depth}."

    def as_dict(self) -> dict[str, Any]:
        return asdict(self)

    def write_json(self, path: str | os.PathLike[str]) -> None:
        Path(path).write_text(json.dumps(self.as_dict(), indent=1) + "\n")

    def __str__(self) -> str:
        paragraphs = []
        for fault in self.faults:
            paragraphs += [f"{fault.id}: {fault.message}", f"  Fix: {fault.fix}"]
        paragraphs += [f"skipped: {text}" for text in self.checks_skipped] + [f"note: {text}" for text in self.notes]
        return "\n".join([self.headline, *map(indented, paragraphs)])
