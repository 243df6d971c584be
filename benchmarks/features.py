"""Times the options for users' own cells and captures, on a small input and on one ten times as large."""

import re
import tempfile
from collections.abc import Iterator
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import click
import cv2
import numpy as np
import trimesh
from measure import Run, measure, measure_afresh

import posegen

OBJECTS = "bracket,nut"
_LENS = {"fx": 520, "fy": 520, "cx": 320, "cy": 240, "width": 640, "height": 480, "distortion": [-0.25, 0.08, 0, 0]}
_BESIDE = [[1, 0, 0, 0.05], [0, 1, 0, 0], [0, 0, 1, 0], [0, 0, 0, 1]]
_PLACEMENT = """def place(stage):
    return stage.settle([stage.pose(x=0.1 * i, z=0.1) @ stage.random_rotation() for i in range(len(stage.bodies))])
"""
Command = list[object]  # Python's arguments


def write_inputs(folder: Path) -> None:
    """A tote, a gripper, clutter, a panorama, a texture set and a placement."""
    rng = np.random.default_rng(0)
    walls = [((300, 200, 4), (0, 0, 2)), *(((300, 4, 90), (0, y, 45)) for y in (-98, 98))]
    walls += [((4, 200, 90), (x, 0, 45)) for x in (-148, 148)]
    boxes = [trimesh.creation.box(sides).apply_translation(middle) for sides, middle in walls]
    trimesh.util.concatenate(boxes).export(folder / "tote.stl")
    trimesh.creation.box((30, 40, 120)).export(folder / "gripper.stl")
    for name in ("clutter", "textures"):
        (folder / name).mkdir()
    for index in range(6):
        trimesh.creation.icosphere(4).apply_scale(rng.uniform(15, 40, 3)).export(folder / f"clutter/{index}.stl")
    for role in ("Color", "Roughness"):
        cv2.imwrite(
            folder / f"textures/Bench_{role}.jpg",
            cv2.resize(rng.integers(0, 256, (128, 128, 3), np.uint8), (2048, 2048)),
        )
    cv2.imwrite(folder / "hall.hdr", cv2.resize(rng.random((32, 64, 3), np.float32) ** 8 * 20, (2048, 1024)))
    (folder / "row.py").write_text(_PLACEMENT)


class Inputs:
    def __init__(self, folder: Path, n: int, seed: int) -> None:
        self.folder, self.n, self.seed = folder, n, seed
        self.out, self.checkpoint = folder / "scratch" / "out", folder / "checkpoint.safetensors"
        self.data, self.dope, self.photos = (folder / f"{name}-{n}" for name in ("data", "dope", "photos"))
        posegen.build(objects=OBJECTS, n=n, seed=seed, out=self.data)
        posegen.export("dope", self.data, self.dope)
        self.photos.mkdir()
        for frame in posegen.load(self.data)[: n // 5]:
            cv2.imwrite(self.photos / f"{frame.key}.jpg", cv2.cvtColor(frame.rgb, cv2.COLOR_RGB2BGR))
        np.savetxt(folder / "cam_K.txt", frame.K)
        if find_spec("torch") and not self.checkpoint.exists():
            measure("-m", "posegen", "train", self.data, "--steps", 20, "--out", self.checkpoint)

    def build(self, frames: int, **settings: Any) -> tuple[int, Command]:
        settings = {"objects": OBJECTS, "n": frames, "seed": self.seed, "out": str(self.out)} | settings
        return frames, ["-c", f"import posegen; posegen.build(**{settings!r})"]

    def rows(self) -> Iterator[tuple[str, tuple[int, Command]]]:
        n, data, out = self.n, self.data, self.out

        def file(name: str) -> str:
            return str(self.folder / name)

        def cli(*arguments: object, frames: int = n) -> tuple[int, Command]:
            return frames, ["-m", "posegen", *arguments]

        yield "`build`", self.build(n)
        yield "A lens", self.build(n, camera=_LENS)
        yield "A rig of two lenses", self.build(n, camera=[_LENS, _LENS | {"T_rig_cam": _BESIDE}])
        yield "`--material steel`", self.build(n, material="steel")
        yield "`--hdri`", self.build(n, hdri=file("hall.hdr"))
        yield "`--textures`, a PBR set", self.build(n, textures=file("textures"))
        yield "`--distractors`", self.build(n, distractors=file("clutter"), units="mm")
        yield "`--empty 0.2`", self.build(n, empty=0.2)
        yield "`[occlusion]`", self.build(n, occlusion={"mesh": file("gripper.stl"), "units": "mm"})
        yield "A placement in Python", self.build(n, scene=file("row.py:place"))
        yield "`--scene heap`, 20 parts", self.build(n // 2, scene="heap", copies=10)
        yield (
            "`--container`, 20 parts",
            self.build(n // 2, scene="bin", copies=10, container=file("tote.stl"), units="mm"),
        )
        yield "`--depth-sensor d435`", self.build(n // 10, depth_sensor="d435")
        if find_spec("mitsuba"):
            yield "`--renderer traced`", self.build(n // 10, renderer="traced")
        yield "`verify`", cli("verify", data)
        yield "`verify --html`", cli("verify", data, "--html", f"{out}.html")
        yield "`verify --labels`", cli("verify", data, "--labels", f"{out}.csv")
        yield "`verify`, DOPE's layout", cli("verify", self.dope)
        yield "`repair --refine`", cli("repair", data, out, "--refine")
        yield "`view`", cli("view", data, "--out", f"{out}.html")
        yield "`export yolo-pose --keypoints folded`", cli("export", "yolo-pose", data, out, "--keypoints", "folded")
        if find_spec("torch"):
            photos = self.photos, "--camera", file("cam_K.txt"), "--overlay", out
            yield "`predict --overlay`, photographs", cli("predict", self.checkpoint, *photos, frames=n // 5)

    def run(self, command: Command) -> Run:
        return measure_afresh(self.out.parent, command)


@click.command(help=__doc__)
@click.option("--n", default=50, help="Frames of the small input. Slow rows take a part of them.")
@click.option("--only", default="", metavar="REGEX", help="The rows to run.")
@click.option("--seed", default=0)
def main(n: int, only: str, seed: int) -> None:
    with tempfile.TemporaryDirectory() as folder:
        write_inputs(Path(folder))
        small, large = (Inputs(Path(folder), frames, seed) for frames in (n, 10 * n))
        click.echo("| | Frames | Seconds | MB | Ten times: seconds | MB | ms for each further frame |")
        click.echo("|---" * 7 + "|")
        for (name, (frames, few)), (_, (more, many)) in zip(small.rows(), large.rows(), strict=True):
            if re.search(only, name):
                small.run(few)  # It warms the caches.
                first, second = small.run(few), large.run(many)
                cells = " | ".join(f"{run.seconds:.1f} | {run.peak_mb:.0f}" for run in (first, second))
                further = 1000 * (second.seconds - first.seconds) / (more - frames)
                click.echo(f"| {name} | {frames} | {cells} | {further:.1f} |")


if __name__ == "__main__":
    main()
