"""The images of a prediction, in runs that are worked through one after another."""

import logging
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from posegen.data.load import Frames
from posegen.data.selection import sensors_of, splits
from posegen.data.stored import image_of
from posegen.errors import InputError
from posegen.estimator.predicting.calibration import Calibration, load_camera
from posegen.estimator.predicting.files import depth_files, is_video
from posegen.estimator.predicting.sources import (
    DatasetFrame,
    DepthFile,
    Photograph,
    UnusableFile,
    VideoFrame,
    fit_camera,
    reading,
)
from posegen.formats.photographs import Layout, read_layout
from posegen.formats.videos import VideoHeader, read_frames, read_header
from posegen.geometry.camera import Camera

_UNCOUNTED_FRAMES = 2  # by which a whole video may fall short of its header


@dataclass(frozen=True)
class Video:
    """A video, whose frames are decoded as they are needed."""

    scene_id: int
    path: Path
    header: VideoHeader
    calibration: Camera
    depths: list[DepthFile]

    def __iter__(self) -> Iterator[VideoFrame]:
        count = 0
        for number, rgb in enumerate(read_frames(self.path)):
            if self.depths and number == len(self.depths):
                raise InputError(f"{self.path} has more frames than it states. Give a depth image for each.")
            depth = self.depths[number] if self.depths else None
            yield VideoFrame((self.scene_id, number), self.path, self.calibration, depth, rgb, self.header.layout.turns)
            count += 1
        if count < self.header.frames - _UNCOUNTED_FRAMES:
            logging.getLogger("posegen").warning(
                f"{self.path} ends after {count:,} of the {self.header.frames:,} frames that it states. It may be "
                "truncated. The frames before that were used."
            )


@dataclass
class Inputs:
    """All that a prediction reads."""

    stills: list[Photograph | DatasetFrame] = field(default_factory=list)
    videos: list[Video] = field(default_factory=list)
    skipped: list[str] = field(default_factory=list)  # why each video cannot be used
    frames: Frames | None = None  # of a dataset
    depth_paths: list[Path] = field(default_factory=list)

    def __len__(self) -> int:
        return len(self.stills) + sum(video.header.frames for video in self.videos)

    @property
    def names(self) -> list[Path]:
        """What each still and then each video is called, for the names of their overlays."""
        if self.frames is not None:
            return [Path("{:06d}_{:06d}".format(*still.image)) for still in self.stills]
        return [each.path for each in (*self.stills, *self.videos) if isinstance(each, Photograph | Video)]

    @property
    def about(self) -> dict[str, Any]:
        """What `score` must know of a dataset's results."""
        if self.frames is None:
            return {}
        return {"splits": splits(self.frames.dataset), "sensors": sensors_of(self.frames.dataset)}


def dataset_inputs(frames: Frames) -> Inputs:
    frames.models()  # It refuses datasets that disagree about an object.
    inputs = Inputs(frames=frames)
    for number, keys in frames.distinct_keys():
        path = frames.dataset.parts[number].path
        own = frames.only(range(number, number + 1))
        inputs.stills += [DatasetFrame(image_of(key), path, own, index) for index, key in enumerate(keys)]
    return inputs


def picture_inputs(
    files: list[Path], camera: Calibration, sensor: str | None, rectify: bool, depth: Path | None, scale: float | None
) -> Inputs:
    """Photographs are scene 0, and videos the scenes from 1 on."""
    depths: dict[Path, list[DepthFile]] = {}
    inputs = Inputs()
    if depth is not None:
        video_frames = sum(_header(file).frames for file in files if is_video(file))
        paired = depth_files(depth, files, video_frames)
        depths = {file: [DepthFile(path, scale) for path in paths] for file, paths in paired.items()}
        inputs.depth_paths = [depth, *(path for paths in paired.values() for path in paths)]
        files = list(paired)
    calibration = load_camera(camera, sensor, rectify, _first_layout(files))
    photographs = [file for file in files if not is_video(file)]
    for image_id, file in zip(_image_ids(photographs), photographs, strict=True):
        inputs.stills.append(Photograph((0, image_id), file, calibration, depths[file][0] if depths else None))
    for scene_id, file in enumerate(filter(is_video, files), start=1):
        try:
            header = _header(file)
            fit_camera(calibration, header.layout, file)
        except UnusableFile as error:
            inputs.skipped.append(str(error))
        else:
            inputs.videos.append(Video(scene_id, file, header, calibration, depths.get(file, [])))
    return inputs


def _image_ids(photographs: list[Path]) -> list[int]:
    """The files' own numbers, if that is all they are called, as in BOP's folders. Otherwise their places."""
    numbers = [int(path.stem) for path in photographs if path.stem.isdecimal() and len(path.stem) < 10]
    if len(set(numbers)) == len(photographs):
        return numbers
    return list(range(len(photographs)))


def _header(video: Path) -> VideoHeader:
    with reading(video):
        return read_header(video)


def _layout(file: Path) -> Layout:
    with reading(file):
        return read_header(file).layout if is_video(file) else read_layout(file)


def _first_layout(files: list[Path]) -> Layout:
    """That of the first file that can be read. If none can, the first one's error is raised."""
    for file in files:
        with suppress(UnusableFile):
            return _layout(file)
    return _layout(files[0])
