"""DOPE's PNG and JSON pairs, in metres and OpenCV's camera frame."""

from collections import deque
from collections.abc import Iterator
from typing import Any

import numpy as np

from posegen.data.instance import Instance
from posegen.exports.common import ExportFrame, Format, Plan, put, write_models
from posegen.formats.jsonfiles import to_json
from posegen.geometry.transforms import quaternion_xyzw, transform

_OFF_IMAGE = -10_000.0  # for a corner behind the camera


def write(plan: Plan, items: Iterator[ExportFrame]) -> None:
    for item in items:
        (fx, _, cx), (_, fy, cy), _ = item.frame.K.tolist()
        height, width = item.frame.stored.shape
        camera = {"width": width, "height": height, "intrinsics": {"fx": fx, "fy": fy, "cx": cx, "cy": cy}}
        stem = plan.out / item.split / item.frame.key
        put(stem.with_suffix(".png"), item.colour_png())
        put(
            stem.with_suffix(".json"), to_json({"camera_data": camera, "objects": [_object(i) for i in item.instances]})
        )


def finish(plan: Plan, results: Iterator[None]) -> None:
    deque(results, 0)
    write_models(plan, plan.out / "models")


def _object(instance: Instance) -> dict[str, Any]:
    """DOPE solves for the pose of a cuboid about its own centre, wherever the model's origin lies."""
    T = instance.model.canonical(instance.T_cam_obj)
    return {
        "class": instance.name,
        "instance_id": instance.instance_id,
        "visibility": instance.visib_fract,
        "projected_cuboid": np.nan_to_num(instance.keypoints(), nan=_OFF_IMAGE).tolist(),
        "location": transform(T, instance.model.mesh.centre).tolist(),
        "quaternion_xyzw": quaternion_xyzw(T[:3, :3]).tolist(),
        "raw_T_cam_obj": instance.T_cam_obj.tolist(),
    }


FORMAT = Format(write, finish)
