"""Times every command and public function beside a baseline, on a small input and on one ten times as large."""

import math
import re
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass, field
from importlib.util import find_spec
from pathlib import Path

import click
from measure import SCRIPT, measure, measure_afresh

import posegen
from posegen.data.stored import image_of
from posegen.exports import FORMATS
from posegen.formats.results import Result, write_results
from posegen.geometry.transforms import pose
from posegen.runtime.workers import core_count

HERE = Path(__file__).parent
OBJECTS = "puck,block"
SHARD = 125
Command = list[object]  # Python's arguments

_LOOPS = {
    "`load`": ("", "f.rgb, f.depth, f.K, [(i.T_cam_obj, i.mask, i.mask_visib) for i in f.instances]", ""),
    "`depth_noise`": ("depth_noise=True", "f.rgb, f.depth", "noise"),
    "`normals`": ("", "f.rgb, f.normals()", "normals"),
    "`object_coordinates`": ("", "f.rgb, [i.object_coordinates() for i in f.instances]", "coordinates"),
    "`crop`, `keypoints`": ("", "[(i.crop(), i.keypoints()) for i in f.instances]", "crops"),
}
_LOADER = """import torch, posegen.torch as p
for _ in torch.utils.data.DataLoader(p.FrameDataset({data!r}), 8, num_workers={workers}, collate_fn=p.collate): pass"""
_COPY = """import pathlib, shutil
for shard in pathlib.Path({data!r}).glob("*.tar"): shard.read_bytes()
shutil.copytree({out!r}, {out!r} + "-copy")"""


@dataclass
class Row:
    name: str
    amount: str
    ours: Command
    baseline: list[Command]  # whose times add up
    copied: Command = field(default_factory=list)  # reads the input's bytes and writes the output's


class Inputs:
    def __init__(self, folder: Path, n: int, seed: int) -> None:
        self.n, self.seed, self.workers = n, seed, core_count()
        self.data, self.broken, self.results = (folder / f"{name}-{n}" for name in ("data", "broken", "results"))
        self.out, self.checkpoint = folder / "scratch" / "out", folder / "checkpoint"
        posegen.build(objects=OBJECTS, n=n, seed=seed, shard_size=SHARD, out=self.data)
        posegen.inject("camera-axes", self.data, self.broken)
        instances = [(f.key, i.obj_id, i.T_cam_obj) for f in posegen.load(self.data) for i in f.instances]
        write_results(self.results, (Result(image_of(k), i, 1, pose(t=0.001) @ T) for k, i, T in instances), {})
        self.boxes = len(instances)
        if find_spec("torch") and not self.checkpoint.exists():
            measure(*self.cli("train", self.data, "--steps", 200, "--out", self.checkpoint))

    def cli(self, *arguments: object) -> Command:
        return ["-m", "posegen", *arguments]

    def plain(self, job: str, argument: object = "", workers: int = 0) -> list[Command]:
        return [[HERE / "plain.py", job, workers or self.workers, self.data, self.out, argument]]

    def bare(self, job: str, count: int) -> list[Command]:
        return [[HERE / "bare.py", job, count, self.out]]

    def script(self, frames: int) -> list[Command]:
        return [[SCRIPT, "tuned", self.out, "--n", frames, "--workers", self.workers]]

    def rows(self) -> Iterator[Row]:
        n, data, out, cli, plain, frames = self.n, self.data, self.out, self.cli, self.plain, f"{self.n:,} frames"
        yield Row("`--help`", "", cli("--help"), [["-c", "import click"]])
        yield Row("`doctor`", "", cli("doctor"), self.script(self.workers))
        settings = f"objects={OBJECTS!r}, n={n}, seed={self.seed}"
        calls = {"build": f"posegen.build({settings}, out={str(out)!r})", "stream": f"all(posegen.stream({settings}))"}
        for name, code in calls.items():
            yield Row(f"`{name}`", frames, ["-c", f"import posegen\n{code}"], self.script(n))
        yield Row("`verify`", frames, cli("verify", data), plain("decode"))
        yield Row("`inject`", frames, cli("inject", "camera-axes", data, out), plain("rewrite"))
        yield Row("`repair`", frames, cli("repair", self.broken, out), plain("rewrite", "checked"))
        pictures = math.ceil(24 * SHARD / n)
        yield Row("`view`", frames, cli("view", data, "--out", out), plain("view", pictures, workers=1))
        for name in (*FORMATS, "bop --xyz"):
            copy: Command = ["-c", _COPY.format(data=str(data), out=str(out))]
            yield Row(f"`export {name}`", frames, cli("export", *name.split(), data, out), plain("export", name), copy)
        for name, (options, body, extra) in _LOOPS.items():
            code = f"import posegen\nfor f in posegen.load({str(data)!r}, {options}): {body}"
            yield Row(name, frames, ["-c", code], plain("decode", extra, workers=1))
        for name, rounds in (("centroid", 0), ("fit", 20), ("calibrated", 20)):
            yield Row(f"`track`, {name}", frames, cli("track", data, "--tracker", name), plain("track", rounds))
        yield Row("`score`", frames, cli("score", data, self.results), plain("score"))
        episodes = max(n // 100, 1)
        pushing = cli("push", "--reference", "--episodes", episodes)
        yield Row("`push`", f"{7 * episodes} episodes", pushing, self.bare("push", episodes))
        yield Row("`push --check`", "", cli("push", "--check"), self.bare("check_push", 0))
        if find_spec("lerobot"):
            recording = cli("record", out, "--episodes", episodes)
            yield Row("`record`", f"{episodes} episodes", recording, self.bare("record", episodes))
        if find_spec("torch"):
            yield from self._torch_rows(frames)

    def _torch_rows(self, frames: str) -> Iterator[Row]:
        n, data, out, cli, bare = self.n // 10, self.data, self.out, self.cli, self.bare
        loading: Command = ["-c", _LOADER.format(data=str(data), workers=self.workers)]
        yield Row("`FrameDataset`", frames, loading, self.plain("loader"))
        yield Row(
            "`train`", f"{n} steps", cli("train", data, "--steps", n, "--out", out, "--no-detector"), bare("train", n)
        )
        yield Row("`predict`", frames, cli("predict", self.checkpoint, data, "--out", out), bare("predict", self.boxes))
        testing = cli("axes", data, "--checkpoint", self.checkpoint, "--axis", "blur", "--n", n, "--true-boxes")
        yield Row("`axes`", f"3 x {n} frames", testing, self.script(3 * n) + bare("predict", 3 * self.boxes // 10))

    def run(self, row: Row) -> str:
        """Its cells."""
        ours = measure_afresh(self.out.parent, row.ours)
        copied = f" ({ours.seconds / measure(*row.copied).seconds:.0f})" if row.copied else ""
        theirs = sum(measure_afresh(self.out.parent, command).seconds for command in row.baseline)
        return f"{ours.seconds:.2f} | {ours.seconds / theirs:.2f}{copied} | {ours.peak_mb:.0f}"


@click.command(help=__doc__)
@click.option("--n", default=125, help="Frames of the small input.")
@click.option("--only", default="", metavar="REGEX", help="The rows to run.")
@click.option("--seed", default=0)
def main(n: int, only: str, seed: int) -> None:
    with tempfile.TemporaryDirectory() as folder:
        small, large = (Inputs(Path(folder), frames, seed) for frames in (n, 10 * n))
        click.echo("| | Small input | Seconds | Over the baseline's | MB | Ten times: seconds | Over | MB |")
        click.echo("|---" * 8 + "|")
        for row, larger in zip(small.rows(), large.rows(), strict=True):
            if re.search(only, row.name):
                small.run(row)  # It warms the caches.
                cells = small.run(row), large.run(larger) if row.amount else "| |"
                click.echo(f"| {row.name} | {row.amount} | {' | '.join(cells)} |")


if __name__ == "__main__":
    main()
