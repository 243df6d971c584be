"""Encodes a frame as the members of a BOP-WebDataset shard. It is the inverse of `members`."""

import io
import json
from collections.abc import Callable, Iterable
from functools import cache
from typing import Any

import msgspec
import numpy as np

from posegen.data.members import FLOAT_DEPTH, SENSOR_DEPTH, mask_file, mask_files
from posegen.data.records import LENS_NAMES
from posegen.data.stored import StoredFrame
from posegen.formats import images
from posegen.formats.jsonfiles import to_json
from posegen.geometry.arrays import MM, Array, Image, Pose
from posegen.geometry.camera import Camera
from posegen.geometry.masks import Mask

_MASK_KINDS = {"amodal_masks": "mask", "visible_masks": "mask_visib"}


def encode_frame(frame: StoredFrame, rgb_member: str = "rgb.jpg", jpeg_quality: int = 95) -> dict[str, bytes]:
    """The frame's members with all its changes written in. The others keep their bytes, and JSON its other keys.

    `rgb_member` is the name for the colour image of a frame that has none yet.
    """
    members = dict(frame.members)
    changes = frame.changes
    if changes.keys() & {"K", "lens", "depth_scale", "T_cam_world"}:
        members["camera.json"] = _encode_camera(frame, members.get("camera.json", b"{}"))
    if changes.keys() & {"obj_ids", "poses"}:
        members["gt.json"] = _encode_labels(frame, members.get("gt.json", b"[]"))
    if changes.get("info") is not None:
        members["gt_info.json"] = _encode_info(frame, members.get("gt_info.json", b"[]"))
    if changes.get("meta"):
        members["meta.json"] = to_json(frame.meta)
    _replace_masks(frame, members)
    if changes.get("rgb") is not None:
        name = frame.colour_member or rgb_member
        members[name] = _encode_colour(name, changes["rgb"], jpeg_quality)
    if changes.get("stored_depth") is not None:
        name = frame.depth_member or "depth.png"
        members[name] = _encode_depth(name, changes["stored_depth"], frame.decoder.depth_step())
    if changes.get("float_depth") is not None:
        buffer = io.BytesIO()
        np.save(buffer, np.ascontiguousarray(changes["float_depth"]))
        members[FLOAT_DEPTH] = buffer.getvalue()
    if changes.get("sensor_depth") is not None:
        members[SENSOR_DEPTH] = images.encode_png(changes["sensor_depth"])
    return members


def camera_record(camera: Camera, T_cam_world: Pose) -> dict[str, Any]:
    """A camera with the keys and units of camera.json."""
    R, t_mm = _split(T_cam_world)
    return intrinsics_record(camera) | {"cam_R_w2c": R, "cam_t_w2c": t_mm}


def intrinsics_record(camera: Camera) -> dict[str, Any]:
    """`cam_K` for a pinhole. A lens has `cam_model` alone, so that a reader that knows only pinholes fails on it."""
    if camera.lens is None:
        return {"cam_K": camera.K.ravel().tolist()}
    (fx, skew, cx), (_, fy, cy), _ = camera.K.tolist()
    model = {
        "projection_model_type": LENS_NAMES[camera.lens.model],
        "projection_params": [fx, fy, cx, cy, *camera.lens.coefficients],
        "image_width": camera.width,
        "image_height": camera.height,
    }
    if skew:
        model["skew"] = skew
    return {"cam_model": model}


def label_record(obj_id: int, T_cam_obj: Pose) -> dict[str, Any]:
    """A label with the keys and units of gt.json."""
    R, t_mm = _split(T_cam_obj)
    return {"obj_id": obj_id, "cam_R_m2c": R, "cam_t_m2c": t_mm}


def encode_masks(masks: Iterable[Mask], as_rle: Callable[[Mask], Any] = Mask.as_rle) -> bytes:
    """The content of mask.json or mask_visib.json."""
    return msgspec.json.encode({index: as_rle(mask) for index, mask in enumerate(masks)})


def _encode_camera(frame: StoredFrame, old: bytes) -> bytes:
    record = json.loads(old)
    if frame.changes.keys() & {"K", "lens"}:
        if frame.lens is not None:
            record.pop("cam_K", None)
            record |= intrinsics_record(frame.camera)
        elif "cam_model" in record and "cam_K" not in record and frame.decoder.lens() is None:
            record["cam_model"]["projection_params"][:4] = frame.K[[0, 1, 0, 1], [0, 1, 2, 2]].tolist()
        else:
            if "cam_K" not in record:
                record.pop("cam_model", None)
            record["cam_K"] = frame.K.ravel().tolist()
    if "depth_scale" in frame.changes:
        record["depth_scale"] = frame.stated_depth_scale
    if "T_cam_world" in frame.changes and frame.T_cam_world is not None:
        record["cam_R_w2c"], record["cam_t_w2c"] = _split(frame.T_cam_world)
    return to_json(record)


def _encode_labels(frame: StoredFrame, old: bytes) -> bytes:
    records = json.loads(old)
    if len(records) != len(frame.poses):
        records = [{} for _ in frame.poses]
    for record, obj_id, T_cam_obj in zip(records, frame.obj_ids, frame.poses, strict=True):
        record |= label_record(obj_id, T_cam_obj)
    return to_json(records)


def _encode_info(frame: StoredFrame, old: bytes) -> bytes:
    old_records = json.loads(old)
    records = msgspec.to_builtins(frame.info)
    if len(old_records) == len(records):
        records = [before | after for before, after in zip(old_records, records, strict=True)]
    return to_json(records)


def _replace_masks(frame: StoredFrame, members: dict[str, bytes]) -> None:
    """Masks that were images stay images. All others are run-length coded."""
    as_rle = cache(Mask.as_rle)  # Where nothing hides an instance, one mask serves as both.
    for field, kind in _MASK_KINDS.items():
        masks = frame.changes.get(field)
        if masks is None:
            continue
        if pngs := mask_files(members, kind):
            for name in pngs:
                del members[name]
            for index, mask in enumerate(masks):
                members[mask_file(kind, index)] = images.encode_mask(mask.as_array())
        else:
            members[f"{kind}.json"] = encode_masks(masks, as_rle)


def _encode_colour(name: str, rgb: Image, jpeg_quality: int) -> bytes:
    if ".jp" in name:
        return images.encode_jpeg(rgb, jpeg_quality)
    if rgb.ndim == 2:
        return _encode_lossless(name, rgb)
    if name.startswith("gray"):
        return _encode_lossless(name, rgb[..., 0])
    return _encode_lossless(name, images.as_rgb(rgb))


def _encode_depth(name: str, stored_depth: Array, step: float) -> bytes:
    if step == 1:
        return _encode_lossless(name, stored_depth)
    return _encode_lossless(name, (stored_depth * step).astype(np.float32))


def _encode_lossless(name: str, image: Array) -> bytes:
    if ".tif" in name:
        return images.encode_tiff(image)
    return images.encode_png(image)


def _split(T: Pose) -> tuple[list[float], list[float]]:
    return T[:3, :3].ravel().tolist(), (T[:3, 3] / MM).tolist()
