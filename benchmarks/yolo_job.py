"""Runs the README's YOLO job on a part, and gives its CPU time, its mAP and the recall of the poses from its keypoints.

`posegen` and Ultralytics' `yolo` must be on the PATH. If OUT already holds the trained model, it is only scored.
"""

import argparse
import csv
import json
import re
import resource
import shlex
import shutil
import subprocess
from collections.abc import Iterator
from pathlib import Path

import numpy as np

import posegen
from posegen.data.stored import image_of
from posegen.formats.results import Result, write_results
from posegen.geometry.near_symmetries import near_symmetries
from posegen.geometry.surface import Surface

ROOT = Path(__file__).parent.parent
WEIGHTS = "runs/pose/train/weights/best.pt"


def run_job(part: Path, out: Path) -> None:
    (out / "datasets").mkdir(parents=True)
    shutil.copy(ROOT / "datasets/close-up.toml", out / "datasets")
    shutil.copy(part, out / "part.stl")
    blocks = re.findall(r"```sh\n(.*?)```", (ROOT / "README.md").read_text(), re.DOTALL)
    for line in next(block for block in blocks if "yolo pose train" in block).splitlines():
        if not line.startswith("pip "):
            subprocess.run(shlex.split(line, comments=True), cwd=out, check=True)
            usage = resource.getrusage(resource.RUSAGE_CHILDREN)
            print(f"{(usage.ru_utime + usage.ru_stime) / 60:.1f} CPU minutes after: {line}", flush=True)


def poses(out: Path, shape: tuple[int, int]) -> Iterator[Result]:
    """From the rows that `yolo predict` saves: class, box, keypoints and confidence."""
    solver = posegen.KeypointSolver(out / "exports/part")
    for path in sorted(out.glob("runs/pose/predict/labels/*.txt")):
        for row in np.loadtxt(path, ndmin=2):
            T_cam_obj = solver.pose(row[0], row[5:-1].reshape(-1, 3) * (*shape[::-1], 1), shape)
            if T_cam_obj is not None:
                yield Result(image_of(path.stem), 1, row[-1], T_cam_obj)


def score(out: Path) -> None:
    with (out / "runs/pose/train/results.csv").open() as file:
        *_, last = csv.DictReader(file)
    print({key: value for key, value in last.items() if "mAP" in key})
    if not (out / "runs/pose/predict").exists():
        command = f"yolo pose predict model={WEIGHTS} source=exports/part/images/val conf=0.05 save=False"
        subprocess.run([*command.split(), "save_txt", "save_conf", "verbose=False"], cwd=out, check=True)
    dataset = out / "datasets/part"
    frames = posegen.load(dataset)
    write_results(out / "poses.csv", poses(out, frames[0].stored.shape), {"true_boxes": False})
    held_out = [image_of(path.stem) for path in sorted(out.glob("exports/part/images/val/*"))]
    targets = out / "targets.json"
    targets.write_text(json.dumps([{"scene_id": scene, "im_id": image} for scene, image in held_out]))
    print(posegen.score(dataset, out / "poses.csv", targets=targets))

    print("With its near symmetries counted as symmetries:")
    models = shutil.copytree(dataset / "models", out / "nearly-symmetric", dirs_exist_ok=True)
    (model,) = frames.models()
    near = near_symmetries(Surface(model.mesh))
    (models / "models_info.json").write_text(json.dumps({"1": model.info | near.as_bop()}))
    print(posegen.score(dataset, out / "poses.csv", targets=targets, models=models))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", type=Path, help="an STL file in millimetres")
    parser.add_argument("out", type=Path)
    given = parser.parse_args()
    if not (given.out / WEIGHTS).exists():
        run_job(given.part, given.out)
    score(given.out)


if __name__ == "__main__":
    main()
