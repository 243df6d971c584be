"""Resolves the recipe's list of names, files and folders to one numbered source per object."""

import itertools
import logging
import os
from collections import Counter
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from msgspec.structs import replace as replace_spec

from posegen.data.models import model_id, read_models_info
from posegen.errors import InputError, suggestion
from posegen.formats.meshes import READERS
from posegen.generation.objects.builtins import BUILT_IN
from posegen.geometry.arrays import UNITS
from posegen.recipe.placements import placement_of
from posegen.recipe.schema import MATERIALS_OF_ANY_COLOUR, ObjectSpec, Recipe


@dataclass(frozen=True)
class ObjectSource:
    """One object of a recipe, and all that its prepared model depends on."""

    spec: ObjectSpec  # with the units filled in, where they are known
    name: str
    path: Path | None = None  # None for a built-in
    obj_id: int = -1
    stated_unit: float | None = None  # in metres, as a COLLADA file gives it
    declared: dict[str, Any] | None = None  # its entry in a BOP folder's models_info.json
    body: str | None = None  # its name in the MJCF at `path`
    copies_in_mjcf: tuple[str, ...] = ()  # for a body: the others that look the same, and so are of its class
    mjcf_sha256: str = ""  # for a body: the digest of the compiled MJCF
    labelled_bodies: tuple[str, ...] = ()  # for a body: all that are labelled, since each keeps its own geoms
    concave: bool = False  # whether the physics needs more than one hull
    recoloured: bool = False  # whether its own colours are never drawn

    @property
    def unit(self) -> float | None:
        """The file's unit of length in metres, if it is known."""
        if self.spec.units is None:
            return self.stated_unit
        return UNITS[self.spec.units]


def find_sources(recipe: Recipe) -> list[ObjectSource]:
    """List a recipe's objects, each with an id and a name of its own."""
    bodies = _mjcf_bodies(recipe.placement.mjcf, recipe.objects) if recipe.placement.mjcf else {}
    specs = recipe.objects or [ObjectSpec(name) for name in bodies]
    if not specs:
        raise InputError(f"no objects given. Pass --objects with built-ins ({', '.join(BUILT_IN)}) or mesh files.")
    sources = []
    for spec in specs:
        if spec.source in bodies:
            if bodies[spec.source].body == spec.source:
                sources.append(bodies[spec.source])
        else:
            sources += _expand(spec, recipe)
    if recipe.units and not any(spec.units for spec in specs):
        _warn_of_ignored_units(sources, recipe.units)
    concave = placement_of(recipe).concave
    sources = [_with_material(replace(source, concave=concave and not source.body), recipe) for source in sources]
    return _distinctly_named(_numbered(sources))


def _with_material(source: ObjectSource, recipe: Recipe) -> ObjectSource:
    """Give an object the recipe's material, unless it names its own."""
    names = source.spec.material or recipe.material
    hides_colours = names is not None and MATERIALS_OF_ANY_COLOUR.isdisjoint(names)
    spec = replace_spec(source.spec, material=names)
    return replace(source, spec=spec, recoloured=recipe.materials.recolour or hides_colours)


def unlabelled_sources(spec: ObjectSpec, recipe: Recipe, key: str) -> list[ObjectSource]:
    """The meshes of a file or folder that no label refers to. An error starts with `key`."""
    if spec.source not in BUILT_IN and not Path(spec.source).exists():
        hint = " Their number is placement.distractors, in a recipe." if spec.source.isdecimal() else ""
        raise InputError(f"{key}: {spec.source} does not exist. Give the path of your meshes.{hint}")
    sources = _distinctly_named(_expand(replace_spec(spec, symmetries="none"), recipe))
    concave = key == "distractors" and placement_of(recipe).concave
    return [replace(source, obj_id=0, declared=None, concave=concave) for source in sources]


def _warn_of_ignored_units(sources: list[ObjectSource], units: str) -> None:
    for source in sources:
        if source.path and not source.body and not _is_step(source.path) and source.unit != UNITS[units]:
            own = source.spec.units or f"units of {source.stated_unit:g} m"
            logging.getLogger("posegen").warning(
                f"{source.path} is in {own}, as its format defines, and not in {units}. To "
                "override that, give the object its own units in a recipe."
            )
            return


def _numbered(sources: list[ObjectSource]) -> list[ObjectSource]:
    """An object has the id that it is given, or that of its BOP folder. The others take the lowest free ones."""
    sources = [replace(source, obj_id=source.spec.id or source.obj_id) for source in sources]
    kept = Counter(source.obj_id for source in sources if source.obj_id >= 0)
    for obj_id, count in kept.items():
        if count > 1:
            names = " and ".join([source.name for source in sources if source.obj_id == obj_id][:2])
            raise InputError(f"{names} both have the id {obj_id}. List the files singly, with an `id` each or none.")
    free = (obj_id for obj_id in itertools.count(1) if obj_id not in kept)
    return [source if source.obj_id >= 0 else replace(source, obj_id=next(free)) for source in sources]


def _mjcf_bodies(path: str, listed: list[ObjectSpec]) -> dict[str, ObjectSource]:
    """The MJCF scene's bodies to label: those listed as objects or, with no list, all its named free bodies.

    Bodies that look the same, and have the same entry in the recipe, share one source.
    """
    from posegen.generation.objects.mjcf import load_mjcf_scene

    mjcf = load_mjcf_scene(path)
    for spec in listed:
        if spec.source not in mjcf.bodies | BUILT_IN and not Path(spec.source).exists():
            raise InputError(
                f'no object "{spec.source}".{suggestion(spec.source, mjcf.bodies)} '
                f"The bodies of {mjcf.path}: {', '.join(mjcf.bodies) or 'none'}."
            )
    if listed:
        specs = [spec for spec in listed if spec.source in mjcf.bodies]
    else:
        specs = [ObjectSpec(name) for name, body in mjcf.bodies.items() if mjcf.is_free(body)]
    if any(spec.copies for spec in specs):
        raise InputError(f"a body of {mjcf.path} is there once, as the file has it. Remove its copies.")
    names = tuple(spec.source for spec in specs)
    if len(set(names)) < len(names):
        raise InputError(f"a body of {mjcf.path} is listed twice among the objects. List it once.")
    ids = {mjcf.bodies[name] for name in names}
    classes: dict[tuple[bytes, str], list[ObjectSpec]] = {}
    for spec in specs:
        key = mjcf.likeness(mjcf.bodies[spec.source], ids), repr(replace_spec(spec, source=""))
        classes.setdefault(key, []).append(spec)
    sources: dict[str, ObjectSource] = {}
    for first, *others in classes.values():
        copies = tuple(spec.source for spec in others)
        name = first.source
        if copies:
            stem = os.path.commonprefix([name, *copies]).rstrip("0123456789_-./ ")  # noqa: RUF071
            name = mjcf.mesh_name(mjcf.bodies[name]) or stem or name
        source = ObjectSource(first, first.name or name, mjcf.path, body=first.source, copies_in_mjcf=copies)
        source = replace(source, mjcf_sha256=mjcf.sha256, labelled_bodies=names)
        sources |= dict.fromkeys([first.source, *copies], source)
    return sources


def _expand(spec: ObjectSpec, recipe: Recipe) -> list[ObjectSource]:
    """The objects that a built-in's name, a file or a folder stands for."""
    path = Path(spec.source)
    if spec.source in BUILT_IN:
        return [ObjectSource(replace_spec(spec, units="m"), spec.name or spec.source)]
    if not path.exists():
        raise InputError(
            f'no object "{spec.source}".{suggestion(spec.source, BUILT_IN)} Built in: {", ".join(BUILT_IN)}. '
            "Or give the path of a mesh file or folder."
        )
    files = [path]
    if path.is_dir():
        models = [file for file in sorted(path.glob("*.ply")) if model_id(file.name) is not None]
        files = models or _meshes_below(path)
    if not files or not _is_mesh(files[0]):
        raise InputError(f"{path} is not, and does not hold, a mesh. Use {', '.join(READERS)} files.")
    bop_folders = {file.parent for file in files if model_id(file.name) is not None}
    infos = {folder: read_models_info(folder) for folder in bop_folders}
    sources = []
    for file in files:
        bop_id = model_id(file.name)
        source = file_source(spec, file, recipe)
        if bop_id is not None:
            kept_id = bop_id if file.parent == path else -1
            source = replace(source, obj_id=kept_id, declared=infos[file.parent].get(bop_id))
        sources.append(source)
    return sources


def file_source(spec: ObjectSpec, file: Path, recipe: Recipe) -> ObjectSource:
    """The object's own unit and up axis come first, then those of the format, then the recipe's unit."""
    name = spec.name or file.stem
    if file.suffix.lower() == ".dae":
        from posegen.formats.meshes.collada_asset import read_asset

        asset = read_asset(file)
        return ObjectSource(replace_spec(spec, up=spec.up or asset.up), name, file, stated_unit=asset.metres)
    if _is_step(file):  # Its reader converts it to metres.
        if spec.units:
            logging.getLogger("posegen").warning(f"{file} states its own unit, so the object's units are ignored.")
        return ObjectSource(replace_spec(spec, units=None), name, file, stated_unit=1.0)
    if file.suffix.lower() in (".glb", ".gltf"):
        return ObjectSource(replace_spec(spec, units=spec.units or "m", up=spec.up or "y"), name, file)
    if model_id(file.name) is not None:
        return ObjectSource(replace_spec(spec, units=spec.units or "mm"), name, file)
    return ObjectSource(replace_spec(spec, units=spec.units or recipe.units), name, file)


def _meshes_below(folder: Path) -> list[Path]:
    """Scans, robot descriptions and CAD folders often repeat a mesh as COLLADA or STEP. That copy is left out."""
    files = [file for file in sorted(folder.rglob("*")) if _is_mesh(file) and file.name[0] != "."]
    copies = {file for file in files if file.suffix.lower() == ".dae" or _is_step(file)}
    others = {(file.parent, file.stem) for file in files if file not in copies}
    return [file for file in files if file not in copies or (file.parent, file.stem) not in others]


def _is_step(path: Path) -> bool:
    return READERS.get(path.suffix.lower()) == "step"


def _is_mesh(path: Path) -> bool:
    return path.suffix.lower() in READERS and path.is_file()


def _distinctly_named(sources: list[ObjectSource]) -> list[ObjectSource]:
    """Files of one name, such as model.obj, take their folders' names; what still clashes takes its id."""
    counts = Counter(source.name for source in sources)
    renamed = []
    for source in sources:
        vague = counts[source.name] > 1 or source.name == "model"
        if vague and source.path and not source.spec.name:
            source = replace(source, name=source.path.resolve().parent.name)
        renamed.append(source)
    counts = Counter(source.name for source in renamed)
    distinct = []
    for source in renamed:
        if counts[source.name] > 1:
            source = replace(source, name=f"{source.name}_{source.obj_id}")
        distinct.append(source)
    return distinct
