"""Writes a changed copy of a dataset in its own layout, with every file and with fresh checksums."""

import io
import json
import shutil
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from posegen.data.dataset import Dataset
from posegen.data.encoding import encode_frame
from posegen.data.manifest import ShardEntry, read_manifest, write_key_index, write_manifest
from posegen.data.models import MODELS_INFO, holds_models, model_id
from posegen.data.readers.base import Part, Reader
from posegen.data.readers.scenewise import SceneFolder, nominal_camera_file
from posegen.data.readers.webdataset import Shard
from posegen.data.roles import role_of
from posegen.data.scenes import RECORDS, image_file, write_table
from posegen.data.shards import HEADER, SUMS, Sums, assemble, write_frame, write_header, write_member
from posegen.data.stored import StoredFrame, image_of
from posegen.errors import CorruptData, InputError
from posegen.formats.jsonfiles import to_json
from posegen.runtime.progress import bar
from posegen.runtime.workers import Workers
from posegen.validation.diagnosing.hypothesis import MovedModels
from posegen.validation.rewriting.changes import Changes
from posegen.validation.rewriting.derived import SceneDerivatives, Targets, mended_camera, mended_targets
from posegen.validation.rewriting.model_copies import ModelEdit, copy_models

Edit = Callable[
    [Dataset, list[str]], Iterator[StoredFrame]
]  # yields the new frames of a dataset's first part; adds notes
_BESIDE_SPLITS = ("camera*.json", "dataset_info.*", "*_targets*.json")


@dataclass(frozen=True)
class _WriteTask:
    """One part to write."""

    around: Dataset
    edit: Edit
    path: Path
    model_edit: ModelEdit
    model_files: dict[str, bytes]  # those that have changed
    derived_too: bool


@dataclass
class _Written:
    """What the files beside the parts need to know of one."""

    changes: Changes
    entry: ShardEntry | None = None
    keys: list[str] = field(default_factory=list)
    about: dict[str, Any] = field(default_factory=dict)
    targets: Targets = field(default_factory=dict)
    camera: dict[str, Any] = field(default_factory=dict)


def rewrite(
    dataset: Dataset,
    out: Path,
    edits: Iterable[Edit],
    model_edit: ModelEdit,
    pool: Workers,
    progress: bool,
    derived_too: bool = False,
) -> list[str]:
    """Write the copy, with one edit for each part, and return what differs in it.

    It has a models folder even where the original's lies elsewhere. With `derived_too`, the files that follow from the
    changed data are mended.
    """
    source, changes = dataset.paths[0], Changes()
    home = _home(dataset, out)
    model_files = _write_models(dataset, home, out, model_edit, changes)
    paths = [_place(part, source, home) for part in dataset.parts]
    tasks = (
        _WriteTask(dataset.around(part), edit, paths[part], model_edit, model_files, derived_too)
        for part, edit in enumerate(edits)
    )
    written = list(bar(pool.map(_write_part, tasks), "writing", len(paths), "part", progress))
    for each in written:
        changes.extend(each.changes)
    _write_indexes(dataset, paths, written)
    _write_beside_splits(dataset, paths, written, changes)
    if source.is_dir():
        _copy_the_rest(source, home)
    return changes.lines()


def _home(dataset: Dataset, out: Path) -> Path:
    """Where the given folder's content goes. A BOP scene or split keeps its place in a root."""
    source = dataset.paths[0]
    depths = [len(part.path.relative_to(source).parts) for part in dataset.parts if part.layout.is_folder]
    above = 2 - min(max(depths, default=2), 2)
    return out.joinpath(*source.resolve().parts[-above:]) if above else out


def _place(part: Part, source: Path, home: Path) -> Path:
    return home / (part.path.relative_to(source) if source.is_dir() else part.path.name)


def _write_models(dataset: Dataset, home: Path, out: Path, edit: ModelEdit, changes: Changes) -> dict[str, bytes]:
    """Returns the changed files of the folder that the labels are checked with."""
    source = dataset.paths[0].resolve()
    folders = {part.models_folder.resolve() for part in dataset.parts if part.models_folder}
    if len(folders) > 1:
        raise InputError(f"{dataset.paths[0]} holds several datasets, each with its own models. Give one at a time.")
    if not folders:
        return {}
    folder = folders.pop()
    if folder.parent == source and folder.name.startswith("models"):
        target = home / folder.name
    else:
        target = out / ("models_eval" if folder.name.endswith("_eval") else "models")
    changed = copy_models(folder, target, edit)
    changes.files.update(f"{target.name}/{name}" for name in changed)
    if folder.name.startswith("models"):  # Textures may lie in folders below.
        _copy_the_rest(folder, target)
    for other in sorted(folder.parent.glob("models*")) if folder.name.startswith("models") else ():
        if other != folder and holds_models(other) and not target.with_name(other.name).exists():
            names = copy_models(other, target.with_name(other.name), edit, main=folder)
            changes.files.update(f"{other.name}/{name}" for name in names)
    return changed


def _write_part(task: _WriteTask) -> _Written:
    reader = task.around.reader(0)
    return _WRITERS[type(reader)](reader, task)


def _write_scene(reader: SceneFolder, task: _WriteTask) -> _Written:
    """Files keep their names, and tables all their entries."""
    task.path.mkdir(parents=True, exist_ok=True)
    written = _Written(Changes())
    maps = task.model_edit.maps
    derivatives = SceneDerivatives(reader, task.path, MovedModels(maps).of(task.around.models(0)), set(maps))
    new_records: dict[str, dict[int, Any]] = defaultdict(dict)
    for frame in task.edit(task.around, written.changes.notes):
        image_id = image_of(frame.key)[1]
        old = reader.image(image_id)
        changed = written.changes.add(old, frame)
        if task.derived_too:
            derivatives.add(old, frame, changed)
        for name, data in _encode_changes(frame, changed).items():
            if (kind := name.removesuffix(".json")) in RECORDS:
                if data != old.members.get(name):
                    new_records[kind][image_id] = json.loads(data)
                continue
            stored = reader.files.get(image_id, {}).get(name)
            path = task.path / (
                stored.relative_to(reader.path) if stored else image_file(name, image_id, reader.sensor)
            )
            path.parent.mkdir(exist_ok=True)
            path.write_bytes(data)
    for kind, records in new_records.items():
        rows = {image_id: to_json(row) for image_id, row in (reader.records[kind] | records).items()}
        write_table(task.path / f"scene_{kind}{reader.sensor}.json", rows)
    written.targets, written.camera = derivatives.finish()
    written.changes.files += derivatives.files
    return written


def _encode_changes(frame: StoredFrame, changed: set[str]) -> dict[str, bytes]:
    """A field that was given the value it had keeps its bytes."""
    kept = {name: value for name, value in frame.changes.items() if name in changed | {"meta", "float_depth"}}
    return encode_frame(StoredFrame.from_members(frame.key, frame.members, **kept))


def _write_shard(reader: Shard, task: _WriteTask) -> _Written:
    task.path.parent.mkdir(parents=True, exist_ok=True)
    changes, header = Changes(), None
    old_sums = Sums({})
    with suppress(CorruptData):
        old_sums = reader.sums or old_sums
    sums = Sums({}, dict(old_sums.residuals), old_sums.redrawn)
    if reader.embedded:
        names = [MODELS_INFO, *sorted(name for name in reader.embedded if model_id(name) is not None)]
        files = ((n, task.model_edit.embedded(n, reader.embedded.get(n, b"{}"), task.model_files)) for n in names)
        header = write_header(task.path.with_suffix(".header"), reader.about, files)

    def body() -> Iterator[bytes]:
        for name in sorted(reader.extras.keys() - {HEADER, SUMS}):
            write_member(buffer := io.BytesIO(), name, reader.extras[name])
            yield buffer.getvalue()
        for index, frame in enumerate(task.edit(task.around, changes.notes)):
            changed = changes.add(reader.frame(index), frame)
            sums.crc32 |= write_frame(buffer := io.BytesIO(), frame.key, _encode_changes(frame, changed))
            yield buffer.getvalue()
        if changes.frames or task.model_edit.maps:  # They were measured on the other data.
            sums.residuals.clear()

    sha256 = assemble(task.path, header, body(), sums)
    if header:
        header.unlink()
    entry = ShardEntry(task.path.name, sha256, len(reader.keys), sums.residuals, len(sums.redrawn))
    return _Written(changes, entry, reader.keys, reader.about)


_WRITERS: dict[type[Reader], Callable[[Any, _WriteTask], _Written]] = {Shard: _write_shard, SceneFolder: _write_scene}


def _write_indexes(dataset: Dataset, paths: list[Path], written: list[_Written]) -> None:
    by_folder: dict[Path, list[int]] = defaultdict(list)
    for number, each in enumerate(written):
        if each.entry:
            by_folder[paths[number].parent].append(number)
    for folder, numbers in by_folder.items():
        keys = []
        for number in numbers:
            digits = paths[number].stem.rpartition("-")[2]
            keys += [(key, int(digits) if digits.isdecimal() else number) for key in written[number].keys]
        write_key_index(folder, keys)
        if about := written[numbers[-1]].about:
            complete = True
            with suppress(CorruptData):
                complete = (old := read_manifest(dataset.parts[numbers[0]].path.parent)) is None or old.complete
            write_manifest(folder, about, [entry for number in numbers if (entry := written[number].entry)], complete)


def _write_beside_splits(dataset: Dataset, paths: list[Path], written: list[_Written], changes: Changes) -> None:
    """The camera and targets files of a BOP root, mended where their scenes were."""
    scenes = [
        (part, path, each) for part, path, each in zip(dataset.parts, paths, written, strict=True) if not each.entry
    ]
    # Targets belong to the test split, or else to the validation split, or to the only one.
    roles = [role_of(path.parent.name) for _, path, _ in scenes]
    tested = next((role for role in ("test", "val") if role in roles), None)
    targets: Targets = {}
    cameras: dict[Path | None, list[dict[str, Any]]] = defaultdict(list)
    for (part, _, each), role in zip(scenes, roles, strict=True):
        cameras[nominal_camera_file(part.path, part.sensor)].append(each.camera)
        if tested in (None, role):
            targets |= each.targets
    for root, out in {part.path.resolve().parent.parent: path.parent.parent for part, path, _ in scenes}.items():
        for file in (file for pattern in _BESIDE_SPLITS for file in root.glob(pattern) if file.is_file()):
            mended = None
            proposals = [values for values in cameras[file] if values]
            if 2 * len(proposals) > len(cameras[file]):
                mended = mended_camera(file, proposals[0])
            elif targets and "_targets" in file.name:
                mended = mended_targets(file, targets)
            (out / file.name).write_bytes(mended or file.read_bytes())
            changes.files.update([file.name] if mended else [])


def _copy_the_rest(source: Path, target: Path) -> None:
    """Add every file that the copy lacks. A link stays a link, and nothing is written through one."""
    target.mkdir(parents=True, exist_ok=True)
    for path in source.iterdir():
        copy = target / path.name
        if path.is_dir() and not copy.is_symlink() and (copy.is_dir() or not path.is_symlink()):
            _copy_the_rest(path, copy)
        elif copy.is_symlink() or copy.exists():
            continue
        elif path.is_symlink():
            copy.symlink_to(path.readlink() if path.resolve().parent == source.resolve() else path.resolve())
        elif path.is_file():
            shutil.copyfile(path, copy)
