"""The contact sheet that goes beside the page of `view`."""

import io
import math
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from PIL import Image, PngImagePlugin

from posegen.formats.outputs import GENERATOR_TAG, PAGES, Kind, head_of, is_stream, write_output
from posegen.geometry.arrays import Array

_COLUMNS = 4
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
