"""Builds a recipe, trains on it, and scores the checkpoint on real photographs with no boxes given.

It keeps everything in OUT, and goes on from what it finds there.
"""

import argparse
import statistics
import time
from pathlib import Path
from typing import Any

import posegen


def recall(row: dict[str, Any]) -> str:
    mssd, mspd = row["ar_mssd"], row["ar_mspd"]
    return f"mean AR {(mssd + mspd) / 2:.3f} (MSSD {mssd:.3f}, MSPD {mspd:.3f})"


def seconds_per_photograph(checkpoint: Path, test: Path) -> float:
    estimator = posegen.Estimator(checkpoint)
    times = []
    for frame in posegen.load(test):
        rgb, depth = frame.rgb, frame.depth if estimator.needs_depth else None
        start = time.perf_counter()
        estimator.find(rgb, frame.camera, depth)
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("recipe", type=Path)
    parser.add_argument("test", type=Path, help="a BOP dataset of photographs, with their labels")
    parser.add_argument("out", type=Path)
    parser.add_argument("--objects", type=Path, help="if the recipe names none")
    parser.add_argument("--camera", type=Path, help="if the recipe names none")
    parser.add_argument("--n", type=int)
    parser.add_argument("--minutes", type=float, help="of training")
    parser.add_argument("--steps", type=int)
    parser.add_argument("--detections", type=Path, help="another detector's boxes, to estimate poses from as well")
    given = parser.parse_args()
    out = given.out
    checkpoint = out / "checkpoint.safetensors"

    print(posegen.build(given.recipe, objects=given.objects, camera=given.camera, n=given.n, out=out / "frames"))
    print(posegen.train(out / "frames", checkpoint, minutes=given.minutes, steps=given.steps))
    posegen.predict(checkpoint, given.test, out / "found.csv", detect=True, save_detections=out / "boxes.json")
    row = posegen.score(given.test, out / "found.csv", detections=out / "boxes.json").rows[0].data
    print(f"no boxes: {recall(row)}, 6D AP {row['ap']:.3f}")
    for kind in ("amodal", "visible"):
        print(f"  {kind} boxes: AP {row[f'box_ap_{kind}']:.3f}, AP50 {row[f'box_ap50_{kind}']:.3f}")
    if given.detections:
        posegen.predict(checkpoint, given.test, out / "given.csv", detections=given.detections)
        print(f"given boxes: {recall(posegen.score(given.test, out / 'given.csv').rows[0].data)}")
    print(f"a photograph takes {seconds_per_photograph(checkpoint, given.test):.2f} s, as the median")


if __name__ == "__main__":
    main()
