"""BOP's scenewise layout, with masks, gt_info, COCO files and targets."""

import itertools
import json
import shutil
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from posegen.data.annotations import MIN_TARGET_VISIBILITY, coco_annotation, encode_xyz
from posegen.data.encoding import intrinsics_record
from posegen.data.instance import Instance
from posegen.data.members import mask_file
from posegen.data.records import InfoRecord
from posegen.data.scenes import EXACT_DEPTH, SceneWriter, image_file
from posegen.errors import InputError
from posegen.exports.common import (
    ExportEntry,
    Format,
    Plan,
    link,
    pinhole_parameters,
    put,
    write_json_list,
    write_models,
)
from posegen.formats.images import encode_mask, encode_png
from posegen.formats.jsonfiles import to_json

Table = dict[str, Any]

_TAKEN_SUFFIXES = ("info", "coco", "visib")

Written = tuple[dict[str, Table], list[bytes]]  # the nominal cameras by their sensors' suffixes, and the targets


class _SensorFiles:
    """Writes one sensor's files of a scene."""

    def __init__(self, plan: Plan, folder: Path, sensor: str) -> None:
        self._plan = plan
        self._writer = SceneWriter(folder, sensor)
        self._images: list[Table] = []
        self._annotations: list[Table] = []

    def add(self, entry: ExportEntry) -> None:
        self._writer.add(_image_id(entry), _members(entry))
        self._images.append(_coco_image(entry))
        self._annotations += _coco_annotations(entry)
        if self._plan.xyz:
            _write_xyz(entry, self._writer.path)

    def close(self, split: str) -> None:
        self._writer.close()
        coco = _coco_file(self._plan, split, self._images, self._annotations)
        put(self._writer.path / f"scene_gt_coco{self._writer.sensor}.json", to_json(coco))


def write(plan: Plan, entries: Iterator[ExportEntry]) -> Written:
    """Write scene folders. Return the nominal cameras, and the targets of the last split."""
    cameras = {}
    targets: list[bytes] = []
    for (split, scene_id), scene in itertools.groupby(entries, lambda entry: (entry.split, entry.scene_id)):
        first = next(scene)
        folder = plan.out / _split_folder(first) / f"{scene_id:06d}"
        sensors: dict[str, _SensorFiles] = {}
        for entry in itertools.chain([first], scene):
            sensor = _sensor(entry)
            if sensor not in sensors:
                sensors[sensor] = _SensorFiles(plan, folder, sensor)
            sensors[sensor].add(entry)
            cameras[sensor] = _nominal_camera(entry)
            if split == plan.splits[-1] and sensor == _sensor(first):
                targets += _targets(entry)
        for files in sensors.values():
            files.close(split)
    return cameras, targets


def finish(plan: Plan, results: Iterator[Written]) -> None:
    """Write the cameras, the targets and the models."""
    cameras: dict[str, Table] = {}

    def targets() -> Iterator[bytes]:
        for own_cameras, own_targets in results:
            cameras.update(own_cameras | cameras)
            yield from own_targets

    path = plan.out / "test_targets_bop19.json"
    with path.open("wb") as out:
        write_json_list(out, targets())
    if any(cameras):
        path.rename(plan.out / "test_targets_bop24.json")
    for sensor, camera in cameras.items():
        put(plan.out / f"camera{sensor}.json", to_json(camera, 1))
    write_models(plan, plan.out / "models")
    shutil.copytree(plan.out / "models", plan.out / "models_eval", copy_function=link)


def _sensor(entry: ExportEntry) -> str:
    """The suffix of its files."""
    if not entry.rig:
        return ""
    name = entry.rig.camera
    if name.partition("_")[0] in _TAKEN_SUFFIXES:
        raise InputError(
            f'BOP\'s layout cannot tell the files of a camera named "{name}" from scene_gt_info, scene_gt_coco and '
            "mask_visib. Rename it, or export each camera by itself with --sensor."
        )
    return f"_{name}"


def _image_id(entry: ExportEntry) -> int:
    """The sensors of a scene share the id of an instant."""
    return entry.rig.instant if entry.rig else entry.image_id


def _colour_member(entry: ExportEntry) -> str:
    suffix, _ = entry.colour_file
    return f"gray{suffix}" if entry.rig and entry.is_mono else f"rgb{suffix}"


def _split_folder(entry: ExportEntry) -> str:
    """The toolkit looks for JPEG files in splits of the type "pbr" only."""
    suffix, _ = entry.colour_file
    return f"{entry.split}_pbr" if suffix == ".jpg" else entry.split


def _members(entry: ExportEntry) -> dict[str, bytes]:
    stored = entry.frame.stored
    _, colour = entry.colour_file
    gt = json.loads(stored.members["gt.json"])
    info = [msgspec.to_builtins(_whole_info(instance)) for instance in entry.instances]
    members = {_colour_member(entry): colour, "camera.json": stored.members["camera.json"]}
    if entry.frame.has_exact_depth and "depth.png" in stored.members:
        members["depth.png"] = stored.members["depth.png"]
    elif stored.depth_member:
        if stored.depth_scale != stored.stated_depth_scale:  # The original held floating-point numbers.
            members["camera.json"] = to_json(json.loads(members["camera.json"]) | {"depth_scale": stored.depth_scale})
        depth = entry.depth_in(stored.depth_scale)
        members["depth.png"] = encode_png(depth)
        if exact := entry.exact_depth_png(stored.depth_scale):
            members[f"{EXACT_DEPTH}.png"] = exact
        for record, instance in zip(info, entry.instances, strict=True):
            record["px_count_valid"] = int(np.count_nonzero(depth[instance.amodal.slices][instance.amodal.crop]))
    labels = [gt[instance.index] | {"instance_id": instance.instance_id} for instance in entry.instances]
    members["gt.json"] = to_json(labels)
    is_photograph = not stored.kinds & {"depth", "mask", "mask_visib"}  # Nothing in it tells what is hidden.
    if not is_photograph or stored.info is not None:
        members["gt_info.json"] = to_json(info)
    if is_photograph:
        return members
    for index, instance in enumerate(entry.instances):
        members[mask_file("mask", index)] = encode_mask(instance.mask)
        members[mask_file("mask_visib", index)] = encode_mask(instance.mask_visib)
    return members


def _whole_info(instance: Instance) -> InfoRecord:
    """A layout may state the visible share alone, and BOP's tools need the boxes and counts too."""
    if instance.info.bbox_obj is not None:
        return instance.info
    return instance.silhouette.info(instance.visible, instance.amodal, instance.frame.stored.stored_depth)


def _write_xyz(entry: ExportEntry, folder: Path) -> None:
    for index, instance in enumerate(entry.instances):
        pixels, points = instance.surface_points(visible_only=False)
        xyz = encode_xyz(pixels, points, instance.model.mesh.bounds, entry.frame.stored.shape)
        put(folder / f"xyz{_sensor(entry)}" / f"{_image_id(entry):06d}_{index:06d}.png", xyz)


def _targets(entry: ExportEntry) -> list[bytes]:
    """How many instances of each object count. They differ from sensor to sensor, so a rig lists only its images."""
    image = {"scene_id": entry.scene_id, "im_id": _image_id(entry)}
    if entry.rig:
        return [to_json(image)]
    counts = Counter(instance.obj_id for instance in entry.instances if instance.visib_fract >= MIN_TARGET_VISIBILITY)
    return [to_json(image | {"obj_id": obj_id, "inst_count": count}) for obj_id, count in sorted(counts.items())]


def _nominal_camera(entry: ExportEntry) -> Table:
    """A lens has `cam_model` in place of the focal lengths, as in scene_camera.json."""
    frame = entry.frame
    camera: Table = intrinsics_record(frame.camera) if frame.camera.lens else dict(pinhole_parameters(frame.K))
    camera |= entry.size
    if entry.frame.stored.depth_member:
        camera["depth_scale"] = entry.frame.stored.depth_scale
    return camera


def _coco_image(entry: ExportEntry) -> Table:
    path = image_file(_colour_member(entry), _image_id(entry), _sensor(entry))
    unknown = {"date_captured": "", "license": 1, "coco_url": "", "flickr_url": ""}
    return {"id": _image_id(entry), "file_name": path.as_posix(), **entry.size, **unknown}


def _coco_annotations(entry: ExportEntry) -> Iterator[Table]:
    for instance in entry.seen:
        row = coco_annotation(
            instance.obj_id, instance.instance_id, _image_id(entry), instance.visible, instance.amodal
        )
        yield row | entry.size | {"ignore": instance.visib_fract < MIN_TARGET_VISIBILITY}


def _coco_file(plan: Plan, split: str, images: list[Table], annotations: list[Table]) -> Table:
    unknown = {"url": "", "version": "1", "year": 0, "contributor": "", "date_created": ""}
    return {
        "info": {"description": f"posegen_{split}", **unknown},
        "licenses": [],
        "categories": [{"id": obj_id, "name": str(obj_id), "supercategory": "posegen"} for obj_id in plan.names],
        "images": images,
        "annotations": [{"id": number, **row} for number, row in enumerate(annotations, start=1)],
    }


FORMAT = Format(write, finish)
