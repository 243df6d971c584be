"""Draws what was found over its picture, and writes that as a picture or a video."""

import io
import os
import tempfile
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import cv2
import numpy as np
from PIL import Image as Pillow
from PIL import ImageDraw, ImageFont, PngImagePlugin

from posegen.data.silhouette import Silhouette
from posegen.errors import InputError
from posegen.estimator.findings import Finding
from posegen.estimator.predicting.sources import View
from posegen.formats.outputs import FOLDER, Kind, check_outputs, head_of, write_output
from posegen.formats.photographs import PHOTOGRAPH_SUFFIXES
from posegen.formats.videos import CODECS, VIDEO_SUFFIXES, write_frames
from posegen.geometry.arrays import Image
from posegen.pages.sheet import draw_axes, instance_colour, line_width
from posegen.runtime.store import store_of
from posegen.validation.viewing.shapes import axes_of, top_pixel

if TYPE_CHECKING:
    from posegen.estimator.checkpoint import TrainedObject

_MARK = "an overlay of `posegen predict`"
_TRAILER = (8 + len(_MARK)).to_bytes(4) + b"free" + _MARK.encode()  # MP4's box for what players skip
_PICTURE_SUFFIXES = (".jpg", ".jpeg", ".png")


def _is_own_picture(path: Path) -> bool:
    return os.access(path, os.R_OK) and path.is_file() and _MARK.encode() in head_of(path)


def _is_own_video(path: Path) -> bool:
    with path.open("rb") as file:
        file.seek(max(path.stat().st_size - len(_TRAILER), 0))
        return file.read() == _TRAILER


PICTURE = Kind(_MARK, _is_own_picture, streams=False)
VIDEO = Kind(_MARK, _is_own_video, streams=False)


def overlay_paths(overlay: Path, inputs: Sequence[Path]) -> list[Path]:
    """Where the overlay of each photograph, video or frame goes: to `overlay` itself, or into that folder."""
    suffix = overlay.suffix.lower()
    suffixes = [".mp4" if path.suffix.lower() in VIDEO_SUFFIXES else ".jpg" for path in inputs]
    if names_picture(overlay) and not overlay.is_dir():
        if len(inputs) > 1:
            raise InputError(f"{overlay} is one file, and there are {len(inputs):,} overlays. Give a folder's name.")
        allowed = list(CODECS) if suffixes == [".mp4"] else _PICTURE_SUFFIXES
        if suffix not in allowed:
            raise InputError(f"{overlay} cannot hold the overlay of {inputs[0]}. End it in {' or '.join(allowed)}.")
        return [overlay]
    check_outputs((overlay, FOLDER))
    names = [path.stem + own for path, own in zip(inputs, suffixes, strict=True)]
    if max(Counter(map(str.casefold, names)).values(), default=1) > 1:
        names = [f"{place:06d}_{name}" for place, name in enumerate(names)]
    return [overlay / name for name in names]


def names_picture(path: Path) -> bool:
    """Whether the suffix is that of a picture or a video, even of a kind that is not written."""
    return path.suffix.lower() in (*PHOTOGRAPH_SUFFIXES, *VIDEO_SUFFIXES, ".gif", ".svg", ".pdf", ".exr")


def kind_of(overlay: Path) -> Kind:
    return VIDEO if overlay.suffix.lower() in CODECS else PICTURE


def draw(view: View, findings: Sequence[Finding], objects: Mapping[int, "TrainedObject"]) -> Image:
    """The picture with the outline of each posed model, its axes, its name and the confidence."""
    picture = view.rgb.copy()
    width = line_width(picture)
    captions = []
    for finding in reversed(findings):  # The surest lies on top.
        mesh = objects[finding.obj_id].mesh
        colour = instance_colour(finding.obj_id)
        mask = Silhouette.at(mesh, finding.T_cam_obj, view.camera).amodal_mask()
        if mask.count:
            pixels = mask.crop.astype(np.uint8)
            contours, _ = cv2.findContours(pixels, cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE, offset=(mask.x0, mask.y0))
            cv2.polylines(picture, contours, True, (0, 0, 0), width + 2, cv2.LINE_AA)
            cv2.polylines(picture, contours, True, colour, width + 1, cv2.LINE_AA)
            draw_axes(picture, axes_of(mesh, finding.T_cam_obj, view.camera), width)
            captions.append((top_pixel(mask), f"{finding.name} {finding.confidence:.2f}", colour))

    captioned = Pillow.fromarray(picture)
    pen = ImageDraw.Draw(captioned)
    size = max(round(max(captioned.size) / 55), 10)
    font = ImageFont.load_default(size)
    for (x, y), caption, colour in captions:
        text = " ".join(caption.split())
        length = pen.textlength(text, font)
        left = max(min(x - length / 2, captioned.width - length - width), width)
        top = max(y - 1.4 * size, 0)
        pen.rectangle((left - width, top, left + length + width, top + 1.25 * size), "black", colour)
        pen.text((left, top), text, "white", font)
    return np.asarray(captioned)


def write_picture(path: Path, picture: Image) -> None:
    encoded = io.BytesIO()
    if path.suffix.lower() == ".png":
        about = PngImagePlugin.PngInfo()
        about.add_text("Comment", _MARK)
        Pillow.fromarray(picture).save(encoded, "PNG", pnginfo=about, compress_level=1)
    else:
        Pillow.fromarray(picture).save(encoded, "JPEG", quality=92, subsampling=0, comment=_MARK)
    path.parent.mkdir(parents=True, exist_ok=True)
    write_output(path, PICTURE, encoded.getvalue())


def write_video(path: Path, frames: Iterator[Image], rate: float) -> None:
    """Write the frames as they come, and give the video its name once it is whole."""
    path.parent.mkdir(parents=True, exist_ok=True)
    target = path.resolve()
    with tempfile.TemporaryDirectory(".posegen-draft", ".overlay@", target.parent) as folder:
        draft = Path(folder, f"overlay{path.suffix}")
        write_frames(draft, frames, rate)
        with draft.open("ab") as file:
            file.write(_TRAILER)
        check_outputs((path, VIDEO))
        store_of(target).publish(draft, target)
