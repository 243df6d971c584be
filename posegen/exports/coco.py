"""COCO's instance annotations: visible masks and their boxes."""

import tempfile
from collections.abc import Iterator
from contextlib import ExitStack

from posegen.data.annotations import coco_annotation
from posegen.exports.common import ExportFrame, Plan, detection_format, put, write_json_list
from posegen.formats.jsonfiles import to_json

Row = tuple[str, str, bytes]  # a split, the list it belongs in, and its JSON


def write(plan: Plan, items: Iterator[ExportFrame]) -> list[Row]:
    rows = []
    for item in items:
        (suffix, data), (height, width) = item.colour_file, item.frame.stored.shape
        name, image_id = f"{item.frame.key}{suffix}", item.number + 1
        put(plan.out / "images" / item.split / name, data)
        rows.append(
            (item.split, "images", to_json({"id": image_id, "file_name": name, "width": width, "height": height}))
        )
        for instance in item.seen:
            row = coco_annotation(instance.obj_id, instance.instance_id, image_id, instance.visible, instance.visible)
            rows.append((item.split, "annotations", to_json(row)))
    return rows


def finish(plan: Plan, results: Iterator[list[Row]]) -> None:
    with ExitStack() as stack:
        kinds = ((split, kind) for split in plan.splits for kind in ("images", "annotations"))
        spools = {kind: stack.enter_context(tempfile.TemporaryFile(dir=plan.out)) for kind in kinds}
        for split, kind, row in (row for rows in results for row in rows):
            spools[split, kind].write(row + b"\n")
        categories = [{"id": obj_id, "name": name, "supercategory": "object"} for obj_id, name in plan.names.items()]
        (plan.out / "annotations").mkdir()
        for split in plan.splits:
            pictures, annotations = spools[split, "images"], spools[split, "annotations"]
            pictures.seek(0)
            annotations.seek(0)
            with (plan.out / "annotations" / f"instances_{split}.json").open("wb") as out:
                out.write(b'{"info":{},"licenses":[],"categories":%s,"images":' % to_json(categories))
                write_json_list(out, (row.rstrip() for row in pictures))
                out.write(b',"annotations":')
                write_json_list(out, (b'{"id":%d,%s' % (n, row[1:-1]) for n, row in enumerate(annotations, start=1)))
                out.write(b"}\n")


FORMAT = detection_format(write, finish)
