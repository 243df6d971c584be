"""One HDF5 file for each split, with a chunk for each image. Workers compress; the parent only copies chunks."""

import itertools
from collections.abc import Iterator
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from isal import isal_zlib

from posegen.data.encoding import intrinsics_record
from posegen.errors import InputError
from posegen.exports.common import ExportEntry, Format, Plan, write_models
from posegen.formats.jsonfiles import to_json
from posegen.geometry.arrays import MM, Array

# The type and shape of a row of each column. They are stated, since a split may have no instance to tell them by.
_COLUMNS: dict[str, tuple[Any, tuple[int, ...]]] = {
    "key": (h5py.string_dtype(), ()),
    "K": (np.float64, (3, 3)),
    "cam_model": (h5py.string_dtype(), ()),
    "sensor": (h5py.string_dtype(), ()),
    "T_cam_world": (np.float64, (4, 4)),
    "depth_scale": (np.float64, ()),
    "instance_count": (np.int64, ()),
    "instances/obj_id": (np.int64, ()),
    "instances/instance_id": (np.int64, ()),
    "instances/T_cam_obj": (np.float64, (4, 4)),
    "instances/visib_fract": (np.float64, ()),
    "instances/bbox": (np.int64, (4,)),
    "instances/bbox_visib": (np.int64, (4,)),
    "instances/mask_rle": (h5py.vlen_dtype(np.uint32), ()),
}


def write(plan: Plan, entries: Iterator[ExportEntry]) -> list[tuple[str, Path]]:
    """Write a temporary file for each split. Return each split with its file."""
    paths = {}
    files = {}
    rows: dict[str, dict[str, list[Any]]] = {}  # by split and column
    with ExitStack() as stack:
        for entry in entries:
            if entry.split not in files:
                paths[entry.split] = plan.out / f".{entry.number}.h5"
                files[entry.split] = stack.enter_context(h5py.File(paths[entry.split], "w"))
            for name, image in _images(entry).items():
                # HDF5's shuffle filter, which groups the bytes by significance, and then its deflate filter.
                shuffled = np.ascontiguousarray(image.reshape(-1, 1).view(np.uint8).T)
                _append_chunk(files[entry.split], name, image.shape, image.dtype, isal_zlib.compress(shuffled, 1))
            for name, values in _columns(entry).items():
                rows.setdefault(entry.split, {}).setdefault(name, []).extend(values)
        for split, columns in rows.items():
            for name, values in columns.items():
                _append_rows(files[split], name, values)
    return list(paths.items())


def finish(plan: Plan, results: Iterator[list[tuple[str, Path]]]) -> None:
    """Join the workers' files into one for each split, and write the models."""
    with ExitStack() as stack:
        files = {split: stack.enter_context(h5py.File(plan.out / f"{split}.h5", "w")) for split in plan.splits}
        for split, path in itertools.chain.from_iterable(results):
            with h5py.File(path) as piece:
                piece.visititems(partial(_copy, files[split]))
            path.unlink()
        for file in files.values():
            file["instance_start"] = np.concatenate([[0], np.cumsum(file["instance_count"])])
            del file["instance_count"]
            file["objects/obj_id"] = list(plan.names)
            file["objects/name"] = list(plan.names.values())
    write_models(plan, plan.out / "models")


def _images(entry: ExportEntry) -> dict[str, Array]:
    frame = entry.frame
    images = {"rgb": frame.rgb, "instance_map": frame.instance_map(entry.instances)}
    if frame.stored.depth_member:
        images["depth"] = entry.depth_in(frame.stored.depth_scale)
    return images


def _columns(entry: ExportEntry) -> dict[str, list[Any]]:
    frame = entry.frame
    instances = entry.instances
    cam_model = intrinsics_record(frame.camera).get("cam_model")
    return {
        "key": [frame.key],
        "K": [np.full((3, 3), np.nan) if cam_model else frame.K],
        "cam_model": [to_json(cam_model).decode() if cam_model else ""],
        "sensor": [frame.sensor],
        "T_cam_world": [np.full((4, 4), np.nan) if frame.T_cam_world is None else frame.T_cam_world],
        "depth_scale": [frame.stored.depth_scale * MM if frame.stored.depth_member else np.nan],
        "instance_count": [len(instances)],
        "instances/obj_id": [instance.obj_id for instance in instances],
        "instances/instance_id": [instance.instance_id for instance in instances],
        "instances/T_cam_obj": [instance.T_cam_obj for instance in instances],
        "instances/visib_fract": [instance.visib_fract for instance in instances],
        "instances/bbox": [instance.amodal.box for instance in instances],
        "instances/bbox_visib": [instance.visible.box for instance in instances],
        "instances/mask_rle": [np.array(instance.amodal.as_rle()["counts"], np.uint32) for instance in instances],
    }


def _copy(out: Any, name: str, data: Any) -> None:
    if not isinstance(data, h5py.Dataset):
        return
    if not data.compression:
        _append_rows(out, name, list(data[:]))
        return
    for index in range(len(data)):
        _, chunk = data.id.read_direct_chunk(_chunk_offset(data, index))
        _append_chunk(out, name, data.shape[1:], data.dtype, chunk)


def _chunk_offset(data: Any, index: int) -> tuple[int, ...]:
    return (index, *[0] * (data.ndim - 1))


def _append_chunk(file: Any, name: str, shape: tuple[int, ...], dtype: Any, chunk: bytes) -> None:
    if name not in file:
        file.create_dataset(
            name, (0, *shape), dtype, maxshape=(None, *shape), chunks=(1, *shape), compression="gzip", shuffle=True
        )
    data = file[name]
    if data.shape[1:] != shape:
        raise InputError("HDF5 needs images of one size, and this dataset has several. Choose a camera with --sensor.")
    data.resize(len(data) + 1, 0)
    data.id.write_direct_chunk(_chunk_offset(data, len(data) - 1), chunk)


def _append_rows(file: Any, name: str, rows: list[Any]) -> None:
    dtype, shape = _COLUMNS[name]
    if name not in file:
        file.create_dataset(name, (0, *shape), dtype, maxshape=(None, *shape), chunks=(256, *shape))
    if not rows:
        return
    values = np.array(rows, dtype) if shape else np.fromiter(rows, dtype, len(rows))
    start = len(file[name])
    file[name].resize(start + len(rows), 0)
    file[name].write_direct(values, dest_sel=np.s_[start:])


FORMAT = Format(write, finish)
