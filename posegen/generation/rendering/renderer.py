"""The passes of one view: the room, the bodies' geometry, and then light on each of their pixels once."""

import itertools
from dataclasses import dataclass
from functools import cache
from typing import Any

import moderngl
import numpy as np

from posegen.generation.rendering.assets import GLResources
from posegen.generation.rendering.context import Program, gl_context
from posegen.generation.rendering.culling import showing
from posegen.generation.rendering.lens import Lens, Nudge, in_view, lens_of
from posegen.generation.rendering.room import RoomPass
from posegen.generation.rendering.shadows import GAMMA, Shadows
from posegen.generation.scene import Body, Scene, View
from posegen.geometry.arrays import Array
from posegen.geometry.transforms import invert, rotation

_MAX_LIGHTS = 4


@dataclass(frozen=True)
class Images:
    rgbx: Array  # (H, W, 4) uint8; the fourth channel is padding
    depth: Array  # (H, W) float32: z in metres
    ids: Array  # (H, W) uint16: the instance id, or 0


def render(scene: Scene, view: View, tie_margin: float = 0.0, nudge: Nudge | None = None) -> Images:
    """An unlabelled body hides a labelled one only where it is nearer by more than `tie_margin` metres.

    With a `nudge`, the same view goes through the driver another way: every face is drawn, and is moved by that many
    pixels, so that its corners round differently. Depth still comes from the rays through the pixels' centres.
    """
    with gl_context():
        targets = _renderer().draw(scene, view, tie_margin, lit=True, nudge=nudge)
        return Images(targets.read(targets.colour, np.uint8), *targets.depth_and_ids())


def render_geometry(scene: Scene, view: View) -> tuple[Array, Array]:
    """The depth and ids of `render`, without the cost of light."""
    with gl_context():
        return _renderer().draw(scene, view, 0.0, lit=False).depth_and_ids()


class _Targets:
    def __init__(self, size: tuple[int, int]) -> None:
        context = gl_context()
        self.size = size
        formats = ((4, "f1"), (1, "f4"), (1, "u2"), (4, "f1"), (4, "nu2"))
        textures = [context.texture(size, components, dtype=dtype) for components, dtype in formats]
        for texture in textures:
            texture.filter = moderngl.NEAREST, moderngl.NEAREST
        self.colour, self.depth, self.ids, self.albedo, self.normal = textures
        order = context.depth_renderbuffer(size)
        self.room = context.framebuffer([self.colour, self.depth])
        self.geometry = context.framebuffer([self.depth, self.ids, self.albedo, self.normal], order)
        self.unlit_room = context.framebuffer([self.depth])
        self.unlit_geometry = context.framebuffer([self.depth, self.ids], order)
        self.light = context.framebuffer([self.colour], order)
        self._order = context.framebuffer([], order)
        self._no_ids = np.zeros(size[::-1], np.uint16)
        self.owned = [self.room, self.geometry, self.unlit_room, self.unlit_geometry, self.light]
        self.owned += [self._order, order, *textures]

    def clear(self) -> None:
        self.ids.write(self._no_ids)  # GL leaves the clearing of integers undefined, and llvmpipe copies faster.
        self._order.clear(depth=1.0)

    def read(self, texture: Any, dtype: type) -> Array:
        shape = (self.size[1], self.size[0], *([4] if texture.components == 4 else []))
        pixels: Array = np.empty(shape, dtype)
        texture.read_into(pixels)
        return pixels

    def depth_and_ids(self) -> tuple[Array, Array]:
        return self.read(self.depth, np.float32), self.read(self.ids, np.uint16)


class _Renderer:
    def __init__(self) -> None:
        self.geometry = [Program("geometry", TEXTURED=textured) for textured in (0, 1)]
        self.shadows = Shadows()
        self.assets = GLResources(self.geometry, self.shadows.program)
        self.boxes = gl_context().buffer(reserve=16, dynamic=True)
        self.targets: _Targets | None = None
        self.scene: Scene | None = None
        self.lit_scene: Scene | None = None

    def draw(self, scene: Scene, view: View, tie_margin: float, lit: bool, nudge: Nudge | None = None) -> _Targets:
        size = view.camera.width, view.camera.height
        if self.targets is None or self.targets.size != size:
            for resource in self.targets.owned if self.targets else []:
                resource.release()
            self.targets = _Targets(size)
        if scene is not self.scene:
            self._stage(scene)
        if lit and scene is not self.lit_scene:
            self._stage_light(scene)
        targets, lens = self.targets, lens_of(view.camera)
        (targets.room if lit else targets.unlit_room).use()
        _room_pass(lit).draw(scene.room, view, lens)
        targets.clear()
        (targets.geometry if lit else targets.unlit_geometry).use()
        boxes = self._draw_bodies(scene, view, lens.nudged(nudge) if nudge else lens, tie_margin, cull=nudge is None)
        if lit:
            self._light(scene, view, targets, lens, boxes)
        return targets

    def _stage(self, scene: Scene) -> None:
        """What all views of a scene share."""
        self.scene = scene
        self.assets.collect()
        self.placements = np.array([body.T_world_obj for body in scene.bodies])
        self.placements[:, :3, :3] *= np.array([body.scale for body in scene.bodies])[:, None]
        self.placements[:, :3, 3] = [body.centre for body in scene.bodies]
        self.halves = np.array([body.drawable.half for body in scene.bodies])
        ids = itertools.count(1)
        self.looks = [_look(body, 0 if body.model is None else next(ids)) for body in scene.bodies]

    def _stage_light(self, scene: Scene) -> None:
        self.lit_scene = scene
        frame, texels = self.shadows.update(scene, self.placements, self.assets)
        floor_light = scene.environment + sum(light.colour * light.direction[2] for light in scene.lights)
        _room_pass(True).paint(scene.room, frame, self.shadows.floor, texels, floor_light * 0.7, self.assets)
        self._lighting(len(scene.lights))[0].set(
            lights=[[*light.direction, light.softness] for light in scene.lights] or np.zeros(4),
            colours=[light.colour for light in scene.lights] or np.zeros(3),
            sky=scene.environment,
            walls=scene.room.walls.mean_colour() ** GAMMA * floor_light * 0.7,
            ground=scene.room.floor.mean_colour() ** GAMMA * floor_light,
            low=frame.low,
            size=frame.size,
            reach=frame.reach,
            bias=frame.bias,
            pool=scene.room.pool,
        )

    def _draw_bodies(self, scene: Scene, view: View, lens: Lens, tie_margin: float, cull: bool) -> Array:
        """Returns the box, in clip coordinates, of each body that may be in view."""
        context = gl_context()
        context.depth_func, context.front_face = "<", "cw"
        to_camera = invert(view.T_world_glcam)[:3] @ self.placements
        shown, boxes, clear = in_view(lens.to_clip @ to_camera, self.halves, *lens.size)
        for program in self.geometry:
            program.set(to_clip=lens.to_clip, to_ray=lens.to_ray, tie_margin=tie_margin)
        within = np.abs(boxes).max(axis=1) < 1
        for index, outside, unclipped in zip(shown.tolist(), clear.tolist(), within.tolist(), strict=True):
            body, drawable = scene.bodies[index], scene.bodies[index].drawable
            mesh = self.assets.mesh(drawable)
            texture = mesh.texture if body.material.colour is None else None
            if body.material.pattern is not None:
                texture = self.assets.pattern(body.material.pattern)
            program, array = self.geometry[texture is not None], mesh.arrays[texture is not None]
            program.set(to_camera=to_camera[index], look=self.looks[index])
            if texture is not None:
                program.bind(pattern=texture)
            may_cull = cull and outside  # From inside, backs show.
            faces = drawable.faces
            culled = int(drawable.one_sided) if may_cull else 0
            if mesh.positions is not None:
                if may_cull:
                    to_window = lens.to_window @ to_camera[index]
                    faces, culled = showing(mesh.positions, faces, culled, to_window, *lens.size)
                if not unclipped:
                    # Where Mesa clips, it culls before snapping as well as after. That loses a sliver which snapping
                    # turns towards the camera, and its neighbours leave a hole.
                    culled = 0
                mesh.indices.write(faces)
            for flags, first, count in ((moderngl.CULL_FACE, 0, culled), (0, culled, len(faces) - culled)):
                if count:
                    context.enable_only(moderngl.DEPTH_TEST | flags)
                    array.render(vertices=3 * count, first=3 * first)
        return boxes

    def _light(self, scene: Scene, view: View, targets: _Targets, lens: Lens, boxes: Array) -> None:
        """Boxes at the far plane pass the depth test on bodies only, and reset it there, so no pixel is lit twice."""
        if not len(boxes):
            return
        context = gl_context()
        program, quads = self._lighting(len(scene.lights))
        targets.light.use()
        context.enable_only(moderngl.DEPTH_TEST)
        context.depth_func = ">"
        self.boxes.orphan(16 * len(boxes))
        self.boxes.write(boxes)
        R, eye = view.T_world_glcam[:3, :3], view.T_world_glcam[:3, 3]
        program.set(to_ray=R @ lens.to_ray, to_world=R, eye=eye, gain=view.gain)
        program.bind(depths=targets.depth, albedos=targets.albedo, normals=targets.normal, moments=self.shadows.moments)
        quads.render(moderngl.TRIANGLE_STRIP, vertices=4, instances=len(boxes))

    @cache  # noqa: B019 (there is one renderer, for the life of the process)
    def _lighting(self, lights: int) -> tuple[Program, Any]:
        program = Program("light", "stage", LIGHTS=lights, SLOTS=max(lights, 1), MAX_TILES=2 + _MAX_LIGHTS)
        return program, gl_context().vertex_array(program.gl, [(self.boxes, "4f/i", "box")])


_renderer, _room_pass = cache(_Renderer), cache(RoomPass)


def _look(body: Body, instance_id: int) -> Array:
    """The rows of the geometry shaders' `look`."""
    material, own = body.material, body.material.colour is None
    look = np.zeros((7, 4), np.float32)
    look[:3, :3], look[:3, 3] = (np.eye(3), 0) if own else (material.palette, material.colour)
    if material.hue:
        look[:3] = rotation([1, 1, 1], material.hue) @ look[:3]
    look[3:5] = material.mapping
    look[5] = material.roughness, material.metallic, instance_id, own
    look[6, :3] = body.scale
    return look
