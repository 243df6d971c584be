"""What a prediction found, as values and as text."""

import os
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from posegen.estimator.findings import Finding
from posegen.formats.results import ImageId
from posegen.geometry.arrays import MM
from posegen.geometry.camera import Camera
from posegen.runtime.text import aligned, count_of


@dataclass(frozen=True)
class ImagePrediction:
    """What `predict` found in one photograph, or in one frame of a video or dataset.

    Attributes:
        path: The photograph, the video, or the dataset's shard or scene.
        frame: Its number in a video, from 0. Otherwise `None`.
        ids: The ids of its scene and image in BOP's files.
        camera: The camera at the picture's size, to which the poses and boxes refer. `None` if no box was given.
        findings: The objects: the surest first, or in the order of the given boxes.
        seconds: The time that the estimator took, with that of any detector whose boxes were given.
    """

    path: Path
    frame: int | None
    ids: ImageId
    camera: Camera | None
    findings: list[Finding]
    seconds: float


@dataclass(frozen=True)
class PredictionSummary:
    """What `predict` found and wrote. Without an `out`, it prints as a table.

    Attributes:
        path: The file of the poses, if one was asked for.
        images: Each image that was read, in order, even if it shows nothing.
        boxes: The number of boxes that were given or found.
        true_boxes: Whether they were the dataset's own.
        detected: Whether the checkpoint found them itself.
        of_dataset: Whether the images are a dataset's.
        other_outputs: The overlay and the detections file, if they were asked for.
        skipped: A message for each file that could not be used.
    """

    path: Path | None
    images: list[ImagePrediction]
    boxes: int
    true_boxes: bool
    detected: bool
    of_dataset: bool
    other_outputs: list[Path]
    skipped: list[str]

    @property
    def findings(self) -> list[Finding]:
        """Those of all images, in order."""
        return [finding for image in self.images for finding in image.findings]

    @property
    def frames(self) -> int:
        return len(self.images)

    @property
    def poses(self) -> int:
        return len(self.findings)

    def __str__(self) -> str:
        lines = []
        if self.path is None and self.poses:
            lines += [*aligned(self._table()), ""]
        lines.append(self._outcome())
        if written := [path for path in (self.path, *self.other_outputs) if path]:
            lines.append(f"Wrote {', '.join(map(str, written))}.")
        if self.skipped:
            lines.append(f"Skipped {count_of(len(self.skipped), 'file')} that could not be used.")
        return os.fsencode("\n".join(lines)).decode(errors="replace")  # A file's name need not be UTF-8.

    def _outcome(self) -> str:
        where = count_of(self.frames, "frame" if self.of_dataset else "image")
        if self.frames == 1:
            where = self._name(self.images[0])
        if not self.detected:
            kind = "true visible boxes" if self.true_boxes else "detections"
            return f"Estimated {count_of(self.poses, 'pose')} from {self.boxes:,} {kind} in {where}."
        if not self.poses:
            return f"Found nothing in {where}. If that is wrong, lower --min-confidence, or train for longer."
        empty = sum(not image.findings for image in self.images)
        rest = f", and nothing in {empty:,} of them" if empty else ""
        return f"Found {count_of(self.poses, 'object')} in {where}{rest}."

    def _name(self, image: ImagePrediction) -> str:
        if self.of_dataset:
            return "scene {}, image {}".format(*image.ids)
        if image.frame is None:
            return str(image.path)
        return f"{image.path}, frame {image.frame}"

    def _table(self) -> list[list[str]]:
        import cv2

        table = [["image", "object", "confidence", "position x y z, mm", "rotation vector, degrees", "box x0 y0 x1 y1"]]
        for image in self.images:
            for finding in image.findings:
                rotation = np.degrees(cv2.Rodrigues(finding.T_cam_obj[:3, :3])[0].ravel())
                cells = [self._name(image), " ".join(finding.name.split()), f"{finding.confidence:.2f}"]
                cells.append(" ".join(f"{value:7.1f}" for value in finding.T_cam_obj[:3, 3] / MM))
                cells.append(" ".join(f"{value:6.1f}" for value in rotation))
                cells.append(" ".join(f"{value:4.0f}" for value in finding.box))
                table.append(cells)
        if self.frames == 1:
            return [cells[1:] for cells in table]
        return table
