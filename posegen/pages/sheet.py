"""The contact sheet that goes beside the page of `view`."""

import colorsys
import io
import math
from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np
from PIL import Image, PngImagePlugin

from posegen.formats.outputs import GENERATOR_TAG, PAGES, Kind, head_of, is_stream, write_output
from posegen.geometry.arrays import Array
from posegen.pages import fitted

Lines = list[list[float]]  # each is u and v of its points in turn

_COLUMNS = 4
_SIDE = 400  # of a picture, in pixels
_AXES = ((255, 40, 40), (40, 220, 40), (60, 110, 255))
_MOST_POSES = 8  # in a picture. More would hide a pile.
_SUBPIXEL_BITS = 4
_SOFTWARE = "posegen view"


def sheet_path(page: Path) -> Path | None:
    """Where the sheet goes. A page that goes to a pipe has none."""
    if is_stream(page) or not page.name:
        return None
    if page.suffix.lower() in (".html", ".htm", ".png"):
        return page.with_suffix(".png")
    return page.with_name(f"{page.name}.png")


def sheet_kind(page: Path) -> Kind:
    """Sheets name their software. Those of release 0.2.0 do not, and are known by that release's page beside them."""

    def recognises(sheet: Path) -> bool:
        if f"tEXtSoftware\0{_SOFTWARE}".encode() in head_of(sheet):
            return True
        return page.is_file() and PAGES["view"].recognises(page) and GENERATOR_TAG not in head_of(page)

    return Kind("a contact sheet of `posegen view`", recognises)


def posed_picture(rgb: Array, boxes_and_axes: Sequence[tuple[Lines, Lines]]) -> Array:
    """A cell of the sheet: the picture with the box and axes of its first models, so give the most visible first."""
    picture = rgb.copy()
    width = line_width(picture)
    for number, (box, axes) in enumerate(boxes_and_axes[:_MOST_POSES], 1):
        for line in box:
            _draw_line(picture, line, instance_colour(number), width)
        draw_axes(picture, axes, width)
    return fitted(picture, _SIDE)


def line_width(picture: Array) -> int:
    return 1 + int(max(picture.shape)) // 700


def instance_colour(number: int) -> tuple[int, ...]:
    """A colour that is far from those of the neighbouring numbers."""
    return tuple(round(255 * value) for value in colorsys.hsv_to_rgb(number * 0.618 % 1, 0.6, 1))


def draw_axes(picture: Array, axes: Lines, width: int) -> None:
    """Draw x in red, y in green and z in blue, twice as wide as other lines."""
    for line, colour in zip(axes, _AXES, strict=False):
        _draw_line(picture, line, colour, 2 * width)


def _draw_line(picture: Array, line: list[float], colour: tuple[int, ...], width: int) -> None:
    points = np.round(np.reshape(line, (-1, 2)) * 2**_SUBPIXEL_BITS).astype(np.int32)
    cv2.polylines(picture, [points], False, colour, width, cv2.LINE_AA, _SUBPIXEL_BITS)


def write_sheet(page: Path, images: Sequence[Array]) -> None:
    """Write the sheet of this page, before the page itself is replaced."""
    if path := sheet_path(page):
        about = PngImagePlugin.PngInfo()
        about.add_text("Software", _SOFTWARE)
        encoded = io.BytesIO()
        Image.fromarray(_tiled(images)).save(encoded, "PNG", pnginfo=about, compress_level=1)
        write_output(path, sheet_kind(page), encoded.getvalue())


def _tiled(images: Sequence[Array]) -> Array:
    height, width = np.max([image.shape[:2] for image in images], axis=0)
    columns = min(len(images), _COLUMNS)
    rows = math.ceil(len(images) / columns)
    sheet = np.zeros((rows * height, columns * width, 3), np.uint8)
    for index, image in enumerate(images):
        row, column = divmod(index, columns)
        cell = sheet[row * height :, column * width :]
        cell[: image.shape[0], : image.shape[1]] = image
    return sheet
