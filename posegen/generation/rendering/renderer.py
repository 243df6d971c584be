"""The GL passes of one view: the room, the bodies' geometry, and then light on each of their pixels once.

For a pinhole, the shaders work in GL's camera axes, to which `_Renderer.draw` converts the view's pose.
"""

import itertools
import math
from dataclasses import dataclass
from typing import Any

import moderngl
import numpy as np

from posegen.generation.rendering import programs
from posegen.generation.rendering.context import Program, gl_context, per_context, require_lenses
from posegen.generation.rendering.culling import showing
from posegen.generation.rendering.lens_faces import LensImage, LensProgram, lens_image
from posegen.generation.rendering.projection import Nudge, Projection, in_view, projection_of, shifted
from posegen.generation.rendering.reflections import Dome, reflects_surroundings
from posegen.generation.rendering.resources import GLMesh, GLResources
from posegen.generation.rendering.room import RoomPass
from posegen.generation.rendering.room_colour import RoomColour
from posegen.generation.rendering.shadows import GAMMA, Shadows
from posegen.generation.rendering.targets import RenderTargets
from posegen.generation.scene import DIRT_COLOUR, Body, Scene, View, flip_camera_axes, half_sides
from posegen.geometry.arrays import Array, Depth, Image, Pose
from posegen.geometry.camera import STEEP_RAY_Z
from posegen.geometry.transforms import invert

_KEPT_PIXELS = 1 << 23  # of the targets of a rig's other cameras


@dataclass(frozen=True)
class Images:
    """What a view shows at the centres of its pixels."""

    rgbx: Image  # the fourth channel is padding
    depth: Depth  # float32
    ids: Array  # (H, W) uint16: the instance id, or 0
    planes: Array  # as `antialias` takes them


def render(scene: Scene, view: View, tie_margin: float = 0.0, nudge: Nudge | None = None) -> Images:
    """Draw a view's colour, depth and instance ids.

    An unlabelled body hides a labelled one only where it is nearer by more than `tie_margin` metres.

    With a `nudge`, the same view goes through the driver another way: every face is drawn, and is moved by that many
    pixels, so that its corners round differently. Depth still comes from the rays through the pixels' centres.
    """
    with _context_for(view):
        renderer = _renderer()
        targets = renderer.draw(scene, view, tie_margin, lit=True, nudge=nudge)
        rgbx = targets.read_colour()
        planes = renderer.room_colour.paint(rgbx, view)
        return Images(rgbx, *_depth_and_ids(targets, view), planes)


def render_geometry(scene: Scene, view: View, tie_margin: float = 0.0) -> tuple[Depth, Array]:
    """Draw the depth and ids of `render`, without the cost of light."""
    with _context_for(view):
        return _depth_and_ids(_renderer().draw(scene, view, tie_margin, lit=False), view)


def _context_for(view: View) -> Any:
    if view.camera.lens is not None:
        require_lenses()
    return gl_context()


def _depth_and_ids(targets: RenderTargets, view: View) -> tuple[Depth, Array]:
    depth, ids = targets.read_depth_and_ids()
    if view.camera.lens is not None:
        depth = lens_image(view.camera).depth(depth)
    return depth, ids


class _Renderer:
    """The process's programs and buffers. It keeps what the views of the latest scene share."""

    def __init__(self) -> None:
        self._shadows = Shadows()
        self._resources = GLResources(self._shadows.program)
        self._boxes = gl_context().buffer(reserve=16, dynamic=True)
        self._light_passes: dict[tuple[int, bool, bool], tuple[Program, Any]] = {}  # by lights, lens and dome
        self._targets: dict[tuple[int, int], RenderTargets] = {}  # the latest last
        self._scene: Scene | None = None
        self._lit_scene: Scene | None = None
        self._lit_passes: set[bool] = set()  # whether those for pinholes and for lenses know its lights

    def draw(self, scene: Scene, view: View, tie_margin: float, lit: bool, nudge: Nudge | None = None) -> RenderTargets:
        camera = view.camera
        targets = self._targets_of((camera.width, camera.height))
        if scene is not self._scene:
            self._set_bodies(scene)
        if lit:
            self._set_lights(scene, camera.lens is not None)
        body_target = targets.geometry if lit else targets.unlit_geometry

        targets.room.use()
        _room_pass(camera.lens is not None).draw(scene.room, view)
        targets.clear(lit)
        body_target.use()
        if camera.lens is None:
            projection = projection_of(camera)
            T_world_cam = flip_camera_axes(view.T_world_cam)
            body_projection = projection.nudged(nudge) if nudge else projection
            boxes = self._draw_bodies(scene, T_world_cam, body_projection, tie_margin, lit, cull=nudge is None)
        else:
            image = lens_image(camera)
            # Through a lens nothing is snapped, so a part of the nudge will do.
            nudged = shifted(view, nudge[0] / 8, nudge[1] / 8) if nudge and any(nudge) else view
            boxes = self._draw_bodies_through(scene, nudged.T_world_cam, image, tie_margin, lit)
        if lit and len(boxes):
            self._light(scene, view, targets, boxes)
        return targets

    def _targets_of(self, size: tuple[int, int]) -> RenderTargets:
        targets = self._targets.pop(size, None)
        while sum(map(math.prod, self._targets)) > _KEPT_PIXELS or len(self._targets) > 8:
            self._targets.pop(next(iter(self._targets))).release()
        self._targets[size] = targets or RenderTargets(size)
        return self._targets[size]

    def _set_bodies(self, scene: Scene) -> None:
        self._scene = scene
        self._resources.collect()
        # From each body's centred mesh to the world.
        self._placements = np.array([body.T_world_obj for body in scene.bodies]).reshape(-1, 4, 4)
        self._placements[:, :3, :3] *= np.reshape([body.scale for body in scene.bodies], (-1, 1, 3))
        self._placements[:, :3, 3] = np.reshape([body.centre for body in scene.bodies], (-1, 3))
        self._halves = np.reshape([half_sides(body.mesh) for body in scene.bodies], (-1, 3))
        ids = itertools.count(1)
        self._looks = [_look(body, body.fixed_id if body.obj is None else next(ids)) for body in scene.bodies]

    def _set_lights(self, scene: Scene, lens: bool) -> None:
        if scene is not self._lit_scene:
            self._lit_scene = scene
            self._lit_passes.clear()
            self._shadow_frame, floor_frame, light_map = self._shadows.update(scene, self._placements, self._resources)
            self.room_colour = RoomColour(scene, floor_frame, light_map)
            self._dome_terms = _dome().show(scene) if reflects_surroundings(scene) else {}
        if lens in self._lit_passes:
            return
        self._lit_passes.add(lens)
        frame = self._shadow_frame
        program, _ = self._light_pass(len(scene.lights), lens)
        lamps = np.zeros((7, programs.MAX_LIGHTS))
        for index, light in enumerate(scene.lights):
            lamps[:, index] = *light.direction, light.softness, *light.colour
        program.set(
            lamps=lamps,
            sky=scene.environment,
            walls=scene.room.walls.mean_colour() ** GAMMA * scene.wall_light,
            ground=scene.room.floor.mean_colour() ** GAMMA * scene.floor_light,
            low=frame.low,
            size=frame.size,
            reach=frame.reach,
            bias=frame.bias,
            pool=scene.room.pool,
            **self._dome_terms,
        )

    def _draw_bodies(
        self, scene: Scene, T_world_glcam: Pose, projection: Projection, tie_margin: float, lit: bool, cull: bool
    ) -> Array:
        """Draw the bodies that may be in view, and return the box of each in clip coordinates."""
        context = gl_context()
        context.depth_func = "<"
        context.front_face = "cw"
        to_camera = invert(T_world_glcam)[:3] @ self._placements
        shown, boxes, in_front = in_view(projection.to_clip @ to_camera, self._halves, *projection.size)
        ready = set()  # the programs that know this view
        within = np.abs(boxes).max(axis=1) < 1
        for index, outside, unclipped in zip(shown.tolist(), in_front.tolist(), within.tolist(), strict=True):
            body = scene.bodies[index]
            mesh = self._resources.mesh(body)
            textures = self._textures_of(body, mesh, lit)
            program = programs.geometry(False, "pattern" in textures, _relief_mode(body, textures))
            if program not in ready:
                ready.add(program)
                program.set(to_clip=projection.to_clip, to_ray=projection.to_ray, tie_margin=tie_margin)
            program.set(to_camera=to_camera[index], look=self._looks[index])
            if "relief" in textures:
                program.set(**_relief_terms(body, to_camera[index]))
            program.bind(**textures)
            may_cull = cull and outside  # From inside, backs show.
            total, culled = _choose_faces(mesh, to_camera[index], projection, may_cull, unclipped)
            for flags, first, count in ((moderngl.CULL_FACE, 0, culled), (0, culled, total - culled)):
                if count:
                    context.enable_only(moderngl.DEPTH_TEST | flags)
                    mesh.vertex_array(program).render(vertices=3 * count, first=3 * first)
        return boxes

    def _draw_bodies_through(
        self, scene: Scene, T_world_cam: Pose, image: LensImage, tie_margin: float, lit: bool
    ) -> Array:
        """`_draw_bodies` for a lens."""
        context = gl_context()
        context.depth_func = "<"
        context.enable_only(moderngl.DEPTH_TEST)
        to_camera = invert(T_world_cam)[:3] @ self._placements
        halves = np.reshape([body.half for body in scene.bodies], (-1, 3))
        boxes = []
        for index in np.flatnonzero(image.may_show(to_camera[:, :, 3], np.linalg.norm(halves, axis=1))).tolist():
            body = scene.bodies[index]
            mesh = self._resources.mesh(body)
            textures = self._textures_of(body, mesh, lit)
            eye = (T_world_cam[:3, 3] - body.centre) @ body.T_world_obj[:3, :3]
            one_sided = mesh.one_sided if (np.abs(eye) > body.half).any() else 0  # From inside, backs show.
            paint = "position" if "pattern" in textures else "colour"
            if "pattern" in textures and body.material.base_colour is None:
                paint = "uv"
            vertices = image.vertices(mesh.surface(paint), to_camera[index], one_sided)
            if len(vertices.points) or len(vertices.triangles):
                program = _lens_geometry("pattern" in textures, _relief_mode(body, textures))
                program.program.set(look=self._looks[index], tie_margin=tie_margin, steep=STEEP_RAY_Z)
                program.program.set(to_normal=to_camera[index, :, :3] / body.scale**2)
                if "relief" in textures:
                    program.program.set(**_relief_terms(body, to_camera[index]))
                program.draw(image, vertices, **textures)
                boxes.append(vertices.box)
        return np.array(boxes, np.float32)

    def _textures_of(self, body: Body, mesh: GLMesh, lit: bool) -> dict[str, Any]:
        """A body's "pattern" and "relief", if it has them. Depth and ids need no relief."""
        material = body.material
        textures = {}
        if material.texture is not None:
            textures["pattern"] = self._resources.pattern(material.texture.pattern)
        elif material.base_colour is None and mesh.texture is not None:
            textures["pattern"] = mesh.texture
        if lit and material.relief is not None:
            textures["relief"] = self._resources.pattern(material.relief.pattern)
        return textures

    def _light(self, scene: Scene, view: View, targets: RenderTargets, boxes: Array) -> None:
        """Boxes at the far plane pass the depth test on bodies only, and reset it there, so no pixel is lit twice."""
        context = gl_context()
        program, quads = self._light_pass(len(scene.lights), view.camera.lens is not None)
        targets.light.use()
        context.enable_only(moderngl.DEPTH_TEST)
        context.depth_func = ">"
        self._boxes.orphan(16 * len(boxes))
        self._boxes.write(boxes)
        textures = {"depths": targets.depth, "albedos": targets.albedo, "normals": targets.normal}
        if view.camera.lens is None:
            R = flip_camera_axes(view.T_world_cam)[:3, :3]
            program.set(to_ray=R @ projection_of(view.camera).to_ray, to_world=R, image_size=targets.size)
        else:
            program.set(to_world=view.T_world_cam[:3, :3])
            textures["lens_rays"] = lens_image(view.camera).texture
        if self._dome_terms:
            textures["dome"] = _dome().texture
        program.set(eye=view.eye, gain=view.gain)
        program.bind(moments=self._shadows.moments, **textures)
        quads.render(moderngl.TRIANGLE_STRIP, vertices=4, instances=len(boxes))

    def _light_pass(self, lights: int, lens: bool) -> tuple[Program, Any]:
        """The program for so many lights, and its vertex array."""
        key = lights, lens, bool(self._dome_terms)
        if key not in self._light_passes:
            program = programs.light(lens, bool(self._dome_terms), lights)
            quads = gl_context().vertex_array(program.gl, [(self._boxes, "4f/i", "box")])
            self._light_passes[key] = program, quads
        return self._light_passes[key]


_dome = per_context(Dome)
_renderer = per_context(_Renderer)
_room_pass = per_context(RoomPass)


@per_context
def _lens_geometry(textured: bool, relief: int) -> LensProgram:
    return LensProgram(programs.geometry(True, textured, relief))


def _relief_mode(body: Body, textures: dict[str, Any]) -> int:
    """The value of RELIEF, in relief.glsl."""
    relief = body.material.relief
    if relief is None or "relief" not in textures:
        return 0
    if relief.size is not None:
        return programs.BOXED
    if body.material.texture is None and body.mesh.finish_uv is not None:
        return programs.OWN_UV
    return programs.AS_PAINT


def _relief_terms(body: Body, to_camera: Array) -> dict[str, Any]:
    """The uniforms of relief.glsl."""
    relief = body.material.relief
    assert relief is not None
    return {
        "detail": [1 / (relief.size or 1), relief.strength, relief.dirt, relief.roughening],
        "dirt_colour": DIRT_COLOUR,
        "body_to_camera": to_camera[:, :3] / body.scale,
        "body_centre": to_camera[:, 3],
    }


def _choose_faces(
    mesh: GLMesh, to_camera: Array, projection: Projection, may_cull: bool, unclipped: bool
) -> tuple[int, int]:
    """How many faces to draw, and how many at their start GL may cull. A software driver gets only those that show."""
    faces = mesh.faces
    culled = mesh.one_sided if may_cull else 0
    if mesh.positions is not None:
        if may_cull:
            faces, culled = showing(mesh.positions, faces, culled, projection.to_window @ to_camera, *projection.size)
        mesh.indices.write(faces)
    if not unclipped:
        # Where Mesa clips, it culls before snapping as well as after. That loses a sliver which snapping turns
        # towards the camera, and its neighbours leave a hole.
        culled = 0
    return len(faces), culled


def _look(body: Body, instance_id: int) -> Array:
    """A body's material, id and scale, as the rows of the geometry shaders' `look`."""
    material = body.material
    own_colours = material.base_colour is None
    look = np.zeros((7, 4), np.float32)
    look[:3] = material.palette()
    if material.texture is not None:
        look[3:5] = material.texture.mapping
    look[5] = material.roughness, material.metallic, instance_id, own_colours
    look[6, :3] = body.scale
    return look
