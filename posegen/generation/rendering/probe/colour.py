"""The probe's checks of colour: a chart of flat patches, seen from above, whose light follows from a formula.

Each returns what is wrong, or `None`.
"""

from dataclasses import dataclass, field, replace

import numpy as np

from posegen.generation.rendering.probe.geometry import CRACKS
from posegen.generation.rendering.renderer import render
from posegen.generation.rendering.shadows import GAMMA
from posegen.generation.rendering.tone import levels_of
from posegen.generation.scene import Body, Light, Material, Room, Scene, View
from posegen.geometry.arrays import Array
from posegen.geometry.camera import Camera
from posegen.geometry.mesh import Mesh
from posegen.geometry.transforms import invert, pose, rotation, transform, unit
from posegen.runtime.text import count_of

_TOLERANCE = 6  # grey levels
_HALF = 0.06  # a patch's half side
_HEIGHT = 0.05  # of the chart above the floor
_CORNERS = np.array([[-1.0, -1, 0], [1, -1, 0], [1, 1, 0], [-1, 1, 0]])
_SQUARE = Mesh(_HALF * _CORNERS, np.array([[0, 1, 2], [0, 2, 3]]))
_QUARTERS = np.array([[200, 40, 30], [30, 180, 60], [40, 60, 210], [220, 200, 50]], np.uint8)  # by corner
_T_WORLD_CAM = pose(rotation([0, 0, 1], 0.1) @ rotation([1, 0, 0], np.pi + 0.05), [0.01, -0.04, 1])
_GAIN = np.array([1.1, 1.0, 0.85])
_UP = np.array([0.0, 0, 1])
_SKY = np.array([0.5, 0.6, 0.7])
_LAMPS = [
    Light(unit(np.array([1.0, 0, 1])), np.array([0.55, 0.5, 0.45]), 0.0),
    Light(unit(np.array([-0.4, 0.6, 1])), np.array([0.3, 0.05, 0.05]), 0.0),
    Light(unit(np.array([-0.3, -0.7, 1])), np.array([0.05, 0.3, 0.05]), 0.0),
    Light(unit(np.array([-0.1, 0.1, 1])), np.array([0.05, 0.05, 0.3]), 0.0),
]


@dataclass(frozen=True)
class _Patch:
    """A square of the chart, and the sRGB colour that it has at the middle of each quarter."""

    name: str
    material: Material
    colours: Array
    mesh: Mesh = _SQUARE
    turn: Array = field(default_factory=lambda: np.eye(3))
    shaded: bool = False  # from the first lamp


def lamps(camera: Camera) -> str | None:
    """The chart in a black room, under four coloured lamps. The first casts a shadow on one patch."""
    glossy = _plain("a glossy patch", 0.3, 0.4, 0.5)
    patches = [
        *_matt_patches(),
        replace(glossy, material=replace(glossy.material, roughness=0.45)),
        replace(_plain("a patch in shadow", 0.8, 0.8, 0.8), shaded=True),
    ]
    return _compare(camera, patches, _LAMPS, np.zeros(3), 0.0)


def sky(camera: Camera) -> str | None:
    """The chart on a dark floor, under an even sky."""
    return _compare(camera, _matt_patches(), [], _SKY, 0.3)


def every_pixel(camera: Camera, lamps: int) -> str | None:
    """A matt sheet that fills the view, under a dim sky and so many lamps. Each number has a shader of its own."""
    sheet = _plain("a sheet", 0.6, 0.6, 0.6)
    body = Body(_SQUARE, pose(t=0.5 * _UP), sheet.material, scale=np.full(3, 10.0), casts_shadow=False, solid=True)
    lighting = _LAMPS[:lamps], _SKY / 4
    image = render(_scene([body], *lighting, 0.3), View(camera, _T_WORLD_CAM, _GAIN)).rgbx[..., :3]
    expected = _levels(_light(sheet, sheet.colours[0], _UP, *lighting))
    wrong = image[(np.abs(image - expected) > _TOLERANCE).any(axis=2)]
    if len(wrong) > CRACKS:
        where = f"{len(wrong):,} pixels of a sheet under {count_of(lamps, 'lamp')}"
        return f"it shades {where} wrongly: one as RGB {wrong[0].tolist()}, which should be {expected.tolist()}"
    return None


def _plain(name: str, *rgb: float) -> _Patch:
    return _Patch(name, Material(np.array(rgb), roughness=1.0), np.tile(rgb, (4, 1)))


def _matt_patches() -> list[_Patch]:
    own = Material(roughness=1.0)
    texture = _QUARTERS[[[3, 2], [0, 1]]].repeat(16, axis=0).repeat(16, axis=1)
    textured = replace(_SQUARE, uv=(_CORNERS[:, :2] + 1) / 2, texture=texture)
    painted = _SQUARE.painted([0.8, 0.4, 0.6])
    metal = _plain("a metal patch", 0.7, 0.55, 0.3)
    return [
        _plain("a red patch", 0.8, 0.2, 0.1),
        _plain("a green patch", 0.1, 0.7, 0.3),
        _plain("a blue patch", 0.2, 0.3, 0.9),
        _plain("a white patch", 1.0, 1.0, 1.0),
        _plain("a dark patch", 0.15, 0.15, 0.15),
        _Patch("a patch with vertex colours", own, np.tile([0.8, 0.4, 0.6], (4, 1)), painted),
        _Patch("a textured patch", own, _QUARTERS / 255, textured),
        replace(_plain("a leaning patch", 0.6, 0.6, 0.6), turn=rotation([0.6, 0.8, 0], 0.4)),
        replace(metal, material=replace(metal.material, metallic=1.0)),
    ]


def _compare(camera: Camera, patches: list[_Patch], lights: list[Light], sky: Array, floor: float) -> str | None:
    """Lay the patches out in rows of four, draw them, and compare the middle of each quarter with `_light`."""
    view = View(camera, _T_WORLD_CAM, _GAIN)
    bodies = []
    samples = [("the floor", np.array([0.27, 0.2, 0]), floor**GAMMA * sky)]
    for index, patch in enumerate(patches):
        centre = np.array([0.18 * (index % 4 - 1.5), 0.2 * (index // 4 - 1), _HEIGHT])
        T_world_patch = pose(patch.turn, centre)
        bodies.append(Body(patch.mesh, T_world_patch, patch.material, casts_shadow=False, solid=True))
        if patch.shaded:  # Its caster is out of the camera's sight.
            bodies.append(Body(_SQUARE, pose(t=centre + 0.6 * lights[0].direction), solid=True))
        for point, colour in zip(transform(T_world_patch, _CORNERS * _HALF / 2), patch.colours, strict=True):
            light = _light(patch, colour, unit(view.eye - point), lights[1:] if patch.shaded else lights, sky)
            samples.append((patch.name, point, light))
    image = render(_scene(bodies, lights, sky, floor), view).rgbx
    for name, point, light in samples:
        u, v = np.round(camera.project(transform(invert(_T_WORLD_CAM), point))).astype(int)
        expected = _levels(light)
        if np.abs(image[v, u, :3] - expected).max() > _TOLERANCE:
            return f"it shades {name} as RGB {image[v, u, :3].tolist()}, which should be {expected.tolist()}"
    return None


def _scene(bodies: list[Body], lights: list[Light], sky: Array, floor: float) -> Scene:
    """The walls are white, unless the floor is black."""
    paint = Material(np.full(3, floor))
    room = Room(np.array([-3.0, -3, 0]), np.full(3, 3.0), paint, Material(np.full(3, float(floor > 0))), _UP * 1e3)
    return Scene(bodies, lights, sky, room, shadowed=(np.zeros(3), 1.0))


def _levels(light: Array) -> Array:
    return np.round(levels_of(light * _GAIN)).astype(np.int16)


def _light(patch: _Patch, colour: Array, to_eye: Array, lights: list[Light], sky: Array) -> Array:
    """What a patch sends to the eye: Lambert's term and GGX's. The sky's holds for a matt patch between white walls."""
    material = patch.material
    normal = patch.turn[:, 2]
    diffuse = colour**GAMMA * (1 - material.metallic)
    mirrored = 0.04 + (colour**GAMMA - 0.04) * material.metallic
    upwards = (2 * (normal @ to_eye) * normal - to_eye)[2]
    total = sky * (diffuse * (1 + normal[2]) / 2 + mirrored * 1.4 * (0.5 + upwards / 2.08))
    alpha = material.roughness**2
    for light in lights:
        to_lamp = normal @ light.direction
        facing = normal @ to_eye
        distribution = alpha**2 / ((normal @ unit(light.direction + to_eye)) ** 2 * (alpha**2 - 1) + 1) ** 2
        visibility = 0.5 / (2 * to_lamp * facing * (1 - alpha) + (to_lamp + facing) * alpha)
        total += light.colour * to_lamp * (diffuse + mirrored * distribution * visibility)
    return np.asarray(total)
