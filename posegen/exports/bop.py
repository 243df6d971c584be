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
from posegen.data.instance import Instance
from posegen.data.members import mask_file
from posegen.data.records import InfoRecord
from posegen.data.scenes import SceneWriter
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


def write(plan: Plan, entries: Iterator[ExportEntry]) -> tuple[Table, list[bytes]]:
    """Write scene folders. Return the nominal camera, and the targets of the last split."""
    targets = []
    for (split, scene_id), scene in itertools.groupby(entries, lambda entry: (entry.split, entry.scene_id)):
        first = next(scene)
        folder = plan.out / _split_folder(first) / f"{scene_id:06d}"
        writer = SceneWriter(folder)
        images = []
        annotations: list[Table] = []
        for entry in itertools.chain([first], scene):
            writer.add(entry.image_id, _members(entry))
            images.append(_coco_image(entry))
            annotations += _coco_annotations(entry)
            if plan.xyz:
                _write_xyz(entry, folder)
            if split == plan.splits[-1]:
                targets += _targets(entry)
        writer.close()
        put(folder / "scene_gt_coco.json", to_json(_coco_file(plan, split, images, annotations)))
    return _nominal_camera(entry), targets


def finish(plan: Plan, results: Iterator[tuple[Table, list[bytes]]]) -> None:
    """Write the camera, the targets and the models."""
    camera, first_targets = next(results)
    put(plan.out / "camera.json", to_json(camera, 1))
    other_targets = (target for _, targets in results for target in targets)
    with (plan.out / "test_targets_bop19.json").open("wb") as out:
        write_json_list(out, itertools.chain(first_targets, other_targets))
    write_models(plan, plan.out / "models")
    shutil.copytree(plan.out / "models", plan.out / "models_eval", copy_function=link)


def _split_folder(entry: ExportEntry) -> str:
    """The toolkit looks for JPEG files in splits of the type "pbr" only."""
    suffix, _ = entry.colour_file
    return f"{entry.split}_pbr" if suffix == ".jpg" else entry.split


def _members(entry: ExportEntry) -> dict[str, bytes]:
    stored = entry.frame.stored
    suffix, colour = entry.colour_file
    gt = json.loads(stored.members["gt.json"])
    info = [msgspec.to_builtins(_whole_info(instance)) for instance in entry.instances]
    members = {f"rgb{suffix}": colour, "camera.json": stored.members["camera.json"]}
    if entry.frame.noise is None and "depth.png" in stored.members:
        members["depth.png"] = stored.members["depth.png"]
    elif stored.depth_member:
        if stored.depth_scale != stored.stated_depth_scale:  # The original held floating-point numbers.
            members["camera.json"] = to_json(json.loads(members["camera.json"]) | {"depth_scale": stored.depth_scale})
        depth = entry.depth_in(stored.depth_scale)
        members["depth.png"] = encode_png(depth)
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
        put(folder / "xyz" / f"{entry.image_id:06d}_{index:06d}.png", xyz)


def _targets(entry: ExportEntry) -> list[bytes]:
    counts = Counter(instance.obj_id for instance in entry.instances if instance.visib_fract >= MIN_TARGET_VISIBILITY)
    image = {"scene_id": entry.scene_id, "im_id": entry.image_id}
    return [to_json(image | {"obj_id": obj_id, "inst_count": count}) for obj_id, count in sorted(counts.items())]


def _nominal_camera(entry: ExportEntry) -> Table:
    camera = pinhole_parameters(entry.frame.camera) | entry.size
    if entry.frame.stored.depth_member:
        camera["depth_scale"] = entry.frame.stored.depth_scale
    return camera


def _coco_image(entry: ExportEntry) -> Table:
    suffix, _ = entry.colour_file
    unknown = {"date_captured": "", "license": 1, "coco_url": "", "flickr_url": ""}
    return {"id": entry.image_id, "file_name": f"rgb/{entry.image_id:06d}{suffix}", **entry.size, **unknown}


def _coco_annotations(entry: ExportEntry) -> Iterator[Table]:
    for instance in entry.seen:
        row = coco_annotation(instance.obj_id, instance.instance_id, entry.image_id, instance.visible, instance.amodal)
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
