"""FoundationPose's demo layout: one folder for each instance of a sequence, from the frame where it first shows.

The demo tracks from frame to frame, so a frame that is not part of a video is a sequence of its own.
"""

import io
import itertools
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from posegen.exports.common import ExportFrame, Format, Plan, link, put, write_models
from posegen.formats.images import encode_mask, encode_png
from posegen.formats.model_ply import model_name
from posegen.geometry.arrays import MM, Array


def write(plan: Plan, items: Iterator[ExportFrame]) -> list[tuple[Path, int]]:
    """Returns each folder with its object."""
    made = []
    for name, group in itertools.groupby(items, _sequence):
        folders: dict[int, Path] = {}
        for item in group:
            for instance in (instance for instance in item.seen if instance.instance_id not in folders):
                folders[instance.instance_id] = folder = plan.out / item.split / f"{name}_{instance.instance_id:06d}"
                put(folder / "cam_K.txt", _text(item.frame.K))
                made.append((folder, instance.obj_id))
            stem, first = f"{item.ids[1]:06d}", None
            for instance in (instance for instance in item.frame.instances if instance.instance_id in folders):
                folder = folders[instance.instance_id]
                put(folder / "masks" / f"{stem}.png", encode_mask(instance.mask_visib))
                put(folder / "annotated_poses" / f"{stem}.txt", _text(instance.T_cam_obj))
                if first is None:
                    put((first := folder) / "rgb" / f"{stem}.png", item.colour_png())
                    put(first / "depth" / f"{stem}.png", encode_png(item.depth_in(1.0)))
                for kind in ("rgb", "depth") if folder != first else ():
                    link(first / kind / f"{stem}.png", folder / kind / f"{stem}.png")
    return made


def finish(plan: Plan, results: Iterator[list[tuple[Path, int]]]) -> None:
    write_models(plan, plan.out / "models")
    meshes = {obj_id: _write_obj(plan.out, obj_id) for obj_id in plan.names}
    for folder, obj_id in (pair for made in results for pair in made):
        for file in meshes[obj_id]:
            link(file, folder / "mesh" / file.name)


def _sequence(item: ExportFrame) -> str:
    return f"{item.ids[0]:06d}" if "time" in item.frame.meta.get("sampled", {}) else item.frame.key


def _text(matrix: Array) -> bytes:
    np.savetxt(buffer := io.BytesIO(), matrix)
    return buffer.getvalue()


def _write_obj(out: Path, obj_id: int) -> list[Path]:
    """In metres, as one mesh with a texture or vertex colours."""
    import trimesh
    from PIL import Image

    from posegen.formats.meshes.files import read_mesh

    mesh = read_mesh(out / "models" / model_name(obj_id), confined=True).mesh
    solid = trimesh.Trimesh(mesh.vertices * MM, mesh.faces, vertex_colors=mesh.colours, process=False)
    if mesh.texture is not None:
        material = trimesh.visual.material.SimpleMaterial(Image.fromarray(mesh.texture), diffuse=[255] * 4)
        solid.visual = trimesh.visual.TextureVisuals(mesh.uv, material)
    (folder := out / "meshes" / model_name(obj_id, "")).mkdir(parents=True)
    solid.export(folder / "textured_simple.obj", include_normals=True)
    return sorted(folder.iterdir())


FORMAT = Format(write, finish)
