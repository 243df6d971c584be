"""Runs a placement that the user has written, and checks what it returns."""

import inspect
import random
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import lru_cache
from typing import Any

import numpy as np

from posegen.errors import InputError, PosegenError
from posegen.generation.sampling.assets import Script
from posegen.generation.sampling.layout import BadLayout, Layout, Request
from posegen.generation.sampling.stage import Prop, Stage, rigid_poses
from posegen.runtime.user_code import load_named, location, raised, split_name


def place(request: Request) -> Layout:
    """Call the user's function with a `Stage`, and join the poses that it returns with its props."""
    script = request.assets.script
    assert script is not None
    function = _function(script)
    props: list[Prop] = []
    stage = Stage(request, props)
    count = len(request.bodies)
    instants = len(stage.times)
    seed = int(request.rng.spawn(1)[0].integers(1 << 32))
    with _seeded_globals(seed), _guarded(script, f"in scene {request.index}, the placement"):
        returned = function(stage)
        if isinstance(returned, Iterator):
            returned = list(returned)
    try:
        poses = rigid_poses(returned, [(count,), (instants, count)], "what it returns")
    except InputError as error:
        raise InputError(
            f"in scene {request.index}, the placement{_definition(function, script)} is wrong: {error} It must return "
            f"a pose for each of `stage.bodies`, of which there are {count}."
        ) from None
    tracks = [poses.reshape(-1, count, 4, 4), *(prop.poses[:, None] for prop in props)]
    length = max(map(len, tracks))
    poses = np.concatenate([np.broadcast_to(track, (length, *track.shape[1:])) for track in tracks], axis=1)
    bodies = [*request.bodies, *(prop.body for prop in props)]
    bottoms = []
    for index, body in enumerate(bodies):
        up = poses[:, index, 2]
        bottoms.append(float((up[:, :3] @ body.outline.T + up[:, 3:]).min()))
    return Layout(bodies, poses, floor=min(0.0, *bottoms), ground=min(bottoms[: len(request.labelled)]))


@lru_cache(1)
def _function(script: Script) -> Callable[[Stage], Any]:
    for name, _ in script.helpers:  # An earlier build in this process may have imported older versions.
        sys.modules.pop(name, None)
    file, attribute = split_name(script.name)
    with _seeded_globals(0), _guarded(script, f"loading the placement {file}"):
        try:
            function = load_named(script.name, script.source)
        except AttributeError as error:
            if location(error):
                raise
            function = None
    if not callable(function):
        raise InputError(f'{file} has no function "{attribute}". Define `def {attribute}(stage):` there.')
    return function  # type: ignore[no-any-return]


@contextmanager
def _guarded(script: Script, subject: str) -> Iterator[None]:
    try:
        yield
    except BadLayout:
        raise
    except PosegenError as error:
        raise InputError(f"{subject} failed{location(error)}: {error}") from error
    except (Exception, SystemExit) as error:
        message = f"{subject} {raised(error)}."
        if isinstance(error, TypeError) and not location(error):
            message += f" {script.name} must take one argument, the stage."
        raise InputError(message) from error


@contextmanager
def _seeded_globals(seed: int) -> Iterator[None]:
    """Seed the generators of `random` and `numpy.random` for a while, so that a placement which uses them repeats."""
    python_state = random.getstate()
    numpy_state = np.random.get_state()
    random.seed(seed)
    np.random.seed(seed)
    try:
        yield
    finally:
        random.setstate(python_state)
        np.random.set_state(numpy_state)


def _definition(function: Callable[[Stage], Any], script: Script) -> str:
    code = getattr(inspect.unwrap(function), "__code__", None)
    return f" at {code.co_filename}:{code.co_firstlineno}" if code else f" {script.name}"
