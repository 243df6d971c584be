"""The measurements of many labels, as the rows of one array, and their CSV file."""

import csv
import io
import math
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal, overload

import numpy as np

from posegen.formats.outputs import LABELS_CSV, write_output
from posegen.geometry.arrays import Array, Pose

Status = Literal["off", "fits", "unchecked"]
STATUSES: tuple[Status, ...] = ("off", "fits", "unchecked")  # in the order of a ranking
OFF, FITS, UNCHECKED = range(3)
EVIDENCE = ("depth", "mask", "colour")  # by bit
DEPTH, MASK, COLOUR = 1, 2, 4
COLUMNS = ("key", "instance", "obj_id", "status", "offset_px", "offset_mm", "offset_deg", "evidence", "score", "path")

# What is not known is NaN. Shifts are those of the model's centre from the label to the fit.
ROW = np.dtype(
    [
        ("part", "i4"),
        ("frame", "i4"),  # its place in the part
        ("instance", "i2"),
        ("obj_id", "i4"),
        ("status", "u1"),
        ("evidence", "u1"),
        ("firm", "?"),  # whether no other pose nearby fits nearly as well
        ("offset_px", "f4"),
        ("offset_mm", "f4"),
        ("offset_deg", "f4"),
        ("score", "f4"),
        ("contrast", "f4"),  # of the colour image along the fitted outline
        ("shift", "f4", 2),  # pixels
        ("away", "f4"),  # metres along the ray, where there is depth
        ("depth_shift", "f4", 2),  # pixels from where the colour shows the object to where the depth does
        ("centre", "f4", 2),  # the label's pixel
        ("radial", "f4", 2),  # from the principal point to there, in half diagonals
        ("pixels_per_metre", "f4"),  # at its distance
        ("distance", "f4"),
        ("image_scale", "f4"),  # by how much the image is larger than 640x480
        ("R_label", "f4", (3, 3)),  # through a lens, in a frame that looks at the label
        ("T_fitted", "f4", (3, 4)),
    ]
)


def new_rows(count: int) -> Array:
    """Rows of unchecked labels, of which nothing is known."""
    rows = np.zeros(count, ROW)
    for name in ROW.names or ():
        if ROW[name].base.kind == "f":
            rows[name] = np.nan
    rows["status"] = UNCHECKED
    rows["instance"] = np.arange(count)
    return rows


@dataclass(frozen=True)
class Measurement:
    """How far one label is from the pose that fits its frame best. What the evidence cannot tell is `None`.

    Attributes:
        key: The frame's key.
        instance: The label's place in gt.json.
        obj_id: The id of its model.
        status: "fits", "off" where the evidence against it is firm, or "unchecked" where the evidence is weak.
        offset_px: How far the fitted pose moves the model's surface in the image, on average and up to symmetry.
        offset_mm: The same in space. From colour alone, it holds little of any error along the line of sight.
        offset_deg: The angle between the two poses, up to symmetry.
        evidence: Which of "depth", "mask" and "colour" were used, joined by "+".
        score: How well the fit stands out among all shifts nearby, in standard deviations. Clutter gives about 4.
        path: The shard or scene that holds the frame.
        T_fitted: The fitted `T_cam_obj`.
    """

    key: str
    instance: int
    obj_id: int
    status: Status
    offset_px: float | None
    offset_mm: float | None
    offset_deg: float | None
    evidence: str
    score: float | None
    path: str
    T_fitted: Pose | None

    @classmethod
    def from_row(cls, row: np.void, key: str, path: str) -> "Measurement":
        T_fitted = None
        if np.isfinite(row["offset_px"]):
            T_fitted = np.vstack([row["T_fitted"], [0, 0, 0, 1]])
        return cls(
            key=key,
            instance=int(row["instance"]),
            obj_id=int(row["obj_id"]),
            status=STATUSES[row["status"]],
            offset_px=_number(row["offset_px"]),
            offset_mm=_number(row["offset_mm"]),
            offset_deg=_number(row["offset_deg"]),
            evidence="+".join(name for bit, name in enumerate(EVIDENCE) if row["evidence"] >> bit & 1),
            score=_number(row["score"]),
            path=path,
            T_fitted=T_fitted,
        )


class Measurements(Sequence[Measurement]):
    """Every label's `Measurement`: first those that are off, then those that fit, then the unchecked, by offset."""

    def __init__(self, rows: Array, keys: list[list[str]], paths: list[str]) -> None:
        """`keys` and `paths` are those of each part of the dataset."""
        self.rows = rows  # in the dataset's order
        self.keys = keys
        self.paths = paths
        # A label that is off by more than can be measured comes first.
        unmeasured = np.where(rows["status"] == OFF, np.inf, -1)
        offsets = np.where(np.isnan(rows["offset_px"]), unmeasured, rows["offset_px"])
        self._ranking = np.lexsort((-offsets, rows["status"]))

    def __len__(self) -> int:
        return len(self.rows)

    def __iter__(self) -> Iterator[Measurement]:
        return map(self.at, self._ranking.tolist())

    @overload
    def __getitem__(self, rank: int) -> Measurement: ...
    @overload
    def __getitem__(self, rank: slice) -> list[Measurement]: ...
    def __getitem__(self, rank: int | slice) -> Measurement | list[Measurement]:
        if isinstance(rank, slice):
            return [self.at(row) for row in self._ranking[rank].tolist()]
        return self.at(int(self._ranking[rank]))

    def at(self, row: int) -> Measurement:
        """The measurement in this place of `rows`."""
        return Measurement.from_row(self.rows[row], self.key_of(self.rows[row]), self.paths[self.rows[row]["part"]])

    def key_of(self, row: np.void) -> str:
        return self.keys[int(row["part"])][int(row["frame"])]

    def count_with(self, status: int) -> int:
        return int(np.count_nonzero(self.rows["status"] == status))

    def write_csv(self, path: str | os.PathLike[str]) -> None:
        """Write a row for each label, the worst first, as `posegen verify --labels` does."""
        text = io.StringIO()
        writer = csv.writer(text, lineterminator="\n")
        writer.writerow(COLUMNS)
        for measurement in self:
            writer.writerow([_cell(getattr(measurement, column)) for column in COLUMNS])
        write_output(path, LABELS_CSV, text.getvalue().encode(errors="backslashreplace"))


def _number(value: float) -> float | None:
    return round(float(value), 2) if math.isfinite(value) else None


def _cell(value: object) -> object:
    """A spreadsheet would run a key or a path that starts like a formula."""
    if isinstance(value, str) and value.startswith(("=", "+", "-", "@", "\t", "\r")):
        return f"'{value}"
    return value
