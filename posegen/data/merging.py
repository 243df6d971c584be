"""Joins several builds into one dataset. Each build counts its scenes from 0, so each gets a block of ids."""

import itertools
import tarfile
import zipfile
from collections import defaultdict
from dataclasses import dataclass, field, replace
from pathlib import Path

import msgspec
import numpy as np

from posegen.data.dataset import Dataset
from posegen.data.manifest import About, read_manifest
from posegen.data.readers.base import Part
from posegen.data.readers.webdataset import Shard, read_about
from posegen.data.selection import has_mixed_roles, role_of_part
from posegen.errors import CorruptData, InputError
from posegen.geometry.mesh import Mesh
from posegen.runtime.limits import MAX_SCENES

_BLOCKS = 2000  # Scene ids stay within 32 bits.


@dataclass
class _Build:
    """The shards that one recipe and seed have made."""

    about: About
    parts: list[Part] = field(default_factory=list)

    @property
    def seed(self) -> int:
        seed = self.about.recipe.get("seed")
        return seed if isinstance(seed, int) else 0


def merged(dataset: Dataset) -> Dataset:
    """The dataset with scene ids that are distinct across its builds. Training and held-out splits stay apart.

    Raises:
        InputError: A build is given twice, or an object id stands for two meshes.
    """
    _refuse_repeated_paths(dataset.paths)
    builds = _builds(dataset.parts)
    _refuse_clashing_objects(builds)
    apart = has_mixed_roles(dataset)
    by_role: dict[str, list[_Build]] = defaultdict(list)
    for build in builds:
        roles = [role_of_part(part) if apart else "train" for part in build.parts]
        for role in dict.fromkeys(roles):
            parts = [part for part, own in zip(build.parts, roles, strict=True) if own == role]
            _refuse_copies(parts)
            by_role[role].append(_Build(build.about, parts))
    offsets: dict[Part, int] = {}
    for together in by_role.values():
        if len(together) > 1:
            offsets |= _scene_offsets(together)
    return dataset.with_parts(replace(part, scene_offset=offsets.get(part, 0)) for part in dataset.parts)


def _builds(parts: list[Part]) -> list[_Build]:
    """The builds that the shards come from, in an order that does not depend on that of the paths."""
    shards = [part for part in parts if part.layout is Shard]
    listed: dict[Path, tuple[bytes, About]] = {}
    for folder in {part.path.parent for part in shards}:
        try:
            manifest = read_manifest(folder)
        except CorruptData:
            continue
        if manifest:
            listed |= dict.fromkeys((folder / shard.name for shard in manifest.shards), (_identity(manifest), manifest))
    builds: dict[bytes, _Build] = {}
    for part in shards:
        if part.path in listed:
            identity, about = listed[part.path]
        else:
            try:
                about = msgspec.convert(read_about(part.path), About)
            except (OSError, ValueError, LookupError, tarfile.TarError, zipfile.BadZipFile, msgspec.MsgspecError):
                continue  # It is another tool's, or its damage is reported when it is read.
            identity = _identity(about)
        if about.recipe:
            builds.setdefault(identity, _Build(about)).parts.append(part)
    return [builds[identity] for identity in sorted(builds)]


def _identity(about: About) -> bytes:
    return msgspec.json.encode([about.recipe, about.objects, about.inputs], order="sorted")


def _scene_offsets(builds: list[_Build]) -> dict[Part, int]:
    """A build's block is its seed, or the next free one where builds of different recipes share a seed."""
    owners: dict[int, _Build] = {}
    waiting = []
    for build in sorted(builds, key=lambda build: build.seed):
        if owners.setdefault(build.seed % _BLOCKS, build) is not build:
            waiting.append(build)
    for build in waiting:
        owners[next(block for block in itertools.count(build.seed % _BLOCKS) if block not in owners)] = build
    return {part: block * MAX_SCENES for block, build in owners.items() for part in build.parts}


def _refuse_repeated_paths(paths: list[Path]) -> None:
    seen = set()
    for path in paths:
        if path.resolve() in seen:
            raise InputError(f"{path} is given twice. Give each dataset once.")
        seen.add(path.resolve())


def _refuse_copies(parts: list[Part]) -> None:
    first: dict[str, Path] = {}
    for part in parts:
        other = first.setdefault(part.path.name, part.path)
        if other != part.path:
            raise InputError(
                f"{other.parent} and {part.path.parent} were built from the same recipe and seed, so each frame "
                "occurs twice. Give one of them, or build the other with another --seed."
            )


def _refuse_clashing_objects(builds: list[_Build]) -> None:
    first: dict[str, _Build] = {}
    for build in builds:
        for key, entry in build.about.objects.items():
            other = first.setdefault(key, build)
            known = other.about.objects[key]
            if known == entry or _same_object(int(key), other, build, known.get("name") == entry.get("name")):
                continue
            raise InputError(
                f"object {key} has two shapes or looks: it is {known.get('name')} in {other.parts[0].path.parent} and "
                f"{entry.get('name')} in {build.parts[0].path.parent}. To merge datasets, build them with the same "
                "objects in the same order."
            )


def _same_object(obj_id: int, first: _Build, second: _Build, same_name: bool) -> bool:
    """Whether the models have one shape, and either one name or the same colours."""
    a, b = (_mesh(build, obj_id) for build in (first, second))
    if a is None or b is None or not np.array_equal(np.unique(a.vertices, axis=0), np.unique(b.vertices, axis=0)):
        return False
    pairs = ((a.colours, b.colours), (a.texture, b.texture))
    return same_name or all(np.array_equal(np.asarray(ours), np.asarray(theirs)) for ours, theirs in pairs)


def _mesh(build: _Build, obj_id: int) -> Mesh | None:
    for part in build.parts:
        models = part.models(part.open())
        if obj_id in models:
            return models.with_colours(obj_id)
    return None
