"""Measures what each property of the training data is worth on real photographs, for boxes and for poses apart.

Eight short trainings, each with its own seed, form a fractional factorial design: every factor is on in four and off
in four, and balanced against each other factor. What the five factors leave unexplained gives the standard error.

It keeps everything in OUT, and goes on from what it finds there.
"""

import argparse
import itertools
import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
from msgspec.structs import replace

import posegen
from posegen.data.stored import image_of
from posegen.estimator.checkpoint import Checkpoint
from posegen.formats.results import Detection
from posegen.recipe.loading import load_recipe

FACTORS = ("traced", "named materials", "scanned clutter", "panoramas", "camera model")
DESIGN = np.array([(a, b, c, a * c, b * c) for a, b, c in itertools.product((-1, 1), repeat=3)])
CAMERA_MODEL = {"blur": [0.3, 0.9], "shot_noise": [0.01, 0.04], "read_noise": [0, 0.002], "vignetting": [0, 0.5]}


def build(recipe: posegen.Recipe, run: int, frames: int, assets: Path, out: Path) -> float:
    """Build a run's frames. Returns the seconds that each took."""
    record = out / "seconds.json"
    if not record.exists():
        traced, named, clutter, panoramas, camera_model = DESIGN[run] > 0
        if not named:
            objects = [replace(one, material=None, colour=None) for one in recipe.objects]
            recipe = replace(recipe, material=None, objects=objects)
        settings: dict[str, Any] = {
            "renderer": "traced" if traced else "raster",
            "quality": "draft" if traced else "normal",
            "distractors": assets / "scans" if clutter else None,
            "units": "m" if clutter else None,
            "hdri": assets / "hdri" if panoramas else None,
            "sensor": CAMERA_MODEL if camera_model else None,
        }
        summary = posegen.build(recipe, n=frames, seed=100 + run, out=out / "frames", **settings)
        record.write_text(json.dumps(summary.seconds / frames))
    return float(json.loads(record.read_text()))


def train(start: Path | None, steps: int, seed: int, out: Path) -> Path:
    path = out / "checkpoint.safetensors"
    if start and not path.exists():
        checkpoint = Checkpoint.read(start)
        checkpoint.state = replace(checkpoint.state, steps=0, seconds=0.0, seed=seed)
        checkpoint.write(path)
    posegen.train(out / "frames", path, steps=steps, seed=seed)
    return path


def detection(frame: posegen.Frame, obj_id: int, box: Iterable[float], confidence: float = 1.0) -> Detection:
    x0, y0, x1, y1 = map(float, box)
    return Detection(*image_of(frame.key), obj_id, [x0, y0, x1 - x0, y1 - y0], confidence)


def score(checkpoint: Path, test: Path, out: Path) -> tuple[float, float]:
    """The AP of the detector's own boxes, and the mean recall of the poses from true amodal boxes."""
    estimator = posegen.Estimator(checkpoint)
    found, true = [], []
    for frame in posegen.load(test):
        found += [detection(frame, *candidate) for candidate in estimator.candidates(frame.rgb, frame.camera)]
        true += [detection(frame, one.obj_id, one.amodal.box) for one in frame.instances if one.amodal.count]
    (out / "boxes.json").write_bytes(msgspec.json.encode(found))
    (out / "true.json").write_bytes(msgspec.json.encode(true))
    posegen.predict(checkpoint, test, out / "poses.csv", detections=out / "true.json")
    row = posegen.score(test, out / "poses.csv", detections=out / "boxes.json").rows[0].data
    return row["box_ap_amodal"], (row["ar_mssd"] + row["ar_mspd"]) / 2


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("recipe", type=Path)
    parser.add_argument("test", type=Path, help="a BOP dataset of photographs, with their labels")
    parser.add_argument("assets", type=Path, help="a folder with meshes in metres in scans/, and panoramas in hdri/")
    parser.add_argument("out", type=Path)
    parser.add_argument("--objects", type=Path, help="if the recipe names none")
    parser.add_argument("--camera", type=Path, help="if the recipe names none")
    parser.add_argument("--material", help="if the recipe names none")
    parser.add_argument("--n", type=int, default=160)
    parser.add_argument("--steps", type=int, default=100)
    parser.add_argument("--start", type=Path, help="a checkpoint whose weights every run starts from")
    parser.add_argument("--equal-time", action="store_true", help="also trace only as long as rasterising takes")
    parser.add_argument("--build-only", action="store_true")
    given = parser.parse_args()
    recipe = load_recipe(given.recipe, objects=given.objects, camera=given.camera, material=given.material)

    def measure(run: int, frames: int) -> tuple[float, float]:
        out = given.out / f"{run}-{frames}"
        record = out / "scores.json"
        if not record.exists():
            build(recipe, run, frames, given.assets, out)
            record.write_text(json.dumps(score(train(given.start, given.steps, run, out), given.test, out)))
        boxes, poses = json.loads(record.read_text())
        chosen = ", ".join(itertools.compress(FACTORS, DESIGN[run] > 0))
        print(f"{frames} frames; {chosen}: box AP {boxes:.3f}, mean AR {poses:.3f}", flush=True)
        return boxes, poses

    runs = np.arange(len(DESIGN))
    seconds = np.array(
        [build(recipe, run, given.n, given.assets, given.out / f"{run}-{given.n}") for run in runs.tolist()]
    )
    if given.build_only:
        return
    scores = np.array([measure(run, given.n) for run in runs.tolist()])
    effects = 2 * DESIGN.T @ scores / len(DESIGN)
    unexplained = scores - scores.mean(axis=0) - DESIGN @ effects / 2
    spread = np.sqrt((unexplained**2).sum(axis=0) / (len(DESIGN) - len(FACTORS) - 1))
    print(f"mean: {scores.mean(axis=0).round(3)}; one run's standard deviation: {spread.round(3)}")
    print(f"a difference's standard error: {(2 * spread / np.sqrt(len(DESIGN))).round(3)}")
    for factor, (boxes, poses) in zip(FACTORS, effects, strict=True):
        print(f"{factor}: box AP {boxes:+.3f}, mean AR {poses:+.3f}")

    traced = DESIGN[:, 0] > 0
    cost = seconds[traced].mean() / seconds[~traced].mean()
    print(f"a traced frame takes {cost:.1f} times as long")
    if given.equal_time:
        fewer = np.array([measure(run, round(given.n / cost)) for run in runs[traced].tolist()])
        boxes, poses = fewer.mean(axis=0) - scores[~traced].mean(axis=0)
        print(f"traced, at equal time: box AP {boxes:+.3f}, mean AR {poses:+.3f}")


if __name__ == "__main__":
    main()
