"""Reads and writes videos, a frame at a time, through OpenCV's FFmpeg."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from posegen.formats.photographs import Layout
from posegen.geometry.arrays import Image
from posegen.runtime.limits import MAX_IMAGE_SIDE

VIDEO_SUFFIXES = (".mp4", ".mov", ".m4v", ".avi", ".mkv", ".webm", ".mpg", ".mpeg", ".mts", ".wmv", ".3gp", ".ogv")
CODECS = {".mp4": "mp4v", ".mov": "mp4v", ".avi": "MJPG"}  # of the videos that are written
_USUAL_RATE = 30.0


@dataclass(frozen=True)
class VideoHeader:
    """What a video says of itself."""

    layout: Layout
    frames: int  # 0 if it does not say. Some containers only estimate it.
    rate: float  # frames a second


def read_header(path: Path) -> VideoHeader:
    """Raises `ValueError`."""
    import cv2

    with _capture(path) as capture:
        width = round(capture.get(cv2.CAP_PROP_FRAME_WIDTH))
        height = round(capture.get(cv2.CAP_PROP_FRAME_HEIGHT))
        if max(width, height) > MAX_IMAGE_SIDE:
            raise ValueError(f"it claims {width}x{height} pixels, and the limit is {MAX_IMAGE_SIDE} a side")
        turns = round(capture.get(cv2.CAP_PROP_ORIENTATION_META) / 90) % 4
        frames = max(round(capture.get(cv2.CAP_PROP_FRAME_COUNT)), 0)
        rate = capture.get(cv2.CAP_PROP_FPS)
        if not capture.grab():
            raise ValueError("it has no frame that can be decoded")
    return VideoHeader(Layout(width, height, turns), frames, rate if 0 < rate < 1000 else _USUAL_RATE)


def read_frames(path: Path) -> Iterator[Image]:
    """The stored pixels of each frame as RGB, not turned, up to the first that cannot be decoded."""
    import cv2

    with _capture(path) as capture:
        while (frame := capture.read()[1]) is not None:
            yield cv2.cvtColor(frame, cv2.COLOR_BGR2RGB)


def write_frames(path: Path, frames: Iterator[Image], rate: float) -> None:
    """Write RGB frames of one size, in the container that the suffix names. Raises `OSError`."""
    import cv2

    _silence()
    name: str | bytes = str(path.absolute())
    if not str(name).isprintable():  # OpenCV takes text only if it is UTF-8.
        name = os.fsencode(name)
    writer = None
    count = 0
    try:
        for frame in frames:
            even = np.pad(frame, [(0, frame.shape[0] % 2), (0, frame.shape[1] % 2), (0, 0)], "edge")
            if writer is None:
                codec = cv2.VideoWriter.fourcc(*CODECS[path.suffix.lower()])
                writer = cv2.VideoWriter(name, cv2.CAP_FFMPEG, codec, rate, even.shape[1::-1])
            writer.write(cv2.cvtColor(even, cv2.COLOR_RGB2BGR))
            count += 1
    finally:
        if writer is not None:
            writer.release()
    try:  # The writer tells of no failure, not even of a full disk.
        if read_header(path).frames != count:
            raise ValueError
    except ValueError:
        raise OSError("the video could not be written whole. Check that the disk has room") from None


@contextmanager
def _capture(path: Path) -> Iterator[Any]:
    import cv2

    _silence()
    with path.open("rb") as file:  # FFmpeg would take some names for addresses or patterns.
        capture = cv2.VideoCapture(f"/dev/fd/{file.fileno()}", cv2.CAP_FFMPEG)
        try:
            if not capture.isOpened():
                raise ValueError("it is truncated or damaged, or is not a video")
            capture.set(cv2.CAP_PROP_ORIENTATION_AUTO, 0)
            yield capture
        finally:
            capture.release()


def _silence() -> None:
    """Both libraries would print their own complaints of a damaged file."""
    import cv2

    os.environ.setdefault("OPENCV_FFMPEG_LOGLEVEL", "-8")
    getattr(cv2.utils, "logging", cv2).setLogLevel(0)  # OpenCV 4.10 has it at the top.
