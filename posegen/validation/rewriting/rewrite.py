"""Writes a changed copy of a dataset in its own layout, with every file and with fresh checksums."""

from collections.abc import Iterable
from pathlib import Path

from posegen.data.dataset import Dataset, PathArg
from posegen.data.models import Models, holds_models
from posegen.data.readers.base import Part
from posegen.errors import InputError
from posegen.runtime.progress import bar
from posegen.runtime.store import as_path
from posegen.runtime.workers.pool import Workers
from posegen.validation.rewriting.changes import Changes
from posegen.validation.rewriting.dataset_files import copy_the_rest, write_beside_splits, write_indexes
from posegen.validation.rewriting.model_copies import ModelEdit, copy_models
from posegen.validation.rewriting.part_writers import Edit, WriteTask, can_write, write_part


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
    require_writable(dataset)
    source = dataset.paths[0]
    changes = Changes()
    home = _home(dataset, out)
    model_files = _write_models(dataset, home, out, model_edit, changes)
    paths = [_path_of_copy(part, source, home) for part in dataset.parts]
    tasks = (
        WriteTask(dataset.around(part), edit, paths[part], model_edit, model_files, derived_too)
        for part, edit in enumerate(edits)
    )
    written = list(bar(pool.map(write_part, tasks), "writing", len(paths), "part", progress))
    for part in written:
        changes.extend(part.changes)
    write_indexes(written)
    write_beside_splits(written, changes)
    if source.is_dir():
        copy_the_rest(source, home)
    return changes.lines()


def open_original(source: PathArg, models: PathArg | None) -> Dataset:
    """The dataset to copy. A copy mirrors one folder or shard, so a pattern must match no more."""
    dataset = Dataset(source, models)
    if len(dataset.paths) > 1:
        raise InputError(f"{as_path(source)} matches several paths, and a copy is made of one. Give their folder.")
    return dataset


def require_writable(dataset: Dataset) -> None:
    """Refuse a layout that is read but not written, and say how to get one that is."""
    for part in dataset.parts:
        if not can_write(part):
            raise InputError(
                f"{dataset.paths[0]} has the layout {part.layout.title}, which posegen reads but does not rewrite. "
                "Convert it first with `posegen export bop IN COPY`, and give the copy."
            )


def _home(dataset: Dataset, out: Path) -> Path:
    """Where the given folder's content goes. A BOP scene or split keeps its place in a root."""
    source = dataset.paths[0]
    depths = [len(part.path.relative_to(source).parts) for part in dataset.parts if part.layout.is_folder]
    missing_levels = 2 - max(depths, default=2)  # Scenes lie two levels below a root.
    if missing_levels <= 0:
        return out
    return out.joinpath(*source.resolve().parts[-missing_levels:])


def _path_of_copy(part: Part, source: Path, home: Path) -> Path:
    if source.is_dir():
        return home / part.path.relative_to(source)
    return home / part.path.name


def _write_models(dataset: Dataset, home: Path, out: Path, edit: ModelEdit, changes: Changes) -> dict[str, bytes]:
    """Copy the models folders, and return the changed files of the one that the labels are checked with."""
    folders = {part.models_folder.resolve() for part in dataset.parts if part.models_folder}
    if len(folders) > 1:
        raise InputError(f"{dataset.paths[0]} holds several datasets, each with its own models. Give one at a time.")
    if not folders:
        return {}
    folder = folders.pop()
    models = Models(folder)
    for obj_id in edit.maps:
        if (source := models.source(obj_id)) and not models.file(obj_id):
            raise InputError(
                f"{source.path} would have to change, and only BOP's own model files are rewritten. Convert the "
                'dataset first: in Python, posegen.write(posegen.load("IN", models="MODELS"), "COPY").'
            )
    has_bop_name = folder.name.startswith("models")
    if has_bop_name and folder.parent == dataset.paths[0].resolve():
        target = home / folder.name
    elif folder.name.endswith("_eval"):
        target = out / "models_eval"
    else:
        target = out / "models"
    changed = copy_models(folder, target, edit)
    changes.files.update(f"{target.name}/{name}" for name in changed)
    if has_bop_name:
        copy_the_rest(folder, target)  # Textures may lie in folders below.
        for other in sorted(folder.parent.glob("models*")):
            other_target = target.with_name(other.name)
            if other != folder and holds_models(other) and not other_target.exists():
                names = copy_models(other, other_target, edit, main=folder)
                changes.files.update(f"{other.name}/{name}" for name in names)
    return changed
