"""Resolves the recipe's list of names, files and folders to one numbered source per object."""

import itertools
import logging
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
from posegen.recipe.schema import ObjectSpec, Recipe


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
    context: tuple[str, ...] = ()  # for a body: the compiled MJCF's digest, then all labelled bodies
    concave: bool = False  # whether the physics needs more than one hull
    recoloured: bool = False  # whether its own colours are never drawn

    @property
    def unit(self) -> float | None:
        """The file's unit of length in metres, if it is known."""
        if self.spec.units is None:
            return self.stated_unit
        return UNITS[self.spec.units]


def find_sources(recipe: Recipe) -> list[ObjectSource]:
    bodies = _bodies(recipe) if recipe.placement.mjcf else {}
    specs = recipe.objects or [source.spec for source in bodies.values()]
    if not specs:
        raise InputError(f"no objects given. Pass --objects with built-ins ({', '.join(BUILT_IN)}) or mesh files.")
    sources = [s for spec in specs for s in ([bodies[spec.source]] if spec.source in bodies else _expand(spec, recipe))]
    if recipe.units and (
        fixed := [
            s
            for s in sources
            if s.path and not s.body and s.unit != UNITS[recipe.units] and not any(spec.units for spec in specs)
        ]
    ):
        own = fixed[0].spec.units or f"units of {fixed[0].stated_unit:g} m"
        logging.getLogger("posegen").warning(
            f"{fixed[0].path} is in {own}, as its format defines, and not in {recipe.units}. To "
            "override that, give the object its own units in a recipe."
        )
    sources = [
        replace(s, concave=recipe.placement.kind == "bin", recoloured=recipe.materials.recolour) for s in sources
    ]
    kept = Counter(source.obj_id for source in sources if source.obj_id >= 0)
    if clash := [obj_id for obj_id, count in kept.items() if count > 1]:
        raise InputError(f"two BOP folders both hold object {clash[0]}. List one folder's files singly instead.")
    free = (obj_id for obj_id in itertools.count(1) if obj_id not in kept)
    sources = [source if source.obj_id >= 0 else replace(source, obj_id=next(free)) for source in sources]
    return _distinctly_named(sources)


def _bodies(recipe: Recipe) -> dict[str, ObjectSource]:
    """The setting's bodies to label: those listed as objects or, with no list, all its named free bodies."""
    from posegen.generation.objects.mjcf import load_mjcf_scene

    assert recipe.placement.mjcf is not None
    setting = load_mjcf_scene(recipe.placement.mjcf)
    free = [ObjectSpec(name) for name, body in setting.bodies.items() if setting.free_joint(body) is not None]
    for spec in recipe.objects:
        if spec.source not in setting.bodies | BUILT_IN and not Path(spec.source).exists():
            raise InputError(
                f'no object "{spec.source}".{suggestion(spec.source, setting.bodies)} '
                f"The bodies of {setting.path}: {', '.join(setting.bodies) or 'none'}."
            )
    specs = [spec for spec in recipe.objects or free if spec.source in setting.bodies]
    if len({spec.source for spec in specs}) < len(specs):
        raise InputError(f"a body of {setting.path} is listed twice among the objects. List it once.")
    context = (setting.sha256, *(spec.source for spec in specs))
    return {s.source: ObjectSource(s, s.name or s.source, setting.path, body=s.source, context=context) for s in specs}


def _expand(spec: ObjectSpec, recipe: Recipe) -> list[ObjectSource]:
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
    infos = {folder: read_models_info(folder) for folder in {f.parent for f in files if model_id(f.name) is not None}}
    sources = []
    for file in files:
        bop_id = model_id(file.name)
        source = _file_source(spec, file, recipe)
        if bop_id is not None:
            kept_id = bop_id if file.parent == path else -1
            source = replace(source, obj_id=kept_id, declared=infos[file.parent].get(bop_id))
        sources.append(source)
    return sources


def _file_source(spec: ObjectSpec, file: Path, recipe: Recipe) -> ObjectSource:
    """The object's own unit and up axis come first, then those of the format, then the recipe's unit."""
    name = spec.name or file.stem
    if file.suffix.lower() == ".dae":
        from posegen.formats.meshes.collada_asset import read_asset

        asset = read_asset(file)
        return ObjectSource(replace_spec(spec, up=spec.up or asset.up), name, file, stated_unit=asset.metres)
    if file.suffix.lower() in (".glb", ".gltf"):
        return ObjectSource(replace_spec(spec, units=spec.units or "m", up=spec.up or "y"), name, file)
    if model_id(file.name) is not None:
        return ObjectSource(replace_spec(spec, units=spec.units or "mm"), name, file)
    return ObjectSource(replace_spec(spec, units=spec.units or recipe.units), name, file)


def _meshes_below(folder: Path) -> list[Path]:
    """Scans and robot descriptions often repeat a mesh as COLLADA. That copy is left out."""
    files = [file for file in sorted(folder.rglob("*")) if _is_mesh(file) and file.name[0] != "."]
    others = {(file.parent, file.stem) for file in files if file.suffix.lower() != ".dae"}
    return [file for file in files if file.suffix.lower() != ".dae" or (file.parent, file.stem) not in others]


def _is_mesh(path: Path) -> bool:
    return path.suffix.lower() in READERS and path.is_file()


def _distinctly_named(sources: list[ObjectSource]) -> list[ObjectSource]:
    """Files of one name, such as model.obj, take their folders' names; what still clashes takes its id."""
    counts = Counter(source.name for source in sources)
    sources = [
        replace(source, name=source.path.resolve().parent.name)
        if source.path and not source.spec.name and (counts[source.name] > 1 or source.name == "model")
        else source
        for source in sources
    ]
    counts = Counter(source.name for source in sources)
    return [replace(s, name=f"{s.name}_{s.obj_id}") if counts[s.name] > 1 else s for s in sources]
