"""Runs of the command line, and edits to shards that use none of posegen's writers."""

import io
import json
import os
import shutil
import subprocess
import sys
import tarfile

import cv2
import numpy as np
import trimesh
from click.testing import CliRunner

from posegen.cli import cli
from posegen.data.dataset import Dataset


def run(*arguments):
    """An exception that the command lets escape, which a user would see as a traceback, fails the test."""
    return CliRunner().invoke(cli, [str(argument) for argument in arguments], catch_exceptions=False)


def run_process(*arguments, **environment):
    command = [sys.executable, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, env=os.environ | environment, timeout=300)


def frames_of(path):
    dataset = Dataset(path)
    return [dataset.reader(p).frame(i) for p in range(len(dataset.parts)) for i in range(len(dataset.reader(p).keys))]


def files(folder):
    return {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def members_of(shard):
    with tarfile.open(shard) as archive:
        return [(entry.name, archive.extractfile(entry).read()) for entry in archive]


def write_tar(path, members):
    with tarfile.open(path, "w") as archive:
        for name, data in members:
            entry = tarfile.TarInfo(name)
            entry.size = len(data)
            archive.addfile(entry, io.BytesIO(data))


def edited(dataset, out, name, change):
    """A copy in whose first shard one member is changed, and its checksum is not."""
    shutil.copytree(dataset, out)
    shard = out / "shard-000000.tar"
    write_tar(shard, [(n, change(data) if n == name else data) for n, data in members_of(shard)])
    return out


def in_json(change):
    def edit(data):
        value = json.loads(data)
        change(value)
        return json.dumps(value).encode()

    return edit


def decode_rle(rle):
    return np.repeat(np.arange(len(rle["counts"])) % 2, rle["counts"]).reshape(rle["size"], order="F").astype(bool)


def as_scenewise(dataset, root):
    """The shards as BOP's folders."""
    scene, tables = root / "train_pbr" / "000000", {}
    members = [member for shard in sorted(dataset.glob("*.tar")) for member in members_of(shard) if "." in member[0]]
    keys = list(dict.fromkeys(name.partition(".")[0] for name, _ in members))
    for kind in ("rgb", "depth", "mask", "mask_visib"):
        (scene / kind).mkdir(parents=True)
    for name, data in members:
        key, kind, suffix = name.split(".")
        image = keys.index(key)
        if kind in ("rgb", "depth"):
            (scene / kind / f"{image:06d}.{suffix}").write_bytes(data)
        elif kind.startswith("mask"):
            for index, rle in json.loads(data).items():
                cv2.imwrite(str(scene / kind / f"{image:06d}_{int(index):06d}.png"), decode_rle(rle) * np.uint8(255))
        elif kind != "meta":
            tables.setdefault(kind, {})[image] = json.loads(data)
    for kind, table in tables.items():
        (scene / f"scene_{kind}.json").write_text(json.dumps(table))
    shutil.copytree(dataset / "models", root / "models")
    return root


def chiral_part():
    """Three unequal arms along the axes, in millimetres."""
    arms = [[(0, 0, 0), (60, 10, 10)], [(0, 10, 0), (10, 40, 10)], [(50, 0, 10), (60, 10, 30)]]
    return trimesh.util.concatenate([trimesh.creation.box(bounds=bounds) for bounds in arms])
