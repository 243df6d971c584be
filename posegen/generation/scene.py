"""What the sampler hands to the renderers and the labeller: meshes, materials, lights and cameras.

The world's z points up. Cameras have OpenCV's axes: x right, y down, z forward.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from posegen.generation.objects.prepared import PreparedObject
from posegen.geometry.arrays import Array, Image, Pose
from posegen.geometry.camera import Camera
from posegen.geometry.mesh import Mesh
from posegen.geometry.transforms import invert, rotation

DIRT_COLOUR = 0.22, 0.19, 0.16
_FLIP_Y_AND_Z = np.diag([1.0, -1.0, -1.0, 1.0])


def flip_camera_axes(T_world_cam: Pose) -> Pose:
    """Convert a camera's pose from MuJoCo's and OpenGL's axes (y up, looking along -z) to OpenCV's, or back.

    This is generation's only change of camera axes. It changes signs alone, and so is exact.
    """
    return np.asarray(T_world_cam @ _FLIP_Y_AND_Z)


def half_sides(mesh: Mesh) -> Array:
    """Half the sides of a mesh's bounding box."""
    return np.asarray((mesh.bounds[1] - mesh.bounds[0]) / 2)


@dataclass(frozen=True)
class FrameId:
    """A frame is one instant of a scene, seen by one camera.

    A sequence has many instants and one camera. Any other scene has one instant and many cameras. Where those carry a
    rig, each of its cameras is a sensor.
    """

    scene: int
    instant: int = 0
    camera: int = 0
    sensor: int = 0


@dataclass(frozen=True, eq=False)
class Pattern:
    """An RGBA image that tiles, square unless it is a backdrop. Its identity names it in the renderer's cache."""

    source: Image | Callable[[], Image]  # A function is called only if the texels are read.

    @cached_property
    def texels(self) -> Image:
        """The image, with the row of v = 0 first."""
        return self.source() if callable(self.source) else self.source

    @cached_property
    def mean(self) -> Array:
        """The mean of each colour channel, from 0 to 1."""
        return np.asarray(self.texels[::64, ::64, :3].mean(axis=(0, 1)) / 255)


@dataclass(frozen=True)
class Texture:
    """A pattern laid over a surface. It adds `palette @ texel` to the material's base colour."""

    pattern: Pattern
    mapping: Array  # (2, 4): from a point's (x, y, z, 1) to texture coordinates
    palette: Array  # (3, 3): its columns are the colours of the pattern's three channels


@dataclass(frozen=True)
class Relief:
    """A surface's fine detail.

    Its pattern's red and green lean the normal along u and v, and are 0.5 where it is flat. Blue multiplies the
    roughness, and alpha the metalness.
    """

    pattern: Pattern
    # Metres a tile, laid on from the body's nearest axis. `None` follows the material's texture, or else the mesh's
    # `finish_uv`.
    size: float | None = None
    strength: float = 1.0  # by which the lean is multiplied
    dirt: float = 0.0  # The colour goes towards `DIRT_COLOUR` by this, times 1 - alpha.
    roughening: float = 1.0  # by which blue is multiplied


@dataclass(frozen=True)
class Material:
    """A surface in the metallic-roughness model. Colours are sRGB, from 0 to 1."""

    base_colour: Array | None = None  # None keeps the mesh's own colours
    roughness: float = 0.6
    metallic: float = 0.0
    texture: Texture | None = None
    hue_shift: float = 0.0  # radians, by which the final colour is turned about grey
    transmission: float = 0.0  # the share of light that passes into it, as into glass
    ior: float = 1.5  # the refractive index
    relief: Relief | None = None
    name: str | None = None  # if it is one of the named materials

    def palette(self) -> Array:
        """(3, 4): from a texel's or vertex's (red, green, blue, 1) to the surface's colour."""
        palette = np.zeros((3, 4))
        if self.base_colour is None:
            palette[:, :3] = np.eye(3)
        else:
            palette[:, 3] = self.base_colour
            if self.texture is not None:
                palette[:, :3] = self.texture.palette
        if self.hue_shift:
            palette = rotation([1, 1, 1], self.hue_shift) @ palette
        return palette

    def mean_colour(self) -> Array:
        """The colour from afar. A mesh's own colours count as grey."""
        colour = np.full(3, 0.5) if self.base_colour is None else self.base_colour
        if self.texture is not None:
            colour = colour + self.texture.palette @ self.texture.pattern.mean
        return np.clip(colour, 0, 1)


@dataclass(frozen=True)
class Body:
    """A mesh with a pose and a material."""

    mesh: Mesh
    T_world_obj: Pose
    material: Material = field(default_factory=Material)
    obj: PreparedObject | None = None  # what it is labelled as; a body without one only occludes
    scale: Array = field(default_factory=lambda: np.ones(3))
    casts_shadow: bool = True
    solid: bool = False  # whether the mesh is known to be closed and wound outwards
    prepared: PreparedObject | None = None  # where an unlabelled body's mesh is in the cache
    fixed_id: int = 0  # what an unlabelled body leaves in the image of ids. Only the driver's probe sets it.

    @cached_property
    def centre(self) -> Array:
        """The middle of its bounding box, in the world."""
        return np.asarray(self.T_world_obj[:3, :3] @ (self.mesh.centre * self.scale) + self.T_world_obj[:3, 3])

    @cached_property
    def half(self) -> Array:
        """Half the sides of its bounding box, along its own axes."""
        return np.asarray(half_sides(self.mesh) * self.scale)


@dataclass(frozen=True)
class Light:
    """A distant lamp."""

    direction: Array  # towards the light
    colour: Array  # linear; 1 shows a facing surface at its albedo
    softness: float


@dataclass(frozen=True, eq=False)
class Panorama:
    """The light from every direction. Its identity names it in the tracer's cache."""

    source: Array | Callable[[], Array]  # A function is called at each reading, so that waiting scenes hold nothing.

    @property
    def radiance(self) -> Array:
        """Linear, (H, 2 H, 3) float32, from straight up in the first row. Columns run clockwise from +x."""
        return self.source() if callable(self.source) else self.source


@dataclass(frozen=True)
class Surroundings:
    """What lies beyond the floor. A scene's `environment` is its light on the floor, less that of any lamps."""

    panorama: Panorama
    turn: float  # radians, anticlockwise about the vertical
    gain: Array  # by which its radiance is multiplied
    photographed: bool = False  # If so the camera sees it, and the scene's lamps only stand for its brightest parts.


@dataclass(frozen=True)
class Room:
    """A box around everything, cameras included. It never hides a body."""

    low: Array
    high: Array
    floor: Material
    walls: Material
    pool: Array  # x and y of the brightest spot of the floor, and the distance over which its light fades
    backdrop: Texture | None = None  # a panorama's picture, to rasterise in place of the walls. It maps directions.


@dataclass(frozen=True, eq=False)
class Scene:
    """One instant of a scene. An instance's id is 1 plus its place among the labelled bodies."""

    bodies: list[Body]
    lights: list[Light]
    environment: Array  # the linear colour of the light from all around
    room: Room
    ground: float | None = None  # the height that the bodies stand at, where that is not the room's floor
    shadowed: tuple[Array, float] | None = None  # a cube's centre and half side, if not about the labelled bodies
    surroundings: Surroundings | None = None  # without them, the environment is the same all round

    @cached_property
    def floor_light(self) -> Array:
        """The linear colour that a white floor has where nothing shades it."""
        return np.asarray(self.environment + sum(light.colour * light.direction[2] for light in self.lights))

    @cached_property
    def wall_light(self) -> Array:
        """The same for a white wall."""
        return 0.7 * self.floor_light

    @cached_property
    def labelled(self) -> list[Body]:
        """The bodies that are instances of an object."""
        return [body for body in self.bodies if body.obj is not None]


@dataclass(frozen=True)
class Motion:
    """Velocities at one instant, as 4x4 twists: each takes a point of the world, (x, y, z, 1), to its velocity."""

    camera: Array
    bodies: list[Array]  # in the scene's order


@dataclass(frozen=True)
class View:
    """A camera at a pose, with the settings of its sensor."""

    camera: Camera
    T_world_cam: Pose
    gain: Array = field(default_factory=lambda: np.ones(3))  # exposure and white balance, linear
    blur: float = 0.0  # pixels
    noise: float = 0.0  # grey levels
    shot_noise: float = 0.0  # at white, as a share of white's light
    read_noise: float = 0.0  # as a share of white's light
    vignetting: float = 0.0  # the share of the light that the farthest corner loses
    shutter: float = 0.0  # seconds
    mono: bool = False
    sampled: dict[str, Any] = field(default_factory=dict)  # the drawn values, for meta.json

    @property
    def T_cam_world(self) -> Pose:
        """The extrinsics, as a dataset stores them."""
        return invert(self.T_world_cam) + 0.0  # Adding zero turns -0.0, which JSON would show, into 0.0.

    @property
    def eye(self) -> Array:
        """The camera's position in the world."""
        return self.T_world_cam[:3, 3]

    @property
    def forward(self) -> Array:
        """The direction of the optical axis in the world."""
        return self.T_world_cam[:3, 2]
