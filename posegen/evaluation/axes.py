"""`posegen.axes`: an estimator's error on paired test sets, one factor at a time."""

import os
import shutil
import tempfile
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import msgspec
from msgspec.structs import replace

from posegen.conditions import ESTIMATOR_AXES, ESTIMATOR_TABLE, Condition, expand, listed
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
from posegen.recipe.loading import load_recipe
from posegen.recipe.schema import Recipe
from posegen.runtime.progress import bar

_UNSEEN = 1_000_000  # is added to the training's seed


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
    **settings: Any,
) -> Evaluation:
    """Build a test set for each condition, and score a checkpoint or your own results on them.

    Args:
        source: The training dataset, or its recipe. `settings` override it, as in `build`.
        results: A folder with a BOP results file for each set, named like it: nominal.csv, blur=2.csv.
        out: Keeps the sets, and reuses those that it holds. With neither a checkpoint nor results, they are only built.
        axis: Each is `NAME=VALUE`, `NAME=A,B`, or a name alone for its usual values. By default, all axes.
        seed: Of the sets. By default it is one that the training did not use.
    """
    if (checkpoint and results) or not (checkpoint or out):
        raise InputError("give --checkpoint, or --out to build the sets for your own estimator and then --results too.")
    check_outputs((out, FOLDER))
    texts = listed(axis) or ESTIMATOR_TABLE
    conditions = [
        Condition(),
        *expand(["nominal", *(t for t in texts if not t.startswith("instruction"))], ESTIMATOR_AXES),
    ]
    if isinstance(source, str | os.PathLike) and Path(source).is_dir():
        source = _recipe_of(Path(source), settings)
    recipe = load_recipe(source, **settings)
    recipe = load_recipe(recipe, n=n, seed=recipe.seed + _UNSEEN if seed is None else seed)
    for condition in (c for c in conditions if results and not Path(results, f"{c}.csv").is_file()):
        raise InputError(f"{results} lacks {condition}.csv. Add it, or choose the sets with --axis.")
    parts = []
    with ExitStack() as stack:
        scratch = stack.enter_context(tempfile.TemporaryDirectory())
        if checkpoint:
            predictor = stack.enter_context(Predictor(checkpoint, device, recipe.workers, n * len(conditions)))
            predictor.load()
        for condition in bar(conditions, "testing", len(conditions), "set", progress):
            data = build(recipe, axis=str(condition), out=Path(out or scratch, str(condition))).path
            found = Path(results or scratch, f"{condition}.csv")
            if checkpoint:
                predictor.run(load(data), found)
            if checkpoint or results:
                parts.append(measure(Dataset(data), found, None, min_visibility, recipe.workers))
            if not out:
                shutil.rmtree(data)
    if not parts:
        rows = [Row("all", condition, None, {}, {}, f"write {condition}.csv") for condition in conditions]
        note = f"The sets are in {out}. Put a BOP results file for each into one folder, and add --results FOLDER."
        return Evaluation("Test sets", "object", "AR", rows, [note])
    report = summarise(f"Pose errors by axis, on {n} paired frames a row", parts, min_visibility)
    skipped = Row("all", Condition("instruction"), None, {}, {}, "not applicable: an estimator reads no text")
    return Evaluation(report.title, report.subject, report.measure, [*report.rows, skipped], report.notes, report.data)


def _recipe_of(folder: Path, settings: dict[str, Any]) -> Recipe:
    """The dataset's own, with its shipped models in place of the mesh files."""
    if not (manifest := read_manifest(folder)):
        raise InputError(f"{folder} has no {MANIFEST} of posegen's. Give a recipe, or --objects.")
    try:
        recipe = msgspec.convert(manifest.recipe, Recipe)
    except msgspec.ValidationError as error:
        raise InputError(f"the recipe in {folder / MANIFEST} cannot be read ({error}). Give a recipe file.") from None
    if recipe.placement.mjcf or (recipe.textures and not settings.get("textures")):
        raise InputError(f"{folder} was built from an MJCF file or photographs that it lacks. Give its recipe instead.")
    shipped, specs = folder / "models", recipe.objects
    if list(manifest.objects) == [str(number + 1) for number in range(len(specs))]:
        specs = [
            spec
            if spec.source in BUILT_IN
            else replace(spec, source=str(shipped / model_name(int(obj_id))), name=entry["name"], units="mm")
            for spec, (obj_id, entry) in zip(specs, manifest.objects.items(), strict=True)
        ]
    else:
        specs = [replace(specs[0], source=str(shipped), name=None, units="mm", colour=None)]
    return replace(recipe, objects=specs, units=None, axis=None)
