"""Sends a job's files to Ray nodes that share no disk with this machine."""

import dataclasses
from collections.abc import Iterable, Iterator
from pathlib import Path

from msgspec.structs import replace

from posegen.errors import InputError
from posegen.generation.building.job import Job
from posegen.generation.objects.prepare import read_source
from posegen.generation.objects.prepared import PreparedObject
from posegen.generation.objects.sources import ObjectSource, file_source
from posegen.generation.sampling.assets import Script
from posegen.generation.sampling.texture_folders import read_folder
from posegen.recipe.schema import ObjectSpec
from posegen.runtime.user_code import split_name
from posegen.runtime.workers import Workers
from posegen.runtime.workers.mirror import mirrored

_LARGEST_NEIGHBOUR = 64 << 20  # of the files that a placement may or may not read


def ship(job: Job, nodes: Workers) -> Job:
    """Copy all that frames are made from to the nodes, and return the job with the paths of the copies."""
    files: list[Path] = []

    def copy_of(path: Path, others: Iterable[Path] = ()) -> Path:
        files.extend(file for file in (path, *others) if file.is_file())
        return mirrored(path)

    def moved(obj: PreparedObject) -> PreparedObject:
        return dataclasses.replace(obj, entry=copy_of(obj.entry, [obj.entry.with_suffix(".gl.npz")]))

    recipe = job.recipe
    placement = recipe.placement
    if recipe.textures:
        folder = copy_of(Path(recipe.textures).resolve(), read_folder(recipe.textures).files)
        recipe = replace(recipe, textures=str(folder))
    if placement.mjcf:
        import mujoco

        path = Path(placement.mjcf).resolve()
        placement = replace(placement, mjcf=str(copy_of(path, map(Path, mujoco.mju_getXMLDependencies(str(path))))))
    if placement.container:
        path = Path(placement.container).parent.resolve() / Path(placement.container).name
        sidecars = _sidecars(file_source(ObjectSpec(str(path)), path, recipe))
        placement = replace(placement, container=str(copy_of(path, sidecars)))
    assets = job.assets
    script = assets.script
    if script:
        file, function = split_name(script.name)
        script = dataclasses.replace(script, name=f"{copy_of(Path(file), _files_of(script, assets.props))}:{function}")
    assets = dataclasses.replace(
        assets,
        distractors=list(map(moved, assets.distractors)),
        occluder=assets.occluder and moved(assets.occluder),
        script=script,
        hdris=[dataclasses.replace(hdri, path=copy_of(hdri.path), entry=copy_of(hdri.entry)) for hdri in assets.hdris],
    )
    objects = list(map(moved, job.objects))
    shipped = dataclasses.replace(job, recipe=replace(recipe, placement=placement), objects=objects, assets=assets)
    nodes.mirror(files)
    if placement.container and list(nodes.map(_container_digest, [shipped])) != [job.inputs["container"]]:
        raise InputError(
            f"the Ray nodes lack a file that {job.recipe.placement.container} names. Put its textures beside it."
        )
    return shipped


def _sidecars(source: ObjectSource) -> list[Path]:
    """The files that a mesh names, and the links to them that lie beside it."""
    named = read_source(source).sidecars
    return [*named, *(path for path in Path(source.path or "").parent.iterdir() if path.resolve() in named)]


def _files_of(script: Script, props: list[ObjectSource]) -> Iterator[Path]:
    """A placement's modules, the meshes that its first scenes add, and the files that lie beside any of these."""
    home = Path(split_name(script.name)[0]).parent
    for module, _ in script.helpers:
        path = home.joinpath(*module.split("."))
        yield from (path.with_suffix(".py"), path / "__init__.py")
    meshes = {source.path: source for source in props if source.path}
    neighbours = list(home.iterdir())
    for folder in {path.parent for path in meshes}:
        neighbours += folder.iterdir() if home.is_relative_to(folder.resolve()) else folder.rglob("*")
    for path, source in meshes.items():
        yield from (path, *_sidecars(source))
    for path in neighbours:
        if not path.name.startswith(".") and path.is_file() and path.stat().st_size <= _LARGEST_NEIGHBOUR:
            yield path


def _container_digest(job: Job) -> str:
    from posegen.generation.sampling.placements.containers import check

    return check(job.recipe, job.objects).sha256
