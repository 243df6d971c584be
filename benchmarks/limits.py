"""The smallest error of one well-visible, asymmetric instance that each profile catches every time."""

import tempfile
from pathlib import Path

import click
import numpy as np

import posegen
from posegen.data.dataset import Dataset
from posegen.geometry.arrays import MM, Array
from posegen.geometry.transforms import pose, rotation, unit
from posegen.validation.checking.comparison import CalibratedProfile
from posegen.validation.checking.frame_checks import check_frame
from posegen.validation.checking.profiles import load_profile

SIZES = (0.005, 0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1, 2, 5, 10, 20, 50)


def moved(T: Array, kind: str, size: float, direction: Array, centre: Array) -> Array:
    if kind == "mm":
        return np.asarray(pose(t=direction * size * MM) @ T)
    R = rotation(direction, np.radians(size))
    return np.asarray(T @ pose(R, centre - R @ centre))


@click.command(help=__doc__)
@click.option("--objects", default="bracket")
def main(objects: str) -> None:
    with tempfile.TemporaryDirectory() as folder:
        dataset = Dataset(posegen.build(objects=objects, n=100, seed=7, out=Path(folder, "d")).path)
        models, frames = dataset.models(0), [dataset.reader(0).frame(index) for index in range(100)]
        cases = [
            (frame, index)
            for frame in frames
            for index, info in enumerate(frame.info or [])
            if (info.visib_fract or 0) > 0.9 and (info.px_count_visib or 0) > 1000
        ][:100]
        directions = unit(np.random.default_rng(0).normal(size=(len(cases), 3)))
        for name in ("strict", "synthetic", "sensor"):
            calibrated, limits = CalibratedProfile(load_profile(name)), []
            for kind in ("mm", "degrees"):
                place = 0
                for (frame, index), direction in zip(cases, directions, strict=True):
                    while place < len(SIZES):
                        poses, centre = frame.poses.copy(), models[frame.obj_ids[index]].centre
                        poses[index] = moved(poses[index], kind, SIZES[place], direction, centre)
                        if check_frame(frame.replace(poses=poses), models, calibrated, only=index).geometric:
                            break
                        place += 1
                limits.append(f"{SIZES[place] if place < len(SIZES) else f'over {SIZES[-1]}'} {kind}")
            click.echo(f"{name}: {', '.join(limits)} ({len(cases)} instances)")


if __name__ == "__main__":
    main()
