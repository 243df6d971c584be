"""Checks and writes the files of a prediction: poses as JSON or as BOP's results, and BOP's detections."""

import json
import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec

from posegen.errors import InputError
from posegen.estimator.predicting.overlays import kind_of, names_picture
from posegen.estimator.predicting.summary import ImagePrediction, PredictionSummary
from posegen.formats.outputs import Kind, check_outputs, head_of, write_output
from posegen.formats.results import Detection, Result, results_outputs, write_results

_SIGNATURE = {"generator": "posegen predict"}
_SIGNED = json.dumps(_SIGNATURE).strip("{}").encode()
_POSES = Kind(
    "a JSON file of poses that `posegen predict` wrote", lambda path: head_of(path).startswith(b"{\n " + _SIGNED)
)
_DETECTIONS = Kind(
    "a file of detections that `posegen predict` wrote",
    lambda path: head_of(path).startswith((b"[\n{" + _SIGNED, b"[\n\n]")),
)


@dataclass(frozen=True)
class Outputs:
    """The paths that were asked for."""

    poses: Path | None = None
    detections: Path | None = None
    overlay: Path | None = None

    def check(self, overlays: Sequence[Path] = (), inputs: Iterable[Path] = ()) -> None:
        """Refuse outputs that cannot be written, or that would replace an input, another's file or one another."""
        for table in (self.poses, self.detections):
            if table is not None and names_picture(table):
                raise InputError(f"{table} would hold text. To draw the poses, give --overlay {table}.")
        outputs: list[tuple[Path | None, Kind]] = [(self.detections, _DETECTIONS)]
        if self.poses is not None:
            outputs += [(self.poses, _POSES)] if _is_json(self.poses) else results_outputs(self.poses)
        # Nothing is in the way in a folder that is yet to be made.
        outputs += [(path, kind_of(path)) for path in overlays if path == self.overlay or path.parent.exists()]
        read = {os.path.realpath(path) for path in inputs}
        taken = {os.path.realpath(path) for path, _ in outputs if path}
        for path in (self.overlay, *(path for path, _ in outputs)):
            if path and os.path.realpath(path) in read:
                raise InputError(f"{path} is an input, so it is not overwritten or written into. Give another name.")
        if self.overlay and self.overlay not in overlays and os.path.realpath(self.overlay) in taken:
            raise InputError(f"{self.overlay} is given for two outputs. Give each its own.")
        check_outputs(*outputs)

    def write(self, summary: PredictionSummary, about: dict[str, Any]) -> None:
        """Write the poses and the detections. Overlays are written as they are drawn."""
        if summary.skipped:
            about = about | {"skipped": summary.skipped}
        if self.poses is not None and _is_json(self.poses):
            document = _SIGNATURE | about | {"images": [_names(image) | _poses(image) for image in summary.images]}
            write_output(self.poses, _POSES, json.dumps(document, indent=1).encode() + b"\n")
        elif self.poses is not None:
            about = about | {"objects": dict(sorted({found.obj_id: found.name for found in summary.findings}.items()))}
            if not summary.of_dataset:
                about["images"] = [_names(image) for image in summary.images]
            write_results(self.poses, (result for image in summary.images for result in _results(image)), about)
        if self.detections is not None:
            records = (json.dumps(record) for image in summary.images for record in _detections(image))
            write_output(self.detections, _DETECTIONS, "\n".join(["[", ",\n".join(records), "]\n"]).encode())


def _is_json(path: Path) -> bool:
    return path.suffix.lower() == ".json"


def _names(image: ImagePrediction) -> dict[str, Any]:
    scene_id, im_id = image.ids
    return {"file": str(image.path), "frame": image.frame, "scene_id": scene_id, "im_id": im_id}


def _poses(image: ImagePrediction) -> dict[str, Any]:
    camera = None
    if image.camera is not None:
        camera = {"K": image.camera.K.tolist(), "width": image.camera.width, "height": image.camera.height}
        if lens := image.camera.lens:
            camera |= {"model": lens.model, "distortion": lens.coefficients}
    findings = [
        {
            "obj_id": int(finding.obj_id),
            "name": finding.name,
            "confidence": float(finding.confidence),
            "T_cam_obj": finding.T_cam_obj.tolist(),
            "box": [float(edge) for edge in finding.box],
        }
        for finding in image.findings
    ]
    return {"camera": camera, "seconds": round(image.seconds, 4), "findings": findings}


def _results(image: ImagePrediction) -> list[Result]:
    return [Result(image.ids, each.obj_id, each.confidence, each.T_cam_obj, image.seconds) for each in image.findings]


def _detections(image: ImagePrediction) -> Iterable[dict[str, Any]]:
    for finding in image.findings:
        x0, y0, x1, y1 = map(float, finding.box)
        bbox = [round(value, 2) for value in (x0, y0, x1 - x0, y1 - y0)]
        score = round(float(finding.confidence), 6)
        detection = Detection(*image.ids, int(finding.obj_id), bbox, score, round(image.seconds, 4))
        yield _SIGNATURE | msgspec.structs.asdict(detection)
