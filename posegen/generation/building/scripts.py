"""Reads a user's placement, and tries it before a build begins."""

import hashlib
import math
import modulefinder
import time
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from posegen.errors import InputError
from posegen.generation.building.job import Job
from posegen.generation.objects.sources import ObjectSource
from posegen.generation.sampling.assets import Script
from posegen.recipe.placements import Reach
from posegen.runtime.limits import MAX_RECIPE_BYTES
from posegen.runtime.store import sha256_of
from posegen.runtime.user_code import is_python_file, split_name

if TYPE_CHECKING:
    from posegen.generation.sampling.layout import Layout

_MEASURED_SCENES = 8
_ATTEMPTS = 20
_SEARCH_SECONDS = 2.0  # of CPU time, spent on later scenes in search of an error
_FAR = 200  # diameters of the largest object from the origin, at which a pose is probably in millimetres
_HEADROOM = 2  # Later scenes may spread this much farther than the measured ones.


class Rehearsal(NamedTuple):
    """What the first scenes of a placement show."""

    reach: Reach
    props: dict[str, ObjectSource]  # the meshes that they add, by their digests
    warnings: list[str]


def read_script(name: str) -> Script:
    """Read the file of FILE.py:NAME, and find the modules beside it that it imports."""
    file, attribute = split_name(name)
    if not (attribute and is_python_file(file)):
        raise InputError(f'the placement "{name}" must be written as FILE.py:NAME, such as conveyor.py:place.')
    path = Path(file).absolute()
    if not path.is_file():
        raise InputError(f"the placement's file {file} does not exist. Give the path of a Python file.")
    if path.stat().st_size > MAX_RECIPE_BYTES:
        raise InputError(f"{file} has more than {MAX_RECIPE_BYTES:,} bytes, the limit. Keep data in other files.")
    finder = modulefinder.ModuleFinder([str(path.parent)], excludes=["posegen"])
    with suppress(SyntaxError, ValueError, ImportError, AttributeError):  # Running it reports the line.
        finder.run_script(str(path))
    files = {key: getattr(module, "__file__", None) for key, module in finder.modules.items() if key != "__main__"}
    helpers = tuple((key, str(sha256_of(Path(found)))) for key, found in sorted(files.items()) if found)
    return Script(f"{path}:{attribute}", path.read_bytes(), helpers)


def script_digest(script: Script) -> str:
    """A digest of the file, whatever its line ends, and of its helpers."""
    return hashlib.sha256(repr((script.source.splitlines(), script.helpers)).encode()).hexdigest()


def rehearse(job: Job) -> Rehearsal:
    """Lay scenes out without drawing them, so that a faulty placement stops the build before its first shard."""
    layouts = [_layout(job, index) for index in range(_MEASURED_SCENES)]
    again = _layout(job, 0)
    if layouts[0] and not (again and np.array_equal(layouts[0].poses, again.poses)):
        raise InputError(
            f"the placement {job.recipe.placement.python} lays the same scene out in two ways, so a build could not be "
            "repeated or resumed. Draw random numbers from `stage.rng`, and keep no state between calls."
        )
    deadline = time.process_time() + _SEARCH_SECONDS
    for index in range(_MEASURED_SCENES, math.ceil(job.recipe.n / job.frames_per_scene)):
        if time.process_time() > deadline:
            break
        _layout(job, index)
    farthest = 0.0
    remotest = 0.0  # how far the farthest body stays from the origin, since a belt may carry it a long way
    props = {}
    for layout in filter(None, layouts):
        for index, body in enumerate(layout.bodies):
            if body.obj is not None:
                centres = layout.poses[:, index, :3] @ np.append(body.centre, 1)
                distances = np.linalg.norm(centres, axis=1)
                farthest = max(farthest, float(distances.max()))
                remotest = max(remotest, float(distances.min()))
            elif body.prepared is not None and not body.is_distractor:
                props[body.prepared.sha256 + body.prepared.texture_sha256] = body.prepared.source
    largest = max(obj.diameter for obj in job.objects)
    warnings = []
    if remotest > _FAR * largest:
        warnings.append(
            f"the placement puts an object {remotest:.3g} m from the origin, which makes the stored depth coarse. "
            "Its poses must be in metres, whatever the meshes' units."
        )
    return Rehearsal(Reach(largest, _HEADROOM * (farthest + largest)), props, warnings)


def _layout(job: Job, index: int) -> "Layout | None":
    """The first draw of a scene that the placement does not reject."""
    # Imported here, since a build's parent does without their libraries.
    from posegen.generation.sampling.layout import BadLayout
    from posegen.generation.sampling.sampler import draw_layout

    for attempt in range(_ATTEMPTS):
        with suppress(BadLayout):
            return draw_layout(job.recipe, job.camera, job.objects, index, attempt, job.assets)[1]
    return None
