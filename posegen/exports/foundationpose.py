"""FoundationPose's demo layout: one folder for each instance of a sequence, from the frame where it first shows.

The demo tracks from frame to frame, so a frame that is not part of a video is a sequence of its own.
"""

import io
import itertools
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from posegen.data.scenes import EXACT_DEPTH
from posegen.exports.common import ExportEntry, Format, Plan, link, put, write_models
from posegen.formats.images import encode_mask, encode_png
from posegen.formats.model_ply import model_name
from posegen.geometry.arrays import MM, Array


def write(plan: Plan, entries: Iterator[ExportEntry]) -> list[tuple[Path, int]]:
    """Write the sequences. Return each folder with its object's id."""
    made = []
    for name, sequence in itertools.groupby(entries, _sequence_name):
        folders: dict[int, Path] = {}  # by instance id
        for entry in sequence:
            for instance in entry.seen:
                if instance.instance_id not in folders:
                    folder = plan.out / entry.split / f"{name}_{instance.instance_id:06d}"
                    folders[instance.instance_id] = folder
                    put(folder / "cam_K.txt", _text(entry.frame.K))
                    made.append((folder, instance.obj_id))
            _write_frame(entry, folders)
    return made


def finish(plan: Plan, results: Iterator[list[tuple[Path, int]]]) -> None:
    """Write the models, and link each folder to its own."""
    write_models(plan, plan.out / "models")
    meshes = {obj_id: _write_obj(plan.out, obj_id) for obj_id in plan.names}
    for folder, obj_id in itertools.chain.from_iterable(results):
        for file in meshes[obj_id]:
            link(file, folder / "mesh" / file.name)


def _write_frame(entry: ExportEntry, folders: dict[int, Path]) -> None:
    """Add the frame to the folder of each instance that has one. They share one copy of the images."""
    stem = f"{entry.image_id:06d}"
    first = None
    pictures: dict[str, bytes] = {}
    for instance in entry.frame.instances:
        folder = folders.get(instance.instance_id)
        if folder is None:
            continue
        put(folder / "masks" / f"{stem}.png", encode_mask(instance.mask_visib))
        put(folder / "annotated_poses" / f"{stem}.txt", _text(instance.T_cam_obj))
        if first is None:
            first = folder
            pictures = {"rgb": entry.colour_png(), "depth": encode_png(entry.depth_in(1.0))}
            if exact := entry.exact_depth_png(1.0):
                pictures[EXACT_DEPTH] = exact
            for kind, data in pictures.items():
                put(folder / kind / f"{stem}.png", data)
        elif folder != first:
            for kind in pictures:
                link(first / kind / f"{stem}.png", folder / kind / f"{stem}.png")


def _sequence_name(entry: ExportEntry) -> str:
    is_video = "time" in entry.frame.meta.get("sampled", {})
    return f"{entry.scene_id:06d}" if is_video else entry.frame.key


def _text(matrix: Array) -> bytes:
    buffer = io.BytesIO()
    np.savetxt(buffer, matrix)
    return buffer.getvalue()


def _write_obj(out: Path, obj_id: int) -> list[Path]:
    """Write a model in metres, as one mesh with a texture or vertex colours. Return its files."""
    import trimesh
    from PIL import Image

    from posegen.formats.meshes.files import read_mesh

    mesh = read_mesh(out / "models" / model_name(obj_id), confined=True).mesh
    solid = trimesh.Trimesh(mesh.vertices * MM, mesh.faces, vertex_colors=mesh.colours, process=False)
    if mesh.texture is not None:
        material = trimesh.visual.material.SimpleMaterial(Image.fromarray(mesh.texture), diffuse=[255] * 4)
        solid.visual = trimesh.visual.TextureVisuals(mesh.uv, material)
    folder = out / "meshes" / model_name(obj_id, "")
    folder.mkdir(parents=True)
    solid.export(folder / "textured_simple.obj", include_normals=True)
    return sorted(folder.iterdir())


FORMAT = Format(write, finish, pinhole_only=True, one_camera=True)
