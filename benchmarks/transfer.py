"""Trains the estimator on path-traced frames and on posegen's, and scores each on LM-O's real photographs.

It keeps everything in OUT, and goes on from what it finds there.
"""

import argparse
import json
import statistics
from pathlib import Path

import posegen
from posegen.data.manifest import read_manifest

RECIPE = Path(__file__).parent.parent / "datasets/lmo.toml"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("lmo", type=Path, help="BOP's LM-O folder, with models, camera.json and a test split")
    parser.add_argument("traced", type=Path, help="path-traced frames of the same models, as a BOP dataset")
    parser.add_argument("out", type=Path)
    parser.add_argument(
        "--minutes", type=float, default=10, help="of building, and of the training that sets the steps"
    )
    parser.add_argument("--seeds", type=int, default=3)
    given = parser.parse_args()
    lmo, out, models = given.lmo, given.out, given.lmo / "models"

    def build(name: str, frames: int) -> float:
        """Seconds, remembered from the run that built it."""
        if not read_manifest(out / name):
            done = posegen.build(RECIPE, objects=models, camera=lmo / "camera.json", n=frames, out=out / name)
            (out / f"{name}.json").write_text(json.dumps(done.seconds))
        return float(json.loads((out / f"{name}.json").read_text()))

    build("warm-up", 1)
    few = len(posegen.load(given.traced, models=models))
    short, longer = build("few", few), build("pace", 3 * few)
    frames = few + int((0.95 * 60 * given.minutes - short) * 2 * few / (longer - short))
    print(f"{frames:,} frames took {build('many', frames):.0f} s", flush=True)

    # The slowest of the three to train on sets the steps for all.
    steps = posegen.train(out / "many", out / "many-0.safetensors", minutes=given.minutes, detector=False).steps
    sources, scores = {"traced": given.traced, "few": out / "few", "many": out / "many"}, dict[str, list[float]]()
    for seed in range(given.seeds):
        for name, source in sources.items():
            checkpoint, results = (out / f"{name}-{seed}.{suffix}" for suffix in ("safetensors", "csv"))
            own_models = models if name == "traced" else None
            posegen.train(source, checkpoint, steps=steps, seed=seed, detector=False, models=own_models)
            posegen.predict(checkpoint, lmo, results)
            row = posegen.score(lmo, results).rows[0].data
            scores.setdefault(name, []).append((row["ar_mssd"] + row["ar_mspd"]) / 2)
            print(
                f"{name}, seed {seed}, {steps} steps: AR_MSSD {row['ar_mssd']:.3f}, AR_MSPD {row['ar_mspd']:.3f}",
                flush=True,
            )
    for name, values in scores.items():
        mean, ratio = statistics.mean(values), statistics.mean(values) / statistics.mean(scores["traced"])
        print(f"{name}: {mean:.3f} ({min(values):.3f} to {max(values):.3f}), {ratio:.2f} times the traced frames'")


if __name__ == "__main__":
    main()
