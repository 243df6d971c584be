"""Scenes placed by hand, and edits to shards that use none of posegen's writers."""

import io
import json
import os
import shutil
import subprocess
import sys
import tarfile
from pathlib import Path

import cv2
import numpy as np
import trimesh
from click.testing import CliRunner

from posegen.cli import cli
from posegen.data.dataset import Dataset
from posegen.data.encoding import encode_frame
from posegen.data.stored import StoredFrame
from posegen.generation import labels
from posegen.generation.building.job import ShippedMeshes
from posegen.generation.objects import shapes
from posegen.generation.objects.drawable import solid_drawable
from posegen.generation.objects.prepare import cached, prepare
from posegen.generation.objects.sources import find_sources
from posegen.generation.rendering.renderer import render
from posegen.generation.scene import Body, Light, Material, Room, Scene, View
from posegen.geometry.camera import Camera, intrinsics
from posegen.geometry.transforms import pose, unit
from posegen.recipe.loading import load_recipe
from posegen.validation.checks import check_frame
from posegen.validation.comparison import Standard
from posegen.validation.profiles import load_profile

OFF_CENTRE = Camera(intrinsics(410.0, 395.0, 171.3, 104.8), 320, 240)
STRICT = Standard(load_profile("strict"))
GREY = Material(np.full(3, 0.6))


def run(*arguments):
    result = CliRunner().invoke(cli, [str(argument) for argument in arguments], catch_exceptions=False)
    assert "Traceback" not in result.output
    return result


def run_process(*arguments, **environment):
    command = [sys.executable, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, env=os.environ | environment, timeout=300)


def models_of(objects, **settings):
    folder = Path(os.environ["POSEGEN_CACHE"])
    sources = find_sources(load_recipe(objects=objects, **settings))
    return [cached(source, folder) or prepare(source, folder) for source in sources]


def body(model, T):
    return Body(model.assets.drawable, T, Material() if model.assets.drawable.has_colours else GREY, model)


def obstacle(half, centre):
    return Body(solid_drawable(shapes.box(half)), pose(t=centre), GREY)


def scene_of(*bodies, low=(-3, -3, 0), high=(3, 3, 3), lights=None):
    if lights is None:
        lights = [Light(unit(np.array([0.6, 0.0, 1.0])), np.full(3, 0.8), 0.0)]
    room = Room(np.array(low, float), np.array(high, float), GREY, GREY, np.array([0, 0, 1e3]))
    return Scene(list(bodies), lights, np.full(3, 0.3), room)


def looking(eye, target, camera=OFF_CENTRE, up=(0, 0, 1)):
    back = unit(np.subtract(eye, target, dtype=float))
    right = unit(np.cross(up, back))
    return View(camera, pose(np.column_stack([right, np.cross(back, right), back]), eye))


def shoot(scene, view, depth_scale=0.1):
    """The images, and the frame as read back from its bytes."""
    images = render(scene, view, 2 * depth_scale / 1000)
    frame = labels.label("000000_000000", scene, view, images.depth, images.ids, depth_scale, {}, False)
    return images, StoredFrame.from_members(frame.key, encode_frame(frame.replace(rgb=images.rgbx)))


def failures(frame, models):
    return check_frame(frame, ShippedMeshes({model.obj_id: model for model in models}), STRICT).failures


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
