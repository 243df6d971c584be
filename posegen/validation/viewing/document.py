"""Puts frames, charts and warnings together as the page, within a bound on its size."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from posegen import pages
from posegen.errors import PosegenError
from posegen.runtime.text import count_of
from posegen.validation.report import Report
from posegen.validation.viewing.depth_layers import OCCLUDED_COLOUR, RESIDUAL_RAMP, VIRIDIS
from posegen.validation.viewing.inspector import Inspection
from posegen.validation.viewing.listing import Listing
from posegen.validation.viewing.records import Record, frame_record

MAX_BYTES = 48 << 20  # of all the frames in one file
_MAX_PIXELS = 64_000_000  # of all its colour pictures; 200 frames of 640x480 have fewer


@dataclass
class Gallery:
    """The frames of a single file."""

    listing: Listing
    planned: int  # how many are to be added
    records: list[Record] = field(default_factory=list)
    size: int = 0  # in bytes

    def add(self, inspection: Inspection) -> bool:
        """Add a frame, unless the file is full. Its pictures are shrunk if they take more than their share."""
        caption = self.listing.caption(inspection.part, inspection.frame.key)
        record = frame_record(inspection, caption, longest_side(inspection, _MAX_PIXELS // self.planned))
        self.size += len(pages.to_json(record))
        if self.size > MAX_BYTES:
            return False
        self.records.append(record)
        return True

    def coverage(self, total: int, choice: str) -> str:
        """What the file holds and what it leaves out. `choice` says how its frames were chosen."""
        shown = len(self.records)
        if shown == total:
            text = f"This file holds {'the only frame' if total == 1 else f'all {total:,} frames'}."
        else:
            text = (
                f"This file holds {shown:,} of {count_of(total, 'frame')}, {choice}, and leaves out {total - shown:,}."
            )
            text += " Search, filters and sorting cover only those that it holds."
        if shown < self.planned:
            text += f" It reached its limit of {MAX_BYTES >> 20} MB."
        if shrunk := sum(bool(record.get("shrunk")) for record in self.records):
            text += f" The pictures of {count_of(shrunk, 'frame')} are shrunk."
        if shown < total or shrunk:
            text += " `posegen view --serve` browses every frame."
        return text


def longest_side(inspection: Inspection, pixels: int) -> int:
    """The side that leaves a frame's pictures at most so many pixels."""
    try:
        height, width = inspection.frame.stored.shape
    except PosegenError:
        return math.isqrt(pixels)
    return math.isqrt(pixels * max(height, width) // min(height, width))


def render(
    listing: Listing, data: dict[str, Any], coverage: str, warnings: Iterable[str] = (), report: Report | None = None
) -> bytes:
    """The page. `data` is what its script reads."""
    colours = {"viridis": VIRIDIS[::15].tolist(), "residual": RESIDUAL_RAMP.tolist(), "occluded": OCCLUDED_COLOUR}
    unfinished = [f"{folder} is unfinished. Run its build again to complete it." for folder in listing.unfinished]
    warnings = [*warnings, *unfinished]
    return pages.render(
        "viewer",
        listing=listing,
        paths=listing.dataset.paths,
        coverage=coverage,
        report=report,
        data=data | {"colours": colours, "ranked": report is not None, "warnings": list(dict.fromkeys(warnings))},
    )
