"""MegaPose's WebDataset layout. Depth is in millimetres, the one unit that both of its readers agree on."""

from collections.abc import Iterator
from contextlib import ExitStack
from typing import Any, BinaryIO

import numpy as np

from posegen.data.shards import END_MARKER, write_frame
from posegen.exports.common import ExportFrame, Format, Plan, put, write_models
from posegen.formats.images import encode_png
from posegen.formats.jsonfiles import to_json
from posegen.geometry.arrays import Array
from posegen.geometry.transforms import invert, quaternion_xyzw

Row = tuple[str, dict[str, Any]]  # a split, and a line of its index


def write(plan: Plan, items: Iterator[ExportFrame]) -> list[Row]:
    rows: list[Row] = []
    shards: dict[str, tuple[str, BinaryIO]] = {}
    with ExitStack() as stack:
        for item in items:
            if item.split not in shards:
                name = f"shard-{item.number:08d}.tar"
                (plan.out / item.split).mkdir(exist_ok=True)
                shards[item.split] = name, stack.enter_context((plan.out / item.split / name).open("wb"))
            name, shard = shards[item.split]
            ids = {"scene_id": item.ids[0], "view_id": item.ids[1]}
            write_frame(shard, item.frame.key, _members(item) | {"infos.json": to_json(ids)})
            rows.append((item.split, ids | {"key": item.frame.key, "shard_fname": name}))
        for _, shard in shards.values():
            shard.write(END_MARKER)
    return rows


def finish(plan: Plan, results: Iterator[list[Row]]) -> None:
    import pyarrow

    schema = pyarrow.schema({"scene_id": "int64", "view_id": "int64", "key": "string", "shard_fname": "string"})
    with ExitStack() as stack:
        indexes = {}
        for split in plan.splits:
            put(plan.out / split / "infos.json", to_json({"depth_scale": 1000}))
            indexes[split] = stack.enter_context(pyarrow.ipc.new_file(plan.out / split / "frame_index.feather", schema))
        for rows in results:
            for split, index in indexes.items():
                index.write(pyarrow.Table.from_pylist([row for owner, row in rows if owner == split], schema))
    write_models(plan, plan.out / "models")


def _members(item: ExportFrame) -> dict[str, bytes]:
    sample = item.frame
    T_world_cam = np.eye(4) if sample.T_cam_world is None else invert(sample.T_cam_world)
    objects = [
        {
            "label": f"obj_{instance.obj_id:06d}",
            "TWO": _pose(T_world_cam @ instance.T_cam_obj),
            "unique_id": instance.instance_id,
            "visib_fract": instance.visib_fract,
            "bbox_modal": _corners(instance.info.bbox_visib),
            "bbox_amodal": _corners(instance.info.bbox_obj),
        }
        for instance in item.instances
    ]
    return {
        "rgb.png": item.colour_png(),
        "depth.png": encode_png(item.depth_in(1.0)),
        "segmentation.png": encode_png(sample.instance_map(item.instances)),
        "camera_data.json": to_json(
            {"K": sample.K.tolist(), "resolution": sample.stored.shape, "TWC": _pose(T_world_cam)}
        ),
        "object_datas.json": to_json(objects),
    }


def _pose(T: Array) -> list[list[float]]:
    return [quaternion_xyzw(T[:3, :3]).tolist(), T[:3, 3].tolist()]


def _corners(bop_box: list[float] | None) -> list[int]:
    x, y, width, height = map(int, bop_box or [-1] * 4)
    return [x, y, x + width, y + height] if width >= 0 else [-1] * 4


FORMAT = Format(write, finish)
