"""Writes a changed copy of a dataset in its own layout, with fresh checksums. `inject` and `repair` share it."""

import io
import shutil
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from posegen.errors import InputError
from posegen.formats import images
from posegen.formats.dataset import Dataset, Part
from posegen.formats.extent import measure
from posegen.formats.frame import Frame
from posegen.formats.manifest import ShardEntry, write_key_index, write_manifest
from posegen.formats.models import MODELS_INFO, model_id, read_models_info
from posegen.formats.ply import model_name, read_ply, write_ply
from posegen.formats.records import to_json
from posegen.formats.scenewise import SceneWriter
from posegen.formats.shards import Shard, Sums, assemble, write_frame, write_header
from posegen.formats.symmetries import Symmetries
from posegen.geometry import MM, Array
from posegen.progress import bar
from posegen.workers import Workers

Edit = Callable[[Dataset], Iterator[Frame]]  # the new frames of a dataset's first part
_BESIDE_SPLITS = ("camera*.json", "dataset_info.*", "test_targets*.json")


@dataclass(frozen=True)
class _Models:
    """How the copy's model files differ from the original's."""

    maps: Mapping[int, Array]
    moved: dict[str, bytes]  # the changed files of its models folder

    def embedded(self, name: str, old: bytes) -> bytes:
        """The file that a shard of the copy carries in place of its old one."""
        obj_id = model_id(name)
        if name in self.moved or not old or obj_id is None or obj_id not in self.maps:
            return self.moved.get(name, old)
        return write_ply(read_ply(old).transformed(self.maps[obj_id]), "")


@dataclass(frozen=True)
class _Task:
    around: Dataset
    edit: Edit
    path: Path
    models: _Models


def rewrite(
    dataset: Dataset,
    out: Path,
    edits: Iterable[Edit],
    model_maps: Mapping[int, Array],
    pool: Workers,
    progress: bool,
) -> None:
    """With one edit for each part. The copy has a models folder even where the original's lies elsewhere."""
    models, paths = _write_models(dataset, out, model_maps), [_place(part, dataset, out) for part in dataset.parts]
    tasks = (_Task(dataset.around(part), edit, paths[part], models) for part, edit in enumerate(edits))
    entries, keys, about = defaultdict(list), defaultdict[Path, list[tuple[str, int]]](list), {}
    for number, shard in enumerate(bar(pool.map(_write_part, tasks), "writing", len(paths), "part", progress)):
        if shard is not None:
            folder, digits = paths[number].parent, paths[number].stem.rpartition("-")[2]
            entry, names, about[folder] = shard
            entries[folder].append(entry)
            keys[folder] += [(key, int(digits) if digits.isdecimal() else number) for key in names]
    for folder, shards in entries.items():
        write_key_index(folder, keys[folder])
        if about[folder]:
            write_manifest(folder, about[folder], shards, complete=True)
    for root in dict.fromkeys(part.path.resolve().parent.parent for part in dataset.parts if part.sensor is not None):
        for file in (file for pattern in _BESIDE_SPLITS for file in root.glob(pattern)):
            shutil.copyfile(file, out / file.name)


def _place(part: Part, dataset: Dataset, out: Path) -> Path:
    if part.sensor is not None:
        return out.joinpath(*part.path.resolve().parts[-2:])
    return out / (part.path.relative_to(dataset.paths[0]) if dataset.paths[0].is_dir() else part.path.name)


def _write_part(task: _Task) -> tuple[ShardEntry, list[str], dict[str, Any]] | None:
    """A shard's entry, keys and description."""
    reader, frames = task.around.reader(0), task.edit(task.around)
    if isinstance(reader, Shard):
        return _write_shard(reader, task.path, frames, task.models), reader.keys, reader.about
    writer = SceneWriter(task.path, reader.sensor)
    for image_id, frame in zip(reader.image_ids, frames, strict=True):
        writer.add(image_id, frame.encode())
    writer.close()
    return None


def _write_shard(reader: Shard, path: Path, frames: Iterator[Frame], models: _Models) -> ShardEntry:
    path.parent.mkdir(parents=True, exist_ok=True)
    sums, header = Sums({}), None
    if reader.embedded:
        names = [MODELS_INFO, *sorted(name for name in reader.embedded if model_id(name) is not None)]
        files = ((name, models.embedded(name, reader.embedded.get(name, b"{}"))) for name in names)
        header = write_header(path.with_suffix(".header"), reader.about, files)

    def body() -> Iterator[bytes]:
        for frame in frames:
            sums.crc32 |= write_frame(buffer := io.BytesIO(), frame.key, frame.encode())
            yield buffer.getvalue()

    entry = ShardEntry(path.name, assemble(path, header, body(), sums), len(reader.keys))
    if header:
        header.unlink()
    return entry


def _write_models(dataset: Dataset, out: Path, maps: Mapping[int, Array]) -> _Models:
    folders = {part.models_folder.resolve() for part in dataset.parts if part.models_folder}
    if len(folders) > 1:
        raise InputError(f"{dataset.paths[0]} holds several datasets, each with its own models. Give one at a time.")
    moved: dict[str, bytes] = {}
    for folder in folders:
        target = out / ("models_eval" if folder.name.endswith("_eval") else "models")
        moved = _copy_models(folder, target, maps)
        if (resampled := folder.with_name(f"{folder.name}_eval")).is_dir():
            _copy_models(resampled, out / "models_eval", maps)
    return _Models(maps, moved)


def _copy_models(folder: Path, target: Path, maps: Mapping[int, Array]) -> dict[str, bytes]:
    """Returns the files that were changed."""
    target.mkdir()
    for file in (file for file in folder.iterdir() if file.is_file()):
        shutil.copyfile(file, target / file.name)
    info, moved = read_models_info(folder), {}
    for obj_id, T in maps.items():
        if (path := folder / model_name(obj_id)).is_file():
            from posegen.formats.meshfiles import read_mesh

            mesh = read_mesh(path, confined=True).mesh
            mesh = replace(mesh, vertices=mesh.vertices * MM).transformed(T)
            moved[path.name] = write_ply(mesh, model_name(obj_id, ".png"))
            (target / path.name).write_bytes(moved[path.name])
            if mesh.texture is not None:
                (target / model_name(obj_id, ".png")).write_bytes(images.encode_png(mesh.texture))
            # Symmetries move with the mesh only if they described it: a mesh swapped for another leaves them right.
            old, was = info.get(obj_id, {}), measure(mesh.transformed(np.linalg.inv(T)))
            if obj_id in info and all(
                abs(old.get(key, value) - value) < 0.01 * was["diameter"] for key, value in was.items()
            ):
                info[obj_id] = old | measure(mesh) | Symmetries.from_bop(old).transformed(T).as_bop()
    if moved and info:
        moved[MODELS_INFO] = to_json(info, 1)
        (target / MODELS_INFO).write_bytes(moved[MODELS_INFO])
    return moved
