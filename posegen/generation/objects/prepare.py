"""Computes once what scenes need of an object: its shipped model, its symmetries and its collision shapes.

Heavy libraries are imported on use, since a build's parent process only looks objects up in the cache.
"""

import hashlib
import json
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from msgspec.structs import replace as replace_spec

from posegen.data.models import model_id
from posegen.errors import InputError
from posegen.formats import images
from posegen.formats.model_ply import model_name, read_ply, write_ply
from posegen.generation.objects.builtins import BUILT_IN
from posegen.generation.objects.cache import UNREADABLE, entry_name, save_arrays
from posegen.generation.objects.coarse import coarse_mesh
from posegen.generation.objects.prepared import PreparedObject
from posegen.generation.objects.sources import ObjectSource
from posegen.geometry.arrays import MM, UNITS, Array
from posegen.geometry.extent import measure
from posegen.geometry.mesh import Mesh
from posegen.geometry.symmetries import Symmetries
from posegen.geometry.transforms import nearest_rotation, pose, unit
from posegen.recipe.schema import GivenSymmetries
from posegen.runtime.store import sha256_of

_SIZE_RANGE = (0.001, 100.0)  # metres; outside it the unit is surely wrong


class _Original(NamedTuple):
    """What an object's source holds."""

    mesh: Mesh  # in metres
    symmetries: Symmetries | None  # if it declares any
    sidecars: list[Path]  # the other files that were read
    warnings: list[str]


def cached(source: ObjectSource, folder: Path) -> PreparedObject | None:
    """Look an object up in the cache. There is none if it, or a file that it was made from, has changed."""
    entry = _entry(source, folder)
    try:
        with np.load(entry) as arrays:
            about = json.loads(arrays["about"].tobytes())
    except UNREADABLE:
        return None
    sidecars = about.pop("sidecars")
    if any(sha256_of(Path(name)) != sha256 for name, sha256 in sidecars.items()):
        return None
    return PreparedObject(source, entry, **about)


def prepare(source: ObjectSource, folder: Path) -> PreparedObject:
    """Prepare an object, and keep it in the cache in `folder`."""
    from posegen.data.model_info import symmetry_problems

    original = read_source(source)
    mesh = original.mesh
    if source.spec.colour is not None:
        mesh = mesh.painted(np.array(source.spec.colour).reshape(-1, 3).mean(axis=0))
    ply = write_ply(mesh, model_name(source.obj_id, ".png"))
    # From here on the mesh is the one that the PLY holds, rounding included.
    mesh = replace(read_ply(ply), texture=mesh.texture)
    info = measure(mesh)
    symmetries = _symmetries(source, mesh, original.symmetries, info["diameter"] * MM).as_bop()
    warnings = list(original.warnings)
    for problem in symmetry_problems(mesh, symmetries):
        warnings.append(f"{problem}. Correct it, or the dataset will not verify, export or score")

    texels = b"" if mesh.texture is None else mesh.texture.tobytes()
    about: dict[str, Any] = {
        "info": info | symmetries,
        "sha256": hashlib.sha256(ply).hexdigest(),
        "texture_sha256": hashlib.sha256(texels).hexdigest(),
        "warnings": [f"{source.path or source.name}: {warning}" for warning in warnings],
    }
    finish = original.mesh.finish
    if finish is not None:
        about["finish"] = {name: value for name, value in vars(finish).items() if name != "maps"}
        about["finish"]["sha256"] = finish_digest(original.mesh)
    sidecars = {str(path): sha256_of(path) for path in original.sidecars}
    files = {"ply": ply, "about": json.dumps(about | {"sidecars": sidecars}).encode()}
    if mesh.texture is not None:
        files["png"] = images.encode_png(mesh.texture)
    arrays = {name: np.frombuffer(data, np.uint8) for name, data in files.items()}
    if original.mesh.corner_normals is not None:
        arrays["corner_normals"] = original.mesh.corner_normals
    if finish is not None and finish.maps is not None:
        arrays |= {"finish_maps": finish.maps, "finish_uv": np.asarray(original.mesh.finish_uv)}
    entry = _entry(source, folder)
    save_arrays(entry, arrays | _shapes(mesh, source.concave))
    return PreparedObject(source, entry, **about)


def finish_digest(mesh: Mesh) -> str:
    """The SHA-256 of a mesh's finish."""
    assert mesh.finish is not None
    values = [*vars(mesh.finish).values(), mesh.finish_uv]
    return hashlib.sha256(b"".join(np.asarray(value).tobytes() for value in values if value is not None)).hexdigest()


def _shapes(mesh: Mesh, concave: bool) -> dict[str, Any]:
    """The arrays that describe a mesh's shape, by their names in the cache."""
    from posegen.generation.objects.collision import reduced_hull, resting_directions
    from posegen.generation.objects.decomposition import convex_parts
    from posegen.generation.objects.sidedness import outward_faces

    faces, one_sided = outward_faces(mesh)
    coarse = coarse_mesh(Mesh(mesh.vertices, faces))
    hull = reduced_hull(mesh.vertices)
    parts = convex_parts(mesh) if concave else [hull]
    return {
        "outward_faces": faces,
        "one_sided": one_sided,
        "centre": coarse.centre,
        "coarse_vertices": coarse.vertices,
        "coarse_faces": coarse.faces,
        "coarse_error": coarse.error,
        "hull": hull,
        "resting": resting_directions(hull),
        **{f"part{index:03d}": part for index, part in enumerate(parts)},
    }


def _symmetries(source: ObjectSource, mesh: Mesh, declared: Symmetries | None, diameter: float) -> Symmetries:
    from posegen.generation.objects.symmetry_search import find_symmetries

    given = source.spec.symmetries
    if not isinstance(given, str):
        return _checked_symmetries(given, source.name)
    if given == "none":
        return Symmetries()
    if given == "auto" and declared is not None:
        return declared
    if source.recoloured:
        mesh = Mesh(mesh.vertices, mesh.faces)
    return find_symmetries(mesh, diameter)


def _checked_symmetries(given: GivenSymmetries, name: str) -> Symmetries:
    matrices = [np.reshape(values, (4, 4)) for values in given.discrete]
    rigid = all(np.allclose(T, pose(nearest_rotation(T[:3, :3]), T[:3, 3]), atol=1e-3) for T in matrices)
    if not rigid or not all(any(spin.axis) for spin in given.continuous):
        raise InputError(f"the symmetries of {name} must be rigid 4x4 matrices, row by row, and axes of some length.")
    return Symmetries(matrices, [(unit(np.array(spin.axis)), np.array(spin.offset)) for spin in given.continuous])


def _entry(source: ObjectSource, folder: Path) -> Path:
    content = None if source.path is None else (sha256_of(source.path), source.path.resolve())
    spec = replace_spec(source.spec, copies=None, material=None, roughness=None, metallic=None)
    return folder / entry_name(replace(source, name="", spec=spec), content)


def read_source(source: ObjectSource) -> _Original:
    if source.path is None:
        mesh, symmetries = BUILT_IN[source.spec.source]()
        return _Original(mesh, symmetries, [], [])
    if source.body is not None:
        from posegen.generation.objects.mjcf import load_mjcf_scene

        mesh = load_mjcf_scene(source.path).body_mesh(source.body, source.labelled_bodies)
        return _Original(mesh, None, [], [])
    return _read_file(source, source.path)


def _read_file(source: ObjectSource, path: Path) -> _Original:
    from posegen.formats.meshes.files import read_mesh

    file = read_mesh(path, confined=model_id(path.name) is not None)
    extent = np.ptp(file.mesh.bounds, axis=0)
    choices = _unit_choices(extent)
    if source.unit is None:
        raise InputError(f"{path} does not say its unit. Pass the flag that gives its true size:{choices}")
    if not _SIZE_RANGE[0] <= np.linalg.norm(extent) * source.unit <= _SIZE_RANGE[1]:
        raise InputError(
            f"{path} in {source.spec.units or 'its stated unit'} is outside the limits of 1 mm to 100 m. Set "
            f"its units in the recipe, or with the flag:{choices}"
        )
    try:
        symmetries = None if source.declared is None else Symmetries.from_bop(source.declared)
    except (ValueError, TypeError, KeyError):
        raise InputError(f"models_info.json beside {path} has malformed symmetries. Correct them.") from None
    mesh = replace(file.mesh, vertices=file.mesh.vertices * source.unit)
    return _Original(mesh, symmetries, file.sources, file.warnings)


def _unit_choices(extent: Array) -> str:
    """A line for each value of --units, with the size that the mesh would then have."""
    lines = []
    for name, metres in UNITS.items():
        sides = " x ".join(_length_text(side) for side in extent * metres / MM)
        lines.append(f"\n  --units {name:2}  {sides} mm")
    return "".join(lines)


def _length_text(length: float) -> str:
    if length >= 1000:
        return f"{length:,.0f}"
    return f"{length:,.2f}".removesuffix(".00")
