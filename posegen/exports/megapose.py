"""MegaPose's WebDataset layout. Depth is in millimetres, the one unit that both of its readers agree on."""

from collections.abc import Iterator
from contextlib import ExitStack
from typing import Any, BinaryIO

import numpy as np

from posegen.data.shards import END_MARKER, write_frame
from posegen.errors import InputError
from posegen.exports.common import ExportEntry, Format, Plan, put, write_models
from posegen.formats.images import encode_png
from posegen.formats.jsonfiles import to_json
from posegen.geometry.arrays import Pose
from posegen.geometry.transforms import invert, quaternion_xyzw

Row = tuple[str, dict[str, Any]]  # a split, and a line of its index


def check_installed() -> None:
    """Refuse if PyArrow, which writes the index, is missing."""
    try:
        import pyarrow  # noqa: F401
    except ImportError:
        raise InputError(
            "the megapose format needs PyArrow. In posegen's folder, run `pip install '.[megapose]'`."
        ) from None


def write(plan: Plan, entries: Iterator[ExportEntry]) -> list[Row]:
    """Write a shard for each split, and return the rows of the indexes."""
    rows: list[Row] = []
    shards: dict[str, tuple[str, BinaryIO]] = {}
    with ExitStack() as stack:
        for entry in entries:
            if entry.split not in shards:
                name = f"shard-{entry.number:08d}.tar"
                (plan.out / entry.split).mkdir(exist_ok=True)
                file = stack.enter_context((plan.out / entry.split / name).open("wb"))
                shards[entry.split] = (name, file)
            name, shard = shards[entry.split]
            ids = {"scene_id": entry.scene_id, "view_id": entry.image_id}
            write_frame(shard, entry.frame.key, _members(entry) | {"infos.json": to_json(ids)})
            rows.append((entry.split, ids | {"key": entry.frame.key, "shard_fname": name}))
        for _, shard in shards.values():
            shard.write(END_MARKER)
    return rows


def finish(plan: Plan, results: Iterator[list[Row]]) -> None:
    """Write each split's index and depth scale, and the models."""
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


def _members(entry: ExportEntry) -> dict[str, bytes]:
    frame = entry.frame
    T_world_cam = np.eye(4) if frame.T_cam_world is None else invert(frame.T_cam_world)
    objects = [
        {
            "label": f"obj_{instance.obj_id:06d}",
            "TWO": _pose(T_world_cam @ instance.T_cam_obj),
            "unique_id": instance.instance_id,
            "visib_fract": instance.visib_fract,
            "bbox_modal": _corners(instance.info.bbox_visib),
            "bbox_amodal": _corners(instance.info.bbox_obj),
        }
        for instance in entry.instances
    ]
    camera = {"K": frame.K.tolist(), "resolution": frame.stored.shape, "TWC": _pose(T_world_cam)}
    return {
        "rgb.png": entry.colour_png(),
        "depth.png": encode_png(entry.depth_in(1.0)),
        "segmentation.png": encode_png(frame.instance_map(entry.instances)),
        "camera_data.json": to_json(camera),
        "object_datas.json": to_json(objects),
    }


def _pose(T: Pose) -> list[list[float]]:
    return [quaternion_xyzw(T[:3, :3]).tolist(), T[:3, 3].tolist()]


def _corners(bop_box: list[float] | None) -> list[int]:
    x, y, width, height = map(int, bop_box or [-1] * 4)
    return [x, y, x + width, y + height] if width >= 0 else [-1] * 4


FORMAT = Format(write, finish, check_installed=check_installed, pinhole_only=True)
