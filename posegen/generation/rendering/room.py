"""The first pass: the depth of the room, of which no side hides another from inside."""

import moderngl
import numpy as np

from posegen.generation.rendering import programs
from posegen.generation.rendering.context import gl_context
from posegen.generation.rendering.lens_faces import lens_image
from posegen.generation.rendering.projection import projection_of
from posegen.generation.scene import Room, View, flip_camera_axes


class RoomPass:
    """One triangle covers the image, and each pixel finds where its ray leaves the room."""

    def __init__(self, lens: bool) -> None:
        context = gl_context()
        self._program = programs.room(lens)
        corners = context.buffer(np.array([[-1, -1], [3, -1], [-1, 3]], np.float32))
        self._triangle = context.vertex_array(self._program.gl, [(corners, "2f", "corner")])

    def draw(self, room: Room, view: View) -> None:
        """Draw into the framebuffer that is in use."""
        if view.camera.lens is None:
            to_ray = flip_camera_axes(view.T_world_cam)[:3, :3] @ projection_of(view.camera).to_ray
        else:
            to_ray = view.T_world_cam[:3, :3]
            self._program.bind(lens_rays=lens_image(view.camera).texture)
        size = view.camera.width, view.camera.height
        self._program.set(to_ray=to_ray, ends=np.array([room.low, room.high]) - view.eye, size=size)
        gl_context().enable_only(moderngl.NOTHING)
        self._triangle.render(moderngl.TRIANGLES)
