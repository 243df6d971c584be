"""Everything that is computed once for an object: its shipped model, its drawable and its collision shapes."""

import hashlib
import json
import uuid
import zipfile
from dataclasses import dataclass, fields, replace
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from posegen.data.models import model_id
from posegen.errors import InputError
from posegen.formats import images
from posegen.formats.model_ply import model_name, read_ply, write_ply
from posegen.generation.objects.builtins import BUILT_IN
from posegen.generation.objects.cache import entry_name
from posegen.generation.objects.sources import ObjectSource
from posegen.geometry.arrays import MM, UNITS, Array
from posegen.geometry.extent import measure
from posegen.geometry.mesh import Mesh
from posegen.geometry.symmetries import Symmetries
from posegen.geometry.transforms import nearest_rotation, pose, unit
from posegen.runtime.store import sha256_of

if TYPE_CHECKING:
    from posegen.generation.objects.drawable import Drawable

_SIZE_RANGE = (0.001, 100.0)  # metres; outside it the unit is surely wrong


@dataclass(frozen=True)
class Assets:
    """The arrays that scenes need of a prepared object."""

    mesh: Mesh  # as shipped
    drawable: "Drawable"
    hull: Array
    parts: list[Array]  # convex, for piles
    resting: Array  # per stable pose, the direction that points down and how often it is drawn


@dataclass(frozen=True)
class PreparedObject:
    """A prepared object. It is small; its arrays stay in the cache until a scene needs them."""

    source: ObjectSource
    entry: Path
    info: dict[str, Any]  # its entry in models_info.json
    sha256: str  # of the shipped PLY
    texture_sha256: str
    warnings: list[str]

    @property
    def obj_id(self) -> int:
        return self.source.obj_id

    @property
    def name(self) -> str:
        return self.source.name

    @property
    def diameter(self) -> float:
        return float(self.info["diameter"]) * MM

    @property
    def assets(self) -> Assets:
        return _load_assets(self.entry)

    def shipped_file(self, suffix: str) -> bytes | None:
        """Its ".ply", or its ".png" if it has a texture."""
        with np.load(self.entry) as entry:
            return bytes(entry[suffix[1:]].tobytes()) if suffix[1:] in entry else None


def cached(source: ObjectSource, folder: Path) -> PreparedObject | None:
    """The prepared object, unless it or a file that it was made from has changed."""
    path = _entry(source, folder)
    try:
        with np.load(path) as entry:
            about = json.loads(entry["about"].tobytes())
    except (OSError, ValueError, EOFError, zipfile.BadZipFile):
        return None
    if any(sha256_of(Path(name)) != value for name, value in about.pop("sidecars").items()):
        return None
    return PreparedObject(source, path, **about)


def prepare(source: ObjectSource, folder: Path) -> PreparedObject:
    from posegen.data.model_info import symmetry_problems
    from posegen.generation.objects.collision import convex_parts, reduced_hull, resting_directions
    from posegen.generation.objects.drawable import make_drawable
    from posegen.generation.objects.sidedness import orient

    mesh, declared, sidecars, warnings = _read(source)
    if source.spec.colour is not None:
        mesh = mesh.painted(source.spec.colour)
    ply = write_ply(mesh, model_name(source.obj_id, ".png"))
    # From here on the mesh is the one that the PLY holds, rounding included.
    mesh = replace(read_ply(ply), texture=mesh.texture)
    info = measure(mesh)
    symmetries = _symmetries(source, mesh, declared, info["diameter"] * MM).as_bop()
    for problem in symmetry_problems(mesh, symmetries):
        warnings = [*warnings, f"{problem}. Correct it, or the dataset will not verify, export or score"]
    about = {
        "info": info | symmetries,
        "sha256": hashlib.sha256(ply).hexdigest(),
        "texture_sha256": hashlib.sha256(b"" if mesh.texture is None else mesh.texture.tobytes()).hexdigest(),
        "warnings": [f"{source.path or source.name}: {warning}" for warning in warnings],
    }
    drawable = make_drawable(mesh, *orient(mesh))
    files = {"ply": ply, "about": json.dumps(about | {"sidecars": {str(p): sha256_of(p) for p in sidecars}}).encode()}
    if mesh.texture is not None:
        files["png"] = images.encode_png(mesh.texture)
    arrays: dict[str, Any] = {name: np.frombuffer(data, np.uint8) for name, data in files.items()}
    arrays |= {field.name: getattr(drawable, field.name) for field in fields(drawable) if field.name != "texture"}
    path = _entry(source, folder)
    draft = path.with_suffix(f".{uuid.uuid4().hex}.npz")
    hull = reduced_hull(mesh.vertices)
    arrays |= {f"part{index:03d}": part for index, part in enumerate(convex_parts(mesh) if source.concave else [hull])}
    try:
        np.savez(draft, hull=hull, resting=resting_directions(hull), **arrays)
        draft.replace(path)
    except OSError as error:
        draft.unlink(missing_ok=True)
        raise InputError(f"cannot write into {folder}: {error.strerror}. Make room, or set POSEGEN_CACHE.") from None
    return PreparedObject(source, path, **about)  # type: ignore[arg-type]


def _symmetries(source: ObjectSource, mesh: Mesh, declared: Symmetries | None, diameter: float) -> Symmetries:
    from posegen.generation.objects.symmetry_search import find_symmetries

    given = source.spec.symmetries
    if not isinstance(given, str):
        matrices = [np.reshape(values, (4, 4)) for values in given.discrete]
        rigid = all(np.allclose(T, pose(nearest_rotation(T[:3, :3]), T[:3, 3]), atol=1e-3) for T in matrices)
        if not rigid or not all(any(spin.axis) for spin in given.continuous):
            raise InputError(
                f"the symmetries of {source.name} must be rigid 4x4 matrices, row by row, and axes of some length."
            )
        return Symmetries(matrices, [(unit(np.array(spin.axis)), np.array(spin.offset)) for spin in given.continuous])
    if given == "none":
        return Symmetries()
    if given == "auto" and declared is not None:
        return declared
    return find_symmetries(Mesh(mesh.vertices, mesh.faces) if source.recoloured else mesh, diameter)


def _entry(source: ObjectSource, folder: Path) -> Path:
    content = source.path and (sha256_of(source.path), source.path.resolve())
    return folder / entry_name(replace(source, name=""), content)


def _read(source: ObjectSource) -> tuple[Mesh, Symmetries | None, list[Path], list[str]]:
    if source.path is None:
        return *BUILT_IN[source.spec.source](), [], []
    if source.body is not None:
        from posegen.generation.objects.mjcf import load_mjcf_scene

        return load_mjcf_scene(source.path).body_mesh(source.body, source.context[1:]), None, [], []
    from posegen.formats.meshes.files import read_mesh

    file = read_mesh(source.path, confined=model_id(source.path.name) is not None)
    extent = np.ptp(file.mesh.bounds, axis=0)
    sizes = {
        name: [f"{side:,.{0 if side >= 1000 else 2}f}".removesuffix(".00") for side in extent * m / MM]
        for name, m in UNITS.items()
    }
    choices = "".join(f"\n  --units {name:2}  {' x '.join(sides)} mm" for name, sides in sizes.items())
    if source.unit is None:
        raise InputError(f"{source.path} does not say its unit. Pass the flag that gives its true size:{choices}")
    if not _SIZE_RANGE[0] <= np.linalg.norm(extent) * source.unit <= _SIZE_RANGE[1]:
        raise InputError(
            f"{source.path} in {source.spec.units or 'its stated unit'} is outside the limits of 1 mm to 100 m. Set "
            f"its units in the recipe, or with the flag:{choices}"
        )
    try:
        symmetries = None if source.declared is None else Symmetries.from_bop(source.declared)
    except (ValueError, TypeError, KeyError):
        raise InputError(f"models_info.json beside {source.path} has malformed symmetries. Correct them.") from None
    mesh = replace(file.mesh, vertices=file.mesh.vertices * source.unit)
    return mesh, symmetries, file.sources, file.warnings


@lru_cache(maxsize=32)
def _load_assets(path: Path) -> Assets:
    from posegen.generation.objects.drawable import Drawable

    with np.load(path) as entry:
        values = {field.name: entry[field.name][()] for field in fields(Drawable) if field.name != "texture"}
        texture = images.decode_rgb(entry["png"].tobytes()) if "png" in entry else None
        parts = [entry[name] for name in sorted(entry) if name.startswith("part")]
        return Assets(
            read_ply(entry["ply"].tobytes()),
            Drawable(**values, texture=texture),
            entry["hull"],
            parts,
            entry["resting"],
        )
