"""Writes the files that lie beside the parts of a copy: indexes, manifests, cameras, targets and all the rest."""

from collections import defaultdict
from pathlib import Path
from typing import Any

from posegen.data.manifest import read_manifest, write_key_index, write_manifest
from posegen.data.readers.scenewise import nominal_camera_file
from posegen.data.roles import role_of
from posegen.errors import CorruptData
from posegen.runtime.store import copy_file
from posegen.validation.rewriting.changes import Changes
from posegen.validation.rewriting.derived import Targets, mended_camera, mended_targets
from posegen.validation.rewriting.part_writers import WrittenPart

_BESIDE_SPLITS = ("camera*.json", "dataset_info.*", "*_targets*.json")


def write_indexes(written: list[WrittenPart]) -> None:
    """Write the key index of each folder of shards, and its manifest if posegen built them."""
    by_folder: dict[Path, dict[int, WrittenPart]] = defaultdict(dict)
    for place, part in enumerate(written):
        if part.entry:
            by_folder[part.path.parent][place] = part
    for folder, by_place in by_folder.items():
        keys = []
        for place, shard in by_place.items():
            digits = shard.path.stem.rpartition("-")[2]
            number = int(digits) if digits.isdecimal() else place
            keys += [(key, number) for key in shard.keys]
        write_key_index(folder, keys)
        shards = list(by_place.values())
        if about := shards[-1].about:
            entries = [shard.entry for shard in shards if shard.entry]
            write_manifest(folder, about, entries, _was_complete(shards[0].source.path.parent))


def _was_complete(folder: Path) -> bool:
    try:
        manifest = read_manifest(folder)
    except CorruptData:
        return True
    return manifest is None or manifest.complete


def write_beside_splits(written: list[WrittenPart], changes: Changes) -> None:
    """Write the camera and targets files of a BOP root, mended where their scenes were."""
    scenes = [part for part in written if not part.entry]
    targets = _target_changes(scenes)
    cameras: dict[Path | None, list[dict[str, Any]]] = defaultdict(list)
    for scene in scenes:
        cameras[nominal_camera_file(scene.source.path, scene.source.sensor)].append(scene.camera)
    roots = {scene.source.path.resolve().parent.parent: scene.path.parent.parent for scene in scenes}
    for root, out in roots.items():
        files = [file for pattern in _BESIDE_SPLITS for file in root.glob(pattern) if file.is_file()]
        for file in files:
            mended = None
            proposals = [values for values in cameras[file] if values]
            if 2 * len(proposals) > len(cameras[file]):
                mended = mended_camera(file, proposals[0])
            elif targets and "_targets" in file.name:
                mended = mended_targets(file, targets)
            (out / file.name).write_bytes(mended or file.read_bytes())
            if mended:
                changes.files[file.name] += 1


def _target_changes(scenes: list[WrittenPart]) -> Targets:
    """Targets belong to the test split, or else to the validation split, or to the only one."""
    roles = [role_of(scene.path.parent.name) for scene in scenes]
    tested = next((role for role in ("test", "val") if role in roles), None)
    targets: Targets = {}
    for scene, role in zip(scenes, roles, strict=True):
        if tested in (None, role):
            targets |= scene.targets
    return targets


def copy_the_rest(source: Path, target: Path) -> None:
    """Add every file that the copy lacks. A link stays a link, and nothing is written through one."""
    target.mkdir(parents=True, exist_ok=True)
    for path in source.iterdir():
        copy = target / path.name
        if path.is_dir() and not copy.is_symlink() and (copy.is_dir() or not path.is_symlink()):
            copy_the_rest(path, copy)
        elif copy.is_symlink() or copy.exists():
            continue
        elif path.is_symlink():
            copy.symlink_to(path.readlink() if path.resolve().parent == source.resolve() else path.resolve())
        elif path.is_file():
            copy_file(path, copy)
