"""BOP's scenewise layout, with masks, gt_info, COCO files and targets."""

import itertools
import json
import shutil
from collections import Counter
from collections.abc import Iterator
from typing import Any

import msgspec
import numpy as np

from posegen.data.annotations import MIN_TARGET_VISIBILITY, coco_annotation, encode_xyz
from posegen.data.members import mask_file
from posegen.data.scenes import SceneWriter
from posegen.exports.common import ExportFrame, Format, Plan, link, put, write_json_list, write_models
from posegen.formats.images import encode_mask, encode_png
from posegen.formats.jsonfiles import to_json


def write(plan: Plan, items: Iterator[ExportFrame]) -> tuple[dict[str, Any], list[bytes]]:
    """Returns the nominal camera, and the targets of the last split."""
    targets = []
    for (split, scene), group in itertools.groupby(items, lambda item: (item.split, item.ids[0])):
        # The toolkit looks for JPEG files in splits of the type "pbr" only.
        first = next(group)
        folder = plan.out / f"{split}{'_pbr' * (first.colour_file[0] == '.jpg')}" / f"{scene:06d}"
        writer, pictures, annotations = SceneWriter(folder), [], []
        for item in itertools.chain([first], group):
            image, (height, width) = item.ids[1], item.frame.stored.shape
            writer.add(image, _members(item))
            size = {"width": width, "height": height}
            unknown = {"date_captured": "", "license": 1, "coco_url": "", "flickr_url": ""}
            pictures.append({"id": image, "file_name": f"rgb/{image:06d}{item.colour_file[0]}", **size, **unknown})
            for instance in item.seen:
                ignore = instance.visib_fract < MIN_TARGET_VISIBILITY
                row = coco_annotation(instance.obj_id, instance.instance_id, image, instance.visible, instance.amodal)
                annotations.append(row | size | {"ignore": ignore})
            for index, instance in enumerate(item.instances) if plan.xyz else ():
                xyz = encode_xyz(*instance.surface_points(False), instance.model.mesh.bounds, (height, width))
                put(folder / "xyz" / f"{image:06d}_{index:06d}.png", xyz)
            counts = Counter(i.obj_id for i in item.instances if i.visib_fract >= MIN_TARGET_VISIBILITY)
            rows = (
                {"scene_id": scene, "im_id": image, "obj_id": i, "inst_count": n} for i, n in sorted(counts.items())
            )
            targets += [to_json(row) for row in rows if split == plan.splits[-1]]
        writer.close()
        coco = {
            "info": {
                "description": f"posegen_{split}",
                "url": "",
                "version": "1",
                "year": 0,
                "contributor": "",
                "date_created": "",
            },
            "licenses": [],
            "categories": [{"id": i, "name": str(i), "supercategory": "posegen"} for i in plan.names],
            "images": pictures,
            "annotations": [{"id": number, **row} for number, row in enumerate(annotations, start=1)],
        }
        put(folder / "scene_gt_coco.json", to_json(coco))
    (fx, _, cx), (_, fy, cy), _ = item.frame.K.tolist()
    scale = {"depth_scale": item.frame.stored.depth_scale} if item.frame.stored.depth_member else {}
    return {"fx": fx, "fy": fy, "cx": cx, "cy": cy, **size, **scale}, targets


def finish(plan: Plan, results: Iterator[tuple[dict[str, Any], list[bytes]]]) -> None:
    camera, targets = next(results)
    put(plan.out / "camera.json", to_json(camera, 1))
    with (plan.out / "test_targets_bop19.json").open("wb") as out:
        write_json_list(out, itertools.chain(targets, (row for _, rows in results for row in rows)))
    write_models(plan, plan.out / "models")
    shutil.copytree(plan.out / "models", plan.out / "models_eval", copy_function=link)


def _members(item: ExportFrame) -> dict[str, bytes]:
    frame, (suffix, colour) = item.frame.stored, item.colour_file
    gt, info = json.loads(frame.members["gt.json"]), [msgspec.to_builtins(instance.info) for instance in item.instances]
    members = {f"rgb{suffix}": colour, "camera.json": frame.members["camera.json"]}
    if item.frame.noise is None and "depth.png" in frame.members:
        members["depth.png"] = frame.members["depth.png"]
    elif frame.depth_member:
        if frame.depth_scale != frame.stated_depth_scale:  # The original held floating-point numbers.
            members["camera.json"] = to_json(json.loads(members["camera.json"]) | {"depth_scale": frame.depth_scale})
        members["depth.png"] = encode_png(depth := item.depth_in(frame.depth_scale))
        for record, instance in zip(info, item.instances, strict=True):
            record["px_count_valid"] = int(np.count_nonzero(depth[instance.amodal.slices][instance.amodal.crop]))
    for index, instance in enumerate(item.instances):
        for kind, mask in (("mask", instance.mask), ("mask_visib", instance.mask_visib)):
            members[mask_file(kind, index)] = encode_mask(mask)
    members["gt.json"] = to_json([gt[i.index] | {"instance_id": i.instance_id} for i in item.instances])
    return members | {"gt_info.json": to_json(info)}


FORMAT = Format(write, finish)
