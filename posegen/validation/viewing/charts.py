"""The numbers behind the page's charts. The page draws them."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from posegen.data.frame import Frame
from posegen.data.instance import Instance
from posegen.data.readers.base import Part
from posegen.errors import PosegenError
from posegen.geometry.arrays import Array
from posegen.geometry.transforms import transform
from posegen.runtime.grouping import spread
from posegen.runtime.progress import bar
from posegen.validation.auditing.table import STATUSES
from posegen.validation.viewing.inspector import Inspector

Chart = dict[str, Any]

_FRAMES_PER_PART = 250
_BINS = 30  # at most
_OBJECTS = 200  # in a table
_MAPS = 24  # of viewpoints
_MAP_CELLS = (12, 24)
_MEASURES = ("Distance (m)", "Visible share", "Longer side of the visible box (pixels)")
_OFFSETS = {"offset_px": "Offset (pixels)", "offset_mm": "Offset (mm)", "offset_deg": "Offset (degrees)"}
OFFSET_FIELDS = ["obj_id", "status", *_OFFSETS]


def offset_charts(rows: Array) -> Chart:
    """Histograms of the labels' offsets by status, and counts for each object. `rows` has the `OFFSET_FIELDS`."""
    by_status = {name: rows[rows["status"] == status] for status, name in enumerate(STATUSES)}
    histograms = [
        _histogram(title, {name: some[field] for name, some in by_status.items()}) for field, title in _OFFSETS.items()
    ]
    obj_ids = np.unique(rows["obj_id"])
    objects = []
    for obj_id in obj_ids[:_OBJECTS].tolist():
        own = rows[rows["obj_id"] == obj_id]
        counts = np.bincount(own["status"], minlength=len(STATUSES)).tolist()
        objects.append({"obj_id": obj_id, "counts": counts, "median": _median(own["offset_px"])})
    return {"labels": len(rows), "histograms": histograms, "objects": objects, "kinds": len(obj_ids)}


def statistics(inspector: Inspector, parts: Sequence[Part], total: int, frames: int, progress: bool = False) -> Chart:
    """Distance, visibility, size and viewpoints, from about so many of the parts' `total` frames."""
    rows: dict[int, list[list[float]]] = defaultdict(list)
    names = {}
    read = 0
    for frame in _spread_frames(inspector, parts, total, frames, progress):
        with suppress(PosegenError), np.errstate(all="ignore"):
            for instance in frame.instances:
                names[instance.obj_id] = instance.name
                rows[instance.obj_id].append(_measures(instance))
            read += 1
    tables = {obj_id: np.array(values) for obj_id, values in sorted(rows.items()) if values}
    objects = [
        {"obj_id": obj_id, "name": names[obj_id], "count": len(table), "medians": list(map(_median, table.T[:3]))}
        for obj_id, table in list(tables.items())[:_OBJECTS]
    ]
    for entry, table in zip(objects[:_MAPS], tables.values(), strict=False):
        entry["viewpoints"] = _viewpoints(table)
    everything = np.concatenate([np.zeros((0, 5)), *tables.values()])
    histograms = [_histogram(title, {"labels": everything[:, column]}) for column, title in enumerate(_MEASURES)]
    return {
        "frames": read,
        "labels": len(everything),
        "histograms": histograms,
        "objects": objects,
        "kinds": len(tables),
    }


def _spread_frames(
    inspector: Inspector, parts: Sequence[Part], total: int, frames: int, progress: bool
) -> Iterator[Frame]:
    """Where the parts are small, more of them are read."""
    count = max(frames // _FRAMES_PER_PART, frames * len(parts) // max(total, 1), 1)
    chosen = spread(parts, count)
    for part in bar(chosen, "reading", len(chosen), "part", progress):
        for index in spread(range(len(inspector.reader(part).keys)), _FRAMES_PER_PART):
            yield inspector.frame(part, index)


def _measures(instance: Instance) -> list[float]:
    """Its distance, visibility and size in pixels, and the azimuth and z of the camera's direction from it."""
    T_cam_obj = instance.T_cam_obj
    if not (np.abs(T_cam_obj) < 1e6).all():
        return [math.nan] * 5
    stored = instance.frame.stored
    has_model = instance.obj_id in instance.frame.catalogue
    centre = transform(T_cam_obj, instance.model.keypoints[8]) if has_model else T_cam_obj[:3, 3]
    distance = float(np.linalg.norm(centre))
    x, y, z = -centre @ T_cam_obj[:3, :3] / distance
    visibility = math.nan
    size = math.nan
    with suppress(PosegenError, ValueError, IndexError):  # It has no model, or images of different sizes.
        _, _, width, height = instance.info.bbox_visib or [0] * 4
        size = max(width, height) + 1
        if stored.info or stored.visible_masks or stored.stored_depth is not None:
            visibility = instance.visib_fract
    return [distance, visibility, size, np.arctan2(y, x), z]


def _median(values: Array) -> float | None:
    known = values[np.isfinite(values)]
    return float(np.median(known)) if len(known) else None


def _histogram(title: str, series: dict[str, Array]) -> Chart:
    """Bins of a round width. Where a few values lie far beyond the others, the last bin takes them."""
    known = {name: values[np.abs(values) < 1e9].astype(float) for name, values in series.items()}
    everything = np.concatenate(list(known.values()))
    chart: Chart = {"title": title, "unknown": sum(map(len, series.values())) - len(everything)}
    if not len(everything):
        return chart
    low, usual, high = np.quantile(everything, [0, 0.98, 1]).tolist()
    top = min(high, usual + 2 * (usual - low)) if usual > low else high
    step = _round_above(max(top - low, 1e-3 * abs(top), 1e-2) / _BINS)
    first = math.floor(low / step)
    bins = max(math.ceil(top / step - 1e-6) - first, 1)
    counts = {}
    for name, values in known.items():
        places = np.clip(np.floor(values / step + 1e-6) - first, 0, bins - 1).astype(int)
        counts[name] = np.bincount(places, minlength=bins).tolist()
    return chart | {"first": first, "step": step, "counts": counts, "largest": high}


def _round_above(value: float) -> float:
    """The least of 1, 2, 5, 10, 20 and so on that is no smaller."""
    power = 10.0 ** math.floor(math.log10(value))
    return next(factor * power for factor in (1, 2, 5, 10) if factor * power >= value * (1 - 1e-9))


def _viewpoints(table: Array) -> list[list[int]]:
    """How often the camera stood in each direction from the model, in cells of equal area."""
    known = table[np.isfinite(table[:, 3:]).all(axis=1)]
    counts = np.histogram2d(-known[:, 4], known[:, 3], _MAP_CELLS, [(-1, 1), (-np.pi, np.pi)])[0]
    cells: list[list[int]] = counts.astype(int).tolist()
    return cells
