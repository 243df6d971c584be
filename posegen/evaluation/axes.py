"""`posegen.axes`: an estimator's error on paired test sets, one factor at a time."""

import dataclasses
import os
import shutil
import tempfile
from collections.abc import Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Unpack

import msgspec

from posegen.conditions import ESTIMATOR_AXES, ESTIMATOR_TABLE, NOMINAL, Condition, expand, listed
from posegen.data.dataset import Dataset, PathArg
from posegen.data.load import load
from posegen.data.manifest import MANIFEST, read_manifest
from posegen.errors import InputError
from posegen.estimator import MIN_RANKED_CONFIDENCE
from posegen.estimator.predicting.inputs import dataset_inputs
from posegen.estimator.predicting.predictor import Predictor
from posegen.estimator.predicting.tasks import Method
from posegen.estimator.predicting.writing import Outputs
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
from posegen.runtime.store import as_path

_SEED_OFFSET = 1_000_000  # from the training's seed to that of the test sets
_LOSSES = {
    "ar_true_boxes": "AR with true boxes",
    "lost_to_detection": "lost to detection",
    "lost_to_pose": "lost to pose",
}


def axes(
    source: PathArg | Recipe | None = None,
    *,
    checkpoint: PathArg | None = None,
    results: PathArg | None = None,
    out: PathArg | None = None,
    axis: str | Sequence[str] = (),
    true_boxes: bool = False,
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
        true_boxes: Give the checkpoint the true boxes. By default it finds the objects itself, if it has a detector.
        n: The number of frames in each set.
        seed: The seed of the sets. By default it is one that the training did not use.
        min_visibility: Leave out targets that show less than this share.
        device: A PyTorch device. By default "cuda" if there is one, else "cpu".
        progress: Show a bar on standard error.
        settings: Other keys of a recipe, which override the source's, as in `build`.
    """
    if (checkpoint and results) or not (checkpoint or out):
        raise InputError("give --checkpoint, or --out to build the sets for your own estimator and then --results too.")
    if true_boxes and not checkpoint:
        raise InputError("--true-boxes is for a checkpoint. Give --checkpoint, or drop it.")
    check_outputs((out, FOLDER))
    conditions = _conditions(listed(axis) or ESTIMATOR_TABLE)
    if isinstance(source, str | os.PathLike) and as_path(source).is_dir():
        source = _recipe_of(as_path(source), given={key for key, value in settings.items() if value})
    recipe = load_recipe(source, **settings)
    if seed is None:
        seed = recipe.seed + _SEED_OFFSET
    recipe = load_recipe(recipe, n=n, seed=seed)
    if results:
        for condition in conditions:
            if not Path(results, f"{condition}.csv").is_file():
                raise InputError(f"{results} lacks {condition}.csv. Add it, or choose the sets with --axis.")

    scores = []
    controls = []  # with the true boxes, where the checkpoint finds its own
    with ExitStack() as stack:
        scratch = stack.enter_context(tempfile.TemporaryDirectory())
        if checkpoint:
            frames = n * len(conditions)
            predictor = stack.enter_context(Predictor(checkpoint, device, recipe.workers, frames, not true_boxes))
            detect = predictor.load() and not true_boxes
        for condition in bar(conditions, "testing", len(conditions), "set", progress):
            test_set = build(recipe, axis=str(condition), out=Path(out or scratch, str(condition))).path
            score = partial(
                measure, Dataset(test_set), targets=None, min_visibility=min_visibility, workers=recipe.workers
            )
            results_file = Path(results or scratch, f"{condition}.csv")
            if checkpoint:
                inputs = dataset_inputs(load(test_set))
                predictor.run(inputs, Method(), Outputs(results_file))
            if checkpoint and detect:
                controls.append(score(results_file))
                boxes_file = Path(scratch, "detections.json")
                method = Method(detect=True, min_confidence=MIN_RANKED_CONFIDENCE)
                predictor.run(inputs, method, Outputs(results_file, boxes_file))
                scores.append(score(results_file, detections=boxes_file))
            elif checkpoint or results:
                scores.append(score(results_file))
            if not out:
                shutil.rmtree(test_set)
    if not scores:
        rows = [Row("all", condition, None, {}, {}, f"write {condition}.csv") for condition in conditions]
        note = f"The sets are in {out}. Put a BOP results file for each into one folder, and add --results FOLDER."
        return Evaluation("Test sets", "object", "AR", rows, [note])
    title = f"Pose errors by axis{', with no boxes given' if controls else ''}, on {n} paired frames a row"
    report = summarise(title, scores, min_visibility)
    if controls:
        report = _with_losses(report, summarise(title, controls, min_visibility))
    skipped = Row("all", Condition("instruction"), None, {}, {}, "not applicable: an estimator reads no text")
    return dataclasses.replace(report, rows=[*report.rows, skipped])


def _with_losses(report: Evaluation, control: Evaluation) -> Evaluation:
    """Split what each row's AR lacks of 1 between detection and pose, by the AR that the true boxes give."""
    ceilings = {(row.data["obj_id"], row.condition): row.data["ar"] for row in control.rows}
    rows = []
    for row in report.rows:
        ceiling = ceilings[row.data["obj_id"], row.condition]
        values = {"ar_true_boxes": ceiling, "lost_to_detection": ceiling - row.data["ar"], "lost_to_pose": 1 - ceiling}
        cells = {_LOSSES[name]: f"{value:.3f}" for name, value in values.items()}
        rows.append(dataclasses.replace(row, cells=row.cells | cells, data=row.data | values))
    note = "What the true boxes add to AR is lost to detection, and what it then still lacks of 1 is lost to pose."
    sections = {"Detection or pose": list(_LOSSES.values()), **report.sections}
    return dataclasses.replace(report, rows=rows, notes=[*report.notes, note], sections=sections)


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
    if (container := recipe.placement.container) and not (
        given & {"container", "placement"} or Path(container).is_file()
    ):
        raise InputError(f"{folder} was built in the container {container}, which it lacks. Give it with --container.")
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
    units = recipe.units if container or recipe.distractors else None  # Their files are not shipped.
    return msgspec.structs.replace(recipe, objects=specs, units=units, axis=None)
