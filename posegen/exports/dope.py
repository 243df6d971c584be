"""DOPE's PNG and JSON pairs, in metres and OpenCV's camera frame."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from posegen.data.instance import Instance
from posegen.exports.common import ExportEntry, Format, Plan, pinhole_parameters, put, write_models
from posegen.formats.exr import encode_exr
from posegen.formats.jsonfiles import to_json
from posegen.geometry.transforms import quaternion_xyzw, transform

_OFF_IMAGE = -10_000.0  # for a corner behind the camera


def write(plan: Plan, entries: Iterator[ExportEntry]) -> None:
    """Write each frame's image and labels."""
    for entry in entries:
        camera = {**entry.size, "intrinsics": pinhole_parameters(entry.frame.K)}
        objects = [_object(instance) for instance in entry.instances]
        stem = plan.out / entry.split / entry.frame.key
        # DOPE does not read the ids, which NViSII writes too. With them, `verify` can hold each label to its pixels.
        if entry.frame.stored.visible_masks or not entry.instances:
            put(stem.with_suffix(".seg.exr"), encode_exr(entry.frame.instance_map(entry.instances)))
            objects = [each | {"segmentation_id": each["instance_id"]} for each in objects]
        put(stem.with_suffix(".png"), entry.colour_png())
        put(stem.with_suffix(".json"), to_json({"camera_data": camera, "objects": objects}))


def finish(plan: Plan, results: Iterator[None]) -> None:
    """Wait for the workers, and write the models."""
    list(results)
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


FORMAT = Format(write, finish, holds_depth=False, pinhole_only=True)
