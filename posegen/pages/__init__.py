"""Self-contained HTML pages. Every value is escaped, and every image is inline."""

import base64
import json
from pathlib import Path
from typing import Any

import cv2
import jinja2
import numpy as np
from markupsafe import Markup

from posegen.formats.images import encode_jpeg
from posegen.formats.outputs import PAGES, write_output
from posegen.geometry.arrays import Image
from posegen.geometry.masks import Mask

_FOLDER = Path(__file__).parent


def render(template: str, **values: Any) -> bytes:
    """Fill a template. It takes in style sheets and scripts with `source`, and data for them with `as_script`."""
    environment = jinja2.Environment(loader=jinja2.FileSystemLoader(_FOLDER), autoescape=True)
    environment.globals["source"] = lambda name: Markup((_FOLDER / name).read_text("utf-8"))
    environment.filters["as_script"] = lambda value: Markup(to_json(value).replace("<", "\\u003c"))
    return environment.get_template(f"{template}.html").render(**values).encode(errors="replace")


def write(template: str, path: Path, **values: Any) -> None:
    """Render a page. It replaces only an earlier page of the same template."""
    write_output(path, PAGES[template], render(template, **values))


def to_json(value: object) -> str:
    """JSON in ASCII that a browser reads: numbers that are not finite become null."""
    finite = json.loads(json.dumps(value), parse_constant=lambda _: None)
    return json.dumps(finite, separators=(",", ":"))


def fitted(image: Image, side: int) -> Image:
    """Shrink the image, if need be, until neither side is longer than `side`."""
    scale = min(side / max(image.shape[:2]), 1)
    if scale == 1:
        return image
    height, width = (max(round(length * scale), 1) for length in image.shape[:2])
    return np.asarray(cv2.resize(image, (width, height), interpolation=cv2.INTER_AREA))


def data_uri(rgb: Image, side: int = 800, quality: int = 88) -> str:
    """The image as an inline JPEG."""
    return inline("image/jpeg", encode_jpeg(fitted(rgb, side), quality))


def inline(media_type: str, data: bytes) -> str:
    """A file as a data URI."""
    return f"data:{media_type};base64,{base64.b64encode(data).decode()}"


def outline(image: Image, mask: Mask, colour: tuple[int, int, int]) -> None:
    """Draw the mask's contours on the image."""
    if not mask.count:
        return
    contours, _ = cv2.findContours(
        mask.crop.astype("uint8"), cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE, offset=mask.box[:2]
    )
    thickness = 1 + max(image.shape) // 1000
    cv2.drawContours(image, contours, -1, colour, thickness)
