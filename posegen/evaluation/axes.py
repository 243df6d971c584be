"""`posegen.axes`: an estimator's error on paired test sets, one factor at a time."""

import dataclasses
import os
import shutil
import tempfile
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Unpack

import msgspec

from posegen.conditions import ESTIMATOR_AXES, ESTIMATOR_TABLE, NOMINAL, Condition, expand, listed
from posegen.data.dataset import Dataset, PathArg
from posegen.data.load import load
from posegen.data.manifest import MANIFEST, read_manifest
from posegen.errors import InputError
from posegen.estimator.predict import Predictor
from posegen.evaluation.scoring.score import measure
from posegen.evaluation.scoring.summary import summarise
from posegen.evaluation.table import Evaluation, Row
from posegen.formats.model_ply import model_name
from posegen.formats.outputs import FOLDER, check_outputs
from posegen.generation.building.build import build
from posegen.generation.objects.builtins import BUILT_IN
from posegen.recipe.keys import SharedKeys
from posegen.recipe.loading import load_recipe
from posegen.recipe.schema import Recipe
from posegen.runtime.progress import bar

_SEED_OFFSET = 1_000_000  # from the training's seed to that of the test sets


def axes(
    source: PathArg | Recipe | None = None,
    *,
    checkpoint: PathArg | None = None,
    results: PathArg | None = None,
    out: PathArg | None = None,
    axis: str | Sequence[str] = (),
    n: int = 200,
    seed: int | None = None,
    min_visibility: float = 0.1,
    device: str | None = None,
    progress: bool = False,
    **settings: Unpack[SharedKeys],
) -> Evaluation:
    """Build a test set for each condition, and score a checkpoint or your own results on them.

    Args:
        source: The training dataset, or its recipe.
        checkpoint: A file that `train` wrote.
        results: A folder with a BOP results file for each set, named like it: nominal.csv, blur=2.csv.
        out: Keeps the sets, and reuses those that it holds. With neither a checkpoint nor results, they are only built.
        axis: Each is `NAME=VALUE`, `NAME=A,B`, or a name alone for its usual values. By default, all axes.
        n: The number of frames in each set.
        seed: The seed of the sets. By default it is one that the training did not use.
        min_visibility: Leave out targets that show less than this share.
        device: A PyTorch device. By default "cuda" if there is one, else "cpu".
        progress: Show a bar on standard error.
        settings: Other keys of a recipe, which override the source's, as in `build`.
    """
    if (checkpoint and results) or not (checkpoint or out):
        raise InputError("give --checkpoint, or --out to build the sets for your own estimator and then --results too.")
    check_outputs((out, FOLDER))
    conditions = _conditions(listed(axis) or ESTIMATOR_TABLE)
    if isinstance(source, str | os.PathLike) and Path(source).is_dir():
        source = _recipe_of(Path(source), given={key for key, value in settings.items() if value})
    recipe = load_recipe(source, **settings)
    if seed is None:
        seed = recipe.seed + _SEED_OFFSET
    recipe = load_recipe(recipe, n=n, seed=seed)
    if results:
        for condition in conditions:
            if not Path(results, f"{condition}.csv").is_file():
                raise InputError(f"{results} lacks {condition}.csv. Add it, or choose the sets with --axis.")

    scores = []
    with ExitStack() as stack:
        scratch = stack.enter_context(tempfile.TemporaryDirectory())
        if checkpoint:
            predictor = stack.enter_context(Predictor(checkpoint, device, recipe.workers, n * len(conditions)))
            predictor.load()
        for condition in bar(conditions, "testing", len(conditions), "set", progress):
            test_set = build(recipe, axis=str(condition), out=Path(out or scratch, str(condition))).path
            results_file = Path(results or scratch, f"{condition}.csv")
            if checkpoint:
                predictor.run(load(test_set), results_file)
            if checkpoint or results:
                scores.append(measure(Dataset(test_set), results_file, None, min_visibility, recipe.workers))
            if not out:
                shutil.rmtree(test_set)
    if not scores:
        rows = [Row("all", condition, None, {}, {}, f"write {condition}.csv") for condition in conditions]
        note = f"The sets are in {out}. Put a BOP results file for each into one folder, and add --results FOLDER."
        return Evaluation("Test sets", "object", "AR", rows, [note])
    report = summarise(f"Pose errors by axis, on {n} paired frames a row", scores, min_visibility)
    skipped = Row("all", Condition("instruction"), None, {}, {}, "not applicable: an estimator reads no text")
    return dataclasses.replace(report, rows=[*report.rows, skipped])


def _conditions(texts: Sequence[str]) -> list[Condition]:
    """The nominal condition, and then those asked for that can reach an estimator."""
    visual = [text for text in texts if not text.startswith("instruction")]
    return [Condition(), *expand([NOMINAL, *visual], ESTIMATOR_AXES)]


def _recipe_of(folder: Path, given: set[str]) -> Recipe:
    """The dataset's own recipe, with its shipped models in place of the mesh files."""
    manifest = read_manifest(folder)
    if not manifest:
        raise InputError(f"{folder} has no {MANIFEST} of posegen's. Give a recipe, or --objects.")
    try:
        recipe = msgspec.convert(manifest.recipe, Recipe)
    except msgspec.ValidationError as error:
        raise InputError(f"the recipe in {folder / MANIFEST} cannot be read ({error}). Give a recipe file.") from None
    if recipe.placement.mjcf or any(getattr(recipe, key) and key not in given for key in ("textures", "hdri")):
        raise InputError(f"{folder} was built from an MJCF file or pictures that it lacks. Give its recipe instead.")
    shipped = folder / "models"
    one_object_a_spec = list(manifest.objects) == [str(number + 1) for number in range(len(recipe.objects))]
    if one_object_a_spec:
        specs = []
        for spec, (obj_id, entry) in zip(recipe.objects, manifest.objects.items(), strict=True):
            if spec.source not in BUILT_IN:
                mesh_file = str(shipped / model_name(int(obj_id)))
                spec = msgspec.structs.replace(spec, source=mesh_file, name=entry["name"], units="mm")
            specs.append(spec)
    else:
        specs = [msgspec.structs.replace(recipe.objects[0], source=str(shipped), name=None, units="mm", colour=None)]
    return msgspec.structs.replace(recipe, objects=specs, units=None, axis=None)
