"""Self-contained HTML pages. Every value is escaped, and every image is inline."""

import base64
from pathlib import Path
from typing import Any

import cv2
import jinja2

from posegen.formats.images import encode_jpeg
from posegen.formats.outputs import PAGES, write_output
from posegen.geometry.arrays import Image
from posegen.geometry.masks import Mask


def write(template: str, path: Path, **values: Any) -> None:
    """Render a page. It replaces only an earlier page of the same template."""
    environment = jinja2.Environment(loader=jinja2.FileSystemLoader(Path(__file__).parent), autoescape=True)
    page = environment.get_template(f"{template}.html").render(**values)
    write_output(path, PAGES[template], page.encode(errors="replace"))


def fitted(image: Image, side: int) -> Image:
    """Shrink the image, if need be, until neither side is longer than `side`."""
    scale = min(side / max(image.shape[:2]), 1)
    return image if scale == 1 else cv2.resize(image, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)


def data_uri(rgb: Image, side: int = 800) -> str:
    """The image as an inline JPEG."""
    return "data:image/jpeg;base64," + base64.b64encode(encode_jpeg(fitted(rgb, side), 88)).decode()


def outline(image: Image, mask: Mask, colour: tuple[int, int, int]) -> None:
    """Draw the mask's contours on the image."""
    if not mask.count:
        return
    contours, _ = cv2.findContours(
        mask.crop.astype("uint8"), cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE, offset=mask.box[:2]
    )
    thickness = 1 + max(image.shape) // 1000
    cv2.drawContours(image, contours, -1, colour, thickness)
