"""COCO's instance annotations: visible masks and their boxes."""

import tempfile
from collections.abc import Iterator
from contextlib import ExitStack
from typing import IO

from posegen.data.annotations import coco_annotation
from posegen.exports.common import ExportEntry, Plan, detection_format, put, write_json_list
from posegen.formats.jsonfiles import to_json

Row = tuple[str, str, bytes]  # a split, the list it belongs in, and its JSON


def write(plan: Plan, entries: Iterator[ExportEntry]) -> list[Row]:
    """Write the images, and return the rows of the annotation files."""
    rows = []
    for entry in entries:
        suffix, data = entry.colour_file
        name = f"{entry.frame.key}{suffix}"
        image_id = entry.number + 1
        put(plan.out / "images" / entry.split / name, data)
        rows.append((entry.split, "images", to_json({"id": image_id, "file_name": name, **entry.size})))
        for instance in entry.seen:
            row = coco_annotation(instance.obj_id, instance.instance_id, image_id, instance.visible, instance.visible)
            rows.append((entry.split, "annotations", to_json(row)))
    return rows


def finish(plan: Plan, results: Iterator[list[Row]]) -> None:
    """Write each split's annotation file. The rows wait in temporary files, since they may not fit in memory."""
    with ExitStack() as stack:
        spools = {
            (split, kind): stack.enter_context(tempfile.TemporaryFile(dir=plan.out))
            for split in plan.splits
            for kind in ("images", "annotations")
        }
        for rows in results:
            for split, kind, row in rows:
                spools[split, kind].write(row + b"\n")
        (plan.out / "annotations").mkdir()
        for split in plan.splits:
            _write_instances(plan, split, spools[split, "images"], spools[split, "annotations"])


def _write_instances(plan: Plan, split: str, images: IO[bytes], annotations: IO[bytes]) -> None:
    categories = [{"id": obj_id, "name": name, "supercategory": "object"} for obj_id, name in plan.names.items()]
    images.seek(0)
    annotations.seek(0)
    # The id takes the place of each row's opening brace, and its line feed goes.
    numbered = (b'{"id":%d,%s' % (number, row[1:-1]) for number, row in enumerate(annotations, start=1))
    with (plan.out / "annotations" / f"instances_{split}.json").open("wb") as out:
        out.write(b'{"info":{},"licenses":[],"categories":%s,"images":' % to_json(categories))
        write_json_list(out, (row.rstrip() for row in images))
        out.write(b',"annotations":')
        write_json_list(out, numbered)
        out.write(b"}\n")


FORMAT = detection_format(write, finish)
