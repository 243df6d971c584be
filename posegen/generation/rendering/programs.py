"""The renderer's shader programs, in all their variants. Each is compiled when it is first asked for."""

import itertools

from posegen.generation.rendering.context import Program, per_context
from posegen.generation.rendering.reflections import DOME_LEVELS

MAX_LIGHTS = 4
BOXED, AS_PAINT, OWN_UV = 1, 2, 3  # the values of RELIEF, in relief.glsl
SHADOW_TILES = 2 + MAX_LIGHTS  # nearness to the floor, height from above, and one for each light


@per_context
def room(lens: bool) -> Program:
    """The depth of the floor and walls."""
    return Program("room", "lens", LENS=int(lens))


@per_context
def heights() -> Program:
    """The shadow maps."""
    return Program("heights", MAX_TILES=SHADOW_TILES)


@per_context
def geometry(lens: bool, textured: bool, relief: int) -> Program:
    """The bodies' depth, ids, albedo and normals."""
    name = "lens_geometry" if lens else "geometry"
    return Program(name, "lens", "body", "relief", LENS=int(lens), TEXTURED=int(textured), RELIEF=relief)


@per_context
def light(lens: bool, dome: bool, lights: int) -> Program:
    """The bodies' colour."""
    levels = DOME_LEVELS if dome else 0
    return Program("light", "stage", "lens", LENS=int(lens), DOME_LEVELS=levels, LIGHTS=lights, MAX_TILES=SHADOW_TILES)


@per_context
def infrared(lit: bool, clear: bool) -> Program:
    """What a stereo camera's imagers and its projector see."""
    return Program("infrared", LIT=int(lit), CLEAR=int(clear))


def infrared_passes() -> list[Program]:
    """For the projector's depth, an opaque layer and a clear one."""
    return [infrared(False, False), infrared(True, False), infrared(True, True)]


def plainest() -> list[Program]:
    """A simple variant of each shader."""
    shaders = [room(False), heights(), light(False, False, MAX_LIGHTS), infrared(False, False)]
    return [*shaders, geometry(False, False, 0), geometry(True, False, 0)]


def hardest() -> list[Program]:
    """The variants that ask most of a compiler."""
    shaders = [room(True), light(True, True, MAX_LIGHTS), infrared(True, True)]
    return [*shaders, geometry(False, True, BOXED), geometry(True, True, OWN_UV)]


def every() -> list[Program]:
    """All the variants."""
    flags = False, True
    return [
        heights(),
        *map(room, flags),
        *itertools.starmap(geometry, itertools.product(flags, flags, (0, BOXED, AS_PAINT, OWN_UV))),
        *itertools.starmap(light, itertools.product(flags, flags, range(MAX_LIGHTS + 1))),
        *infrared_passes(),
    ]
