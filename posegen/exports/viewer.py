"""`posegen.view`: a page with a gallery and statistics, and a contact sheet."""

import bisect
import colorsys
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from posegen import pages
from posegen.data.catalogue import BOX_EDGES
from posegen.data.dataset import PathArg, Paths
from posegen.data.frame import Frame
from posegen.data.instance import Instance
from posegen.data.load import Frames, load
from posegen.data.selection import ALL, Split, sensors_of, split_of, splits
from posegen.errors import InputError
from posegen.formats.outputs import PAGES, check_outputs
from posegen.geometry.arrays import Array, Image
from posegen.geometry.transforms import transform
from posegen.pages.sheet import sheet_kind, sheet_path, write_sheet
from posegen.runtime.grouping import spread
from posegen.runtime.progress import bar

_STATISTICS_PARTS = 40  # shards or scenes, spread over the dataset
_STATISTICS_FRAMES = 250  # of each
_OBJECTS = 24  # with a map of viewpoints
_SIDE = 400  # of a picture, in pixels
_AXES = ((255, 40, 40), (40, 220, 40), (60, 110, 255))
_SUBPIXEL_BITS = 4
_HISTOGRAMS = ("Distance (m)", "Visible share", "Longer side of the visible box (pixels)")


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
    data = load(paths, split=split or ALL, sensor=sensor, models=models)
    name = data.dataset.paths[0].resolve().name.removesuffix(".tar")
    page = Path(out or f"{name}-view.html")
    check_outputs((page, PAGES["view"]), (sheet_path(page), sheet_kind(page)))
    if not len(data):
        raise InputError(f"{data.dataset.paths[0]} holds no labelled frames.")
    gallery = []
    sheet = []
    positions = spread(range(len(data)), frames)
    for position, caption in zip(positions, _captions(data, positions), strict=True):
        pictures = {kind: pages.fitted(image, _SIDE) for kind, image in _pictures(data[position])}
        gallery.append({"key": caption, "pictures": {kind: pages.data_uri(image) for kind, image in pictures.items()}})
        sheet.append(pictures["Poses"])
    statistics = _statistics(data, progress)
    write_sheet(page, sheet)
    pages.write("view", page, name=name, total=len(data), gallery=gallery, **statistics)
    return page


def _captions(data: Frames, positions: Sequence[int]) -> Iterator[str]:
    """Each frame's key, with its split and sensor where there are several, since keys repeat among those."""
    several_splits = len(splits(data.dataset)) > 1
    several_sensors = len(sensors_of(data.dataset)) > 1
    for position in positions:
        part = data.dataset.parts[bisect.bisect_right(data.starts, position) - 1]
        caption = data[position].key
        if several_splits:
            caption = f"{split_of(part)}/{caption}"
        if several_sensors and part.sensor:
            caption += f", {part.sensor[1:]}"
        yield caption


def _pictures(frame: Frame) -> Iterator[tuple[str, Image]]:
    rgb = frame.stored.rgb
    if rgb is None:
        rgb = np.zeros((*frame.stored.shape, 3), np.uint8)
    yield "Colour", rgb
    depth = frame.depth
    if depth is not None and depth.any():
        near, far = np.quantile(depth[depth > 0], [0.002, 0.95])
        nearness = np.clip((far - depth) / (far - near + 1e-9), 0, 1)
        yield "Depth", _viridis(nearness) * (depth > 0)[..., None]
    masks = rgb // 3
    poses = rgb.copy()
    for instance in frame.instances:
        colour = _colour(instance.instance_id)
        masks[instance.visible.slices][instance.visible.crop] = colour
        pages.outline(masks, instance.amodal, colour)
        if instance.visible.count:
            _draw_pose(poses, instance, colour)
    yield "Masks", masks
    yield "Poses", poses


def _colour(number: int) -> tuple[int, int, int]:
    red, green, blue = (round(255 * value) for value in colorsys.hsv_to_rgb(number * 0.618 % 1, 0.6, 1))
    return red, green, blue


def _viridis(values: Array) -> Image:
    """The colours of values from 0 to 1."""
    shades = cv2.convertScaleAbs(values, alpha=255)
    return np.asarray(cv2.applyColorMap(shades, cv2.COLORMAP_VIRIDIS)[..., ::-1])


def _draw_pose(image: Image, instance: Instance, colour: tuple[int, int, int]) -> None:
    """Draw the model's box and axes."""
    keypoints = instance.model.keypoints  # the box's 8 corners and its centre
    origin_and_tips = np.eye(4, 3, -1) * np.linalg.norm(keypoints[0] - keypoints[8]) * 0.8
    pixels = instance.keypoints(np.concatenate([keypoints, origin_and_tips]), canonical=False)
    origin = len(keypoints)
    lines = [(a, b, colour, 1) for a, b in BOX_EDGES]
    lines += [(origin, origin + 1 + axis, _AXES[axis], 2) for axis in range(3)]
    scale = 1 + max(image.shape) // 700
    for a, b, shade, width in lines:
        if (np.abs(pixels[[a, b]]) < 1e5).all():
            start, end = np.round(pixels[[a, b]] * 2**_SUBPIXEL_BITS).astype(int).tolist()
            cv2.line(image, start, end, shade, width * scale, cv2.LINE_AA, _SUBPIXEL_BITS)


def _spread_frames(data: Frames, progress: bool) -> Iterator[Frame]:
    """The frames that the statistics are taken from. Where the parts are small, more of them are read."""
    total = len(data.dataset.parts)
    count = max(_STATISTICS_PARTS, _STATISTICS_PARTS * _STATISTICS_FRAMES * total // len(data))
    parts = spread(range(total), count)
    for part in bar(parts, "reading", len(parts), "part", progress):
        indices = range(data.starts[part + 1] - data.starts[part])
        yield from data.of_part(part, spread(indices, _STATISTICS_FRAMES))


def _measurements(instance: Instance) -> list[float]:
    """Its distance, visibility and size in pixels, and the azimuth and z of the camera's direction from it."""
    centre = transform(instance.T_cam_obj, instance.model.keypoints[8])
    distance = float(np.linalg.norm(centre))
    x, y, z = -centre @ instance.T_cam_obj[:3, :3] / distance
    _, _, width, height = instance.info.bbox_visib or [0] * 4
    return [distance, instance.visib_fract, max(width, height) + 1, np.arctan2(y, x), z]


def _statistics(data: Frames, progress: bool) -> dict[str, Any]:
    rows: dict[int, list[list[float]]] = defaultdict(list)
    names = {}
    read = 0
    for frame in _spread_frames(data, progress):
        read += 1
        for instance in frame.instances:
            names[instance.obj_id] = instance.name
            rows[instance.obj_id].append(_measurements(instance))
    tables = {obj_id: np.array(values) for obj_id, values in sorted(rows.items())}
    objects = [
        {
            "id": obj_id,
            "name": names[obj_id],
            "count": len(table),
            "medians": np.median(table[:, :3], axis=0),
            "map": _viewpoints(table),
        }
        for obj_id, table in list(tables.items())[:_OBJECTS]
    ]
    histograms = []
    if tables:
        everything = np.concatenate(list(tables.values()))
        histograms = [_histogram(title, everything[:, column]) for column, title in enumerate(_HISTOGRAMS)]
    return {"read": read, "objects": objects, "kinds": len(tables), "histograms": histograms}


def _histogram(title: str, values: Array) -> dict[str, Any]:
    values = values[np.abs(values) < 1e6].round(6)  # numpy cannot bin values that differ by rounding alone.
    counts, edges = np.histogram(values, 30)
    return {"title": title, "heights": (counts / max(counts.max(), 1)).round(3).tolist(), "ticks": edges[::10].tolist()}


def _viewpoints(table: Array) -> str:
    """The camera's direction from the model, in cells of equal area."""
    counts = np.histogram2d(-table[:, 4], table[:, 3], (12, 24), [(-1, 1), (-np.pi, np.pi)])[0]
    cells = _viridis(np.sqrt(counts / max(counts.max(), 1)))
    return pages.data_uri(cells.repeat(12, axis=0).repeat(12, axis=1))
