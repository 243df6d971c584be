"""Lists and then measures all frames in a process of its own, while the server answers."""

import os
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
from numpy.lib.recfunctions import repack_fields

from posegen import pages
from posegen.data.readers.base import Part
from posegen.errors import PosegenError
from posegen.geometry.arrays import Array
from posegen.runtime.workers import Workers
from posegen.runtime.workers.worker import ENVIRONMENT
from posegen.validation.auditing.table import STATUSES, new_rows
from posegen.validation.viewing.charts import OFFSET_FIELDS, Chart, offset_charts, statistics
from posegen.validation.viewing.inspector import Inspector, stated_visibilities
from posegen.validation.viewing.listing import Listing
from posegen.validation.viewing.records import visibilities

_LISTED_AT_ONCE = 2000  # frames
_MEASURED_AT_ONCE = 25
_STATISTICS_FRAMES = 2000
_REPLY_BYTES = 1 << 20
_NICENESS = 10


@dataclass(frozen=True)
class _Run:
    """Consecutive frames of one part."""

    part: Part
    first: int  # the number of the first
    keys: list[str]


class Survey:
    """A log of what is known of the frames, which only grows. The page reads on from where it has left off.

    An entry has `frames`, each as its number, whether it has a problem, and for each label the object's id, the
    visibility, the status and the offset in pixels. What is not known yet is null.
    """

    def __init__(self, listing: Listing) -> None:
        self._listing = listing
        self._log: list[str] = []
        self._rows = [_offset_fields(new_rows(0))]
        self._statistics: Chart | None = None
        self._finished = False

    def run(self) -> None:
        """Work through the dataset. Other threads may read meanwhile."""
        listing = self._listing
        try:
            with Workers(1, environment=ENVIRONMENT) as pool:
                for entry in pool.map(_list, self._runs(_LISTED_AT_ONCE)):
                    self._log.append(entry)
                self._statistics = pool.result(pool.submit(_statistics, (listing.dataset.parts, listing.total)))
                for entry, rows in pool.map(_measure, self._runs(_MEASURED_AT_ONCE)):
                    self._rows.append(rows)
                    self._log.append(entry)
        except (PosegenError, OSError) as error:
            self._log.append(pages.to_json({"frames": [], "warnings": [f"Measuring has stopped: {error}"]}))
        self._finished = True

    def since(self, start: int) -> str:
        """Some entries from this one on, as JSON, with the place of the next."""
        finished = self._finished
        entries = []
        size = 0
        for entry in self._log[start:]:
            entries.append(entry)
            size += len(entry)
            if size > _REPLY_BYTES:
                break
        behind = size > _REPLY_BYTES
        state = {"next": start + len(entries), "behind": behind, "finished": finished and not behind}
        return f'{{"entries":[{",".join(entries)}],"state":{pages.to_json(state)}}}'

    def charts(self) -> dict[str, Chart | None]:
        """The charts of the frames that are measured so far."""
        return {"offsets": offset_charts(np.concatenate(self._rows[:])), "statistics": self._statistics}

    def _runs(self, length: int) -> Iterator[_Run]:
        listing = self._listing
        for part, first, keys in zip(listing.dataset.parts, listing.starts, listing.keys, strict=False):
            for start in range(0, len(keys), length):
                yield _Run(part, first + start, keys[start : start + length])


@cache
def _inspector() -> Inspector:
    """The worker's own. The worker gives way to the server, which someone is waiting for."""
    os.nice(_NICENESS)
    return Inspector()


def _list(run: _Run) -> str:
    """Read the labels alone, which is quick."""
    inspector = _inspector()
    frames = []
    names = {}
    for number, key in enumerate(run.keys, run.first):
        frame = inspector.frame(run.part, key)
        labels: list[Any] = []
        with suppress(PosegenError):
            for obj_id, visibility in zip(frame.stored.obj_ids, stated_visibilities(frame.stored), strict=True):
                names[obj_id] = frame.catalogue[obj_id].name
                labels.append([obj_id, visibility and round(visibility, 3), None, None])
        frames.append([number, None, labels])
    entry = pages.to_json({"frames": frames, "names": names, "warnings": inspector.warnings})
    inspector.warnings.clear()
    return entry


def _statistics(parts_and_total: tuple[list[Part], int]) -> Chart:
    return statistics(_inspector(), *parts_and_total, _STATISTICS_FRAMES)


def _measure(run: _Run) -> tuple[str, Array]:
    frames = []
    rows = []
    for number, key in enumerate(run.keys, run.first):
        inspection = _inspector().inspect(run.part, key)
        labels = [
            [int(row["obj_id"]), visibility, STATUSES[row["status"]], round(float(row["offset_px"]), 2)]
            for row, visibility in zip(inspection.rows, visibilities(inspection), strict=True)
        ]
        frames.append([number, bool(inspection.result.failures), labels])
        rows.append(inspection.rows)
    return pages.to_json({"frames": frames}), _offset_fields(np.concatenate(rows))


def _offset_fields(rows: Array) -> Array:
    return np.asarray(repack_fields(rows[OFFSET_FIELDS]))
