"""`posegen.view`: a page of frames and charts with a contact sheet, or a server that shows every frame."""

import logging
import math
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import numpy as np

from posegen.data.dataset import Dataset, PathArg, Paths
from posegen.data.load import open_dataset
from posegen.data.selection import ALL, Split, rig_cameras, sensors_of
from posegen.errors import CorruptData, InputError, PosegenError
from posegen.formats.outputs import PAGES, check_outputs, write_output
from posegen.geometry.arrays import Image
from posegen.pages.sheet import posed_picture, sheet_kind, sheet_path, write_sheet
from posegen.runtime.grouping import spread
from posegen.runtime.progress import bar
from posegen.runtime.text import count_of
from posegen.validation.auditing.table import new_rows
from posegen.validation.viewing.charts import offset_charts, statistics
from posegen.validation.viewing.depth_layers import depth_picture
from posegen.validation.viewing.document import Gallery, render
from posegen.validation.viewing.inspector import Inspection, Inspector
from posegen.validation.viewing.listing import Listing
from posegen.validation.viewing.pictures import PictureCheck
from posegen.validation.viewing.records import Record

_STATISTICS_FRAMES = 10_000
_LOGGED_WARNINGS = 5


def view(
    paths: Paths,
    out: PathArg | None = None,
    *,
    split: Split = None,
    sensor: str | None = None,
    models: PathArg | None = None,
    frames: int = 24,
    progress: bool = False,
) -> Path:
    """Write one self-contained HTML page, and a PNG of the same name. Their size does not grow with the dataset's.

    The frames shown are checked and measured. Labels that are off and damaged data give a warning, on the page and in
    the log.

    Args:
        paths: The dataset: a folder or a shard, or several of them.
        out: The page. By default it is <dataset>-view.html in the working folder.
        split: The splits to show, as in `load`. By default all.
        sensor: The sensor to take from multi-sensor scenes. By default all.
        models: A folder of BOP models, to use in place of the dataset's own.
        frames: How many frames the gallery shows, evenly spaced over the dataset.
        progress: Show a progress bar.

    Returns:
        The page's path.
    """
    if frames < 1:
        raise InputError(f"cannot show {frames} frames. Give 1 or more.")
    listing = Listing(_open(paths, split, sensor, models), progress)
    page = Path(out or f"{listing.name}-view.html")
    if page.suffix.lower() == ".png":
        raise InputError(f"{page} would be an HTML page. Give {page.with_suffix('.html')}, and {page} is written too.")
    check_outputs((page, PAGES["view"]), (sheet_path(page), sheet_kind(page)))
    _require_frames(listing)
    parts = listing.dataset.parts
    inspector = Inspector()
    numbers = _shown_frames(listing, frames)
    gallery = Gallery(listing, len(numbers))
    pictures = PictureCheck(inspector)
    sheet = []
    rows = [new_rows(0)]
    for part, index in bar(map(listing.place, numbers), "measuring", len(numbers), "frame", progress):
        inspection = inspector.inspect(parts[part], index)
        if not gallery.add(inspection):
            break
        rows.append(inspection.rows)
        pictures.add(inspection, gallery.records[-1])
        sheet += _sheet_pictures(inspection, gallery.records[-1])
    pictures.mark_wrong_pictures()
    charts = {
        "offsets": offset_charts(np.concatenate(rows)),
        "statistics": statistics(inspector, parts, listing.total, _STATISTICS_FRAMES, progress),
    }
    warnings = [*_label_warnings(gallery.records), *listing.warnings, *inspector.warnings]
    _log(warnings)
    if sheet:
        write_sheet(page, sheet)
    coverage = gallery.coverage(listing.total, "evenly spaced")
    write_output(
        page, PAGES["view"], render(listing, {"frames": gallery.records, "charts": charts}, coverage, warnings)
    )
    return page


def serve(
    paths: Paths,
    *,
    port: int = 0,
    split: Split = None,
    sensor: str | None = None,
    models: PathArg | None = None,
    progress: bool = False,
    on_ready: Callable[[str], object] = print,
) -> None:
    """Serve the page of `view` with every frame, on 127.0.0.1, until Ctrl-C. Other arguments are those of `view`.

    Args:
        port: The port. By default, a free one.
        on_ready: It is given the page's URL, once the server answers.
    """
    from posegen.validation.viewing.server import serve_until_interrupted

    with suppress(KeyboardInterrupt):
        listing = Listing(_open(paths, split, sensor, models), progress, with_keys=True)
        _require_frames(listing)
        _log(listing.warnings)
        serve_until_interrupted(listing, port, on_ready)


def _open(paths: Paths, split: Split, sensor: str | None, models: PathArg | None) -> Dataset:
    return open_dataset(paths, split or ALL, sensor, models)


def _shown_frames(listing: Listing, count: int) -> list[int]:
    """Evenly spaced frames. Those of a rig are whole instants, since a steady step might meet one camera alone."""
    cameras = 1
    if not sensors_of(listing.dataset):
        cameras = max(map(len, rig_cameras(listing.dataset).values()), default=1)
    starts = spread(range(0, listing.total, cameras), math.ceil(count / cameras))
    return [number for start in starts for number in range(start, min(start + cameras, listing.total))][:count]


def _require_frames(listing: Listing) -> None:
    if listing.total:
        return
    if listing.warnings:
        raise CorruptData(f"no frame can be read. {listing.warnings[0]} Copy it again, or rebuild it.")
    raise InputError(f"{listing.dataset.paths[0]} holds no labelled frames.")


def _label_warnings(records: list[Record]) -> list[str]:
    """Say what is wrong in the frames shown."""
    labels = [label for record in records for label in record["labels"]]
    warnings = []
    if off := sum(label["status"] == "off" for label in labels):
        verb = "is" if off == 1 else "are"
        warnings.append(f"{off:,} of the {count_of(len(labels), 'label')} shown {verb} off. `posegen verify` says why.")
    problems = {}
    for record in records:
        of_labels = [text for label in record["labels"] if label["status"] != "off" for text in label["problems"]]
        if texts := record["problems"] + record["skipped"] + of_labels:
            problems[record["name"]] = texts[0]
    for name, text in list(problems.items())[:1]:
        frames = count_of(len(problems), "frame")
        warnings.append(f"Something is wrong with the data of {frames} shown, such as {name} ({text}).")
    if lacking := sorted({label["obj_id"] for label in labels if not label["has_model"]}):
        warnings.append(
            f"No model was found for {count_of(len(lacking), 'object')}, such as object {lacking[0]}, so those labels "
            "are not drawn. Give the models folder with --models DIR."
        )
    return warnings


def _log(warnings: list[str]) -> None:
    distinct = list(dict.fromkeys(warnings))
    logger = logging.getLogger("posegen")
    for text in distinct[:_LOGGED_WARNINGS]:
        logger.warning(text)
    if len(distinct) > _LOGGED_WARNINGS:
        logger.warning(f"and {len(distinct) - _LOGGED_WARNINGS:,} more.")


def _sheet_pictures(inspection: Inspection, record: Record) -> list[Image]:
    """The picture with its labels, and any sensor depth."""
    picture = np.zeros((record.get("height", 1), record.get("width", 1), 3), np.uint8)
    with suppress(PosegenError):
        picture = inspection.frame.rgb
    shown = [label for label in record["labels"] if label.get("outline") and label["visibility"] != 0]
    shown.sort(key=lambda label: -(label["visibility"] or 0))
    cells = [posed_picture(picture, [(label["box"], label["axes"]) for label in shown])]
    with suppress(PosegenError):
        stored = inspection.frame.stored
        if stored.sensor_depth is not None and stored.stored_depth is not None:
            cells.append(posed_picture(depth_picture(stored.sensor_depth, stored.stored_depth), []))
    return cells
