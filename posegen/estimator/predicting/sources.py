"""Where each image comes from. A source is cheap to send to a worker, which reads it."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from posegen.data.frame import Frame
from posegen.data.load import Frames
from posegen.errors import InputError
from posegen.estimator.arguments import LIKELY_DEPTHS
from posegen.formats.float_depth import in_steps
from posegen.formats.photographs import Layout, read_depth, read_layout, read_photograph
from posegen.formats.results import ImageId
from posegen.geometry.arrays import MM, Depth, Image
from posegen.geometry.camera import Camera
from posegen.geometry.turning import turned_camera, turned_image


class UnusableFile(InputError):
    """One file cannot be used. The others of a prediction still can."""


@dataclass(frozen=True)
class View:
    """What the estimator sees of one image."""

    rgb: Image
    camera: Camera
    depth: Depth | None
    turns: int = 0  # the clockwise quarter turns after which it stands upright

    def upright(self) -> "View":
        depth = None if self.depth is None else turned_image(self.depth, self.turns)
        return View(turned_image(self.rgb, self.turns), turned_camera(self.camera, self.turns), depth)


@dataclass(frozen=True)
class DepthFile:
    """The depth that goes with a picture."""

    path: Path
    scale: float | None  # millimetres a unit. By default whole numbers are millimetres, and floats metres.

    def read(self, camera: Camera) -> Depth:
        with reading(self.path):
            values = read_depth(self.path)
        height, width = values.shape
        if (width, height) != (camera.width, camera.height):
            raise UnusableFile(
                f"{self.path} is {width}x{height}, and its picture {camera.width}x{camera.height}. Give depth that is "
                "aligned to the picture, pixel for pixel."
            )
        scale = self.scale or (1 / MM if values.dtype.kind == "f" else 1)
        steps, step = in_steps(values)
        depth = np.multiply(steps, step * scale * MM, dtype=np.float32)
        if depth.any():
            median = np.median(depth[depth > 0])
            if not LIKELY_DEPTHS[0] < median < LIKELY_DEPTHS[1]:
                raise UnusableFile(
                    f"{self.path} would lie {median:.3g} m away, at {scale:g} mm a unit. Give the millimetres in one "
                    "of its units with --depth-scale."
                )
        return np.asarray(depth)


@dataclass(frozen=True)
class Photograph:
    """A picture in a file of its own."""

    image: ImageId
    path: Path
    calibration: Camera
    depth: DepthFile | None

    def view(self, with_depth: bool) -> View:
        with reading(self.path):
            layout = read_layout(self.path)
            camera, turns = fit_camera(self.calibration, layout, self.path)
            rgb = read_photograph(self.path)
        return _view(turned_image(rgb, turns), camera, self.depth, layout.turns - turns)


@dataclass(frozen=True)
class VideoFrame:
    """A frame that is already decoded, since a video is read in order. Its image id is its number."""

    image: ImageId
    path: Path
    calibration: Camera
    depth: DepthFile | None
    rgb: Image
    turns: int

    def view(self, with_depth: bool) -> View:
        height, width = self.rgb.shape[:2]
        camera, turns = fit_camera(self.calibration, Layout(width, height, self.turns), self.path)
        return _view(turned_image(self.rgb, turns), camera, self.depth, self.turns - turns)


@dataclass(frozen=True)
class DatasetFrame:
    """A frame of a dataset, with the camera that its calibration gives."""

    image: ImageId
    path: Path
    frames: Frames  # of its part alone
    index: int

    def frame(self) -> Frame:
        return self.frames.at(0, self.index)

    def view(self, with_depth: bool) -> View:
        frame = self.frame()
        depth = frame.depth if with_depth else None
        return View(frame.rgb, frame.stored.believed.camera, depth)


Source = Photograph | VideoFrame | DatasetFrame


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Name the file in an error of reading it."""
    try:
        yield
    except (ValueError, OSError) as error:
        cause = getattr(error, "strerror", None) or error
        raise UnusableFile(f"cannot read {path}: {cause}. Replace it, or leave it out.") from None


def fit_camera(calibration: Camera, layout: Layout, path: Path) -> tuple[Camera, int]:
    """The calibration at a picture's size, and the turns that bring the stored pixels into its orientation.

    Intrinsics belong to the sensor, whose pixels a phone stores as they come, with a tag for how it was held. So the
    stored pixels go first. If only the upright picture fits, the calibration was made from upright pictures.
    """
    sizes = {0: (layout.width, layout.height)}
    if layout.turns % 2:
        sizes[layout.turns] = layout.height, layout.width
    for turns, (width, height) in sizes.items():
        if (width, height) == (calibration.width, calibration.height):
            return calibration, turns
        if same_aspect(calibration, width, height):
            return calibration.resized(width, height), turns
    advice = "A cropped picture, or one of another mode of the camera, needs a calibration of its own."
    if same_aspect(calibration, layout.height, layout.width):
        advice = "It was turned, and does not say which way. Turn it back, or give the camera's original file."
    raise UnusableFile(
        f"{path} is {layout.width}x{layout.height}, and the calibration is of {calibration.width}x"
        f"{calibration.height} pixels, which is another shape. {advice}"
    )


def same_aspect(camera: Camera, width: int, height: int) -> bool:
    """Whether one size is the other, scaled and rounded to whole pixels."""
    return abs(width * camera.height - height * camera.width) <= max(width, height, camera.width, camera.height)


def _view(rgb: Image, camera: Camera, depth: DepthFile | None, turns: int) -> View:
    has_skew = camera.K[0, 1] != 0  # Such a camera cannot be turned.
    return View(rgb, camera, depth.read(camera) if depth else None, 0 if has_skew else turns % 4)
