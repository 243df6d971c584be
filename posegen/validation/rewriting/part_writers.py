"""Writes the changed copy of one part, with one writer for each layout."""

import io
import json
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from posegen.data.dataset import Dataset
from posegen.data.encoding import encode_frame
from posegen.data.manifest import ShardEntry
from posegen.data.models import MODELS_INFO, model_id
from posegen.data.readers.base import Part, Reader
from posegen.data.readers.scenewise import SceneFolder
from posegen.data.readers.webdataset import Shard
from posegen.data.scenes import RECORDS, image_file, write_table
from posegen.data.shards import HEADER, SUMS, Sums, assemble, write_frame, write_header, write_member
from posegen.data.stored import StoredFrame, image_of
from posegen.errors import CorruptData
from posegen.formats.jsonfiles import to_json
from posegen.validation.diagnosing.hypothesis import MovedModels
from posegen.validation.rewriting.changes import Changes
from posegen.validation.rewriting.derived import SceneDerivatives, Targets
from posegen.validation.rewriting.model_copies import ModelEdit

# Given a dataset and a list to add notes to, an edit yields the new frames of the dataset's first part.
Edit = Callable[[Dataset, list[str]], Iterator[StoredFrame]]

_UNCOMPARED_FIELDS = {"meta", "float_depth", "shape"}  # `Changes` does not count these, so they are always written.


@dataclass(frozen=True)
class WriteTask:
    """One part to write."""

    dataset: Dataset  # whose first part it is, with the parts on both sides for their frames
    edit: Edit
    path: Path
    model_edit: ModelEdit
    model_files: dict[str, bytes]  # those that have changed
    derived_too: bool  # whether to mend the files that follow from the changed data


@dataclass
class WrittenPart:
    """What the files beside the parts need to know of one."""

    source: Part
    path: Path
    changes: Changes
    # Of a shard:
    entry: ShardEntry | None = None
    keys: list[str] = field(default_factory=list)
    about: dict[str, Any] = field(default_factory=dict)
    # Of a scene:
    targets: Targets = field(default_factory=dict)
    camera: dict[str, Any] = field(default_factory=dict)  # new values for the dataset's camera.json


def write_part(task: WriteTask) -> WrittenPart:
    """Write one part in the layout that it has."""
    reader = task.dataset.reader(0)
    return _WRITERS[type(reader)](reader, task)


def can_write(part: Part) -> bool:
    return part.layout in _WRITERS


def _write_scene(reader: SceneFolder, task: WriteTask) -> WrittenPart:
    """Files keep their names, and tables all their entries."""
    task.path.mkdir(parents=True, exist_ok=True)
    changes = Changes()
    maps = task.model_edit.maps
    derivatives = SceneDerivatives(reader, task.path, MovedModels(maps).of(task.dataset.models(0)), set(maps))
    new_records: dict[str, dict[int, Any]] = defaultdict(dict)
    for frame in task.edit(task.dataset, changes.notes):
        _, image_id = image_of(frame.key)
        old = reader.image(image_id)
        changed = changes.add(old, frame)
        if task.derived_too:
            derivatives.add(old, frame, changed)
        for name, data in _encode_changes(frame, changed).items():
            kind = name.removesuffix(".json")
            if kind not in RECORDS:
                path = task.path / _path_in_scene(reader, image_id, name)
                path.parent.mkdir(exist_ok=True)
                path.write_bytes(data)
            elif data != old.members.get(name):
                new_records[kind][image_id] = json.loads(data)
    for kind, records in new_records.items():
        rows = {image_id: to_json(row) for image_id, row in (reader.records[kind] | records).items()}
        write_table(task.path / f"scene_{kind}{reader.sensor}.json", rows)
    targets, camera = derivatives.finish()
    changes.files += derivatives.files
    return WrittenPart(task.dataset.parts[0], task.path, changes, targets=targets, camera=camera)


def _path_in_scene(reader: SceneFolder, image_id: int, member: str) -> Path:
    stored = reader.files.get(image_id, {}).get(member)
    if stored:
        return stored.relative_to(reader.path)
    return Path(image_file(member, image_id, reader.sensor))


def _write_shard(reader: Shard, task: WriteTask) -> WrittenPart:
    """Members that belong to no frame are kept, and the checksums are made anew."""
    task.path.parent.mkdir(parents=True, exist_ok=True)
    changes = Changes()
    old_sums = Sums({})
    with suppress(CorruptData):
        old_sums = reader.sums or old_sums
    sums = Sums({}, dict(old_sums.residuals), old_sums.redrawn)
    header = _write_header(reader, task) if reader.embedded else None

    def body() -> Iterator[bytes]:
        for name in sorted(reader.extras.keys() - {HEADER, SUMS}):
            buffer = io.BytesIO()
            write_member(buffer, name, reader.extras[name])
            yield buffer.getvalue()
        for index, frame in enumerate(task.edit(task.dataset, changes.notes)):
            changed = changes.add(reader.frame(index), frame)
            buffer = io.BytesIO()
            sums.crc32 |= write_frame(buffer, frame.key, _encode_changes(frame, changed))
            yield buffer.getvalue()
        if changes.frames or task.model_edit.maps:  # They were measured on the other data.
            sums.residuals.clear()

    sha256 = assemble(task.path, header, body(), sums)
    if header:
        header.unlink()
    entry = ShardEntry(task.path.name, sha256, len(reader.keys), sums.residuals, len(sums.redrawn))
    return WrittenPart(task.dataset.parts[0], task.path, changes, entry, reader.keys, reader.about)


def _write_header(reader: Shard, task: WriteTask) -> Path:
    """Write the start of the shard, which carries its models, to a file of its own."""
    names = [MODELS_INFO, *sorted(name for name in reader.embedded if model_id(name) is not None)]
    files = (
        (name, task.model_edit.embedded(name, reader.embedded.get(name, b"{}"), task.model_files)) for name in names
    )
    return write_header(task.path.with_suffix(".header"), reader.about, files)


def _encode_changes(frame: StoredFrame, changed: set[str]) -> dict[str, bytes]:
    """A field that was given the value it had keeps its bytes."""
    kept = {name: value for name, value in frame.changes.items() if name in changed | _UNCOMPARED_FIELDS}
    if kept.get("rgb") is not None and frame.meta.get("mono"):
        kept["rgb"] = kept["rgb"][..., 0]
    return encode_frame(StoredFrame.from_members(frame.key, frame.members, **kept))


_WRITERS: dict[type[Reader], Callable[[Any, WriteTask], WrittenPart]] = {Shard: _write_shard, SceneFolder: _write_scene}
