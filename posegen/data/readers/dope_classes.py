"""Gives DOPE's classes, which are names, their ids and meshes."""

import statistics
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from posegen.data.model_sources import ModelSource, best_match, named_meshes, number_in
from posegen.data.models import read_models_info
from posegen.data.readers.converted import sources_by_number
from posegen.errors import InputError

Sighting = tuple[str, float | None]  # a class, and the size in metres that a label or setting gives its object


def number_classes(
    sightings: Iterable[Sighting], folder: Path | None, is_own_folder: bool
) -> tuple[dict[int, ModelSource], dict[str, int]]:
    """The objects by id, and the id of each class.

    A class has its mesh's id: the number in its name, or else its place in the folder. The others follow by name.

    Args:
        is_own_folder: Whether the folder surely belongs to this dataset, so that a lone class may take a lone mesh.
    """
    sizes: dict[str, list[float]] = defaultdict(list)
    for name, size in sightings:
        sizes[name] += [size] if size else []
    sources, ids_by_name = _meshes(folder)
    objects: dict[int, ModelSource] = {}
    obj_ids: dict[str, int] = {}
    unmatched: dict[str, int] = {}  # DOPE compares classes in lower case.
    for name in sorted(sizes):
        match = best_match(name, ids_by_name)
        if match is not None:
            obj_id = ids_by_name[match]
        elif is_own_folder and len(sizes) == len(sources) == 1:
            obj_id = next(iter(sources))
        else:
            obj_id = unmatched.setdefault(name.lower(), max(sources, default=0) + len(unmatched) + 1)
        size = statistics.median(sizes[name]) if sizes[name] else None
        objects.setdefault(obj_id, replace(sources.get(obj_id, ModelSource(None)), name=name or None, size=size))
        obj_ids[name] = obj_id
    return dict(sorted(objects.items())), obj_ids


def _meshes(folder: Path | None) -> tuple[dict[int, ModelSource], dict[str, int]]:
    """A folder's meshes by id, and the ids by every name that they have."""
    if folder is None:
        return {}, {}
    sources = sources_by_number(folder)
    ids = {}
    for name, path in named_meshes(folder).items():
        obj_id = number_in(name)
        if obj_id is None:
            obj_id = max(sources, default=0) + 1
            sources[obj_id] = ModelSource(path)
        ids[name] = obj_id
    with suppress(InputError):  # `verify` reports that.
        info = read_models_info(folder)
        ids |= {str(entry["name"]): obj_id for obj_id, entry in info.items() if "name" in entry and obj_id in sources}
    return sources, ids
