"""The overview camera of a running simulation."""

from functools import cached_property

import numpy as np

from posegen.data.noise import DepthNoise
from posegen.generation.labels import camera_pose
from posegen.generation.rendering.renderer import Images, render, render_geometry
from posegen.generation.sampling.variations import believed_view, real_view
from posegen.geometry.arrays import Array
from posegen.pushing.task import look
from posegen.pushing.task.simulation import Simulation
from posegen.pushing.tracking.senses import colour_mask, mesh_colour
from posegen.pushing.tracking.tracker import Reading


class OverviewCamera:
    def __init__(self, simulation: Simulation, mask: str, size: tuple[int, int] | None) -> None:
        self.simulation, self.mask = simulation, mask
        self.view = real_view(look.overview(size and look.overview().camera.resized(*size)), simulation.condition)
        believed = believed_view(self.view, simulation.condition)
        self.believed_K: Array = believed.camera.K
        self.believed_T_cam_world: Array = camera_pose(believed)
        self.colour = mesh_colour(simulation.pushed.assets.mesh, simulation.pushed.name)
        self.covered = False  # Then it sees nothing.


class Exposure:
    """The images of one instant. Each is rendered when it is first asked for, so ask before the next step."""

    def __init__(self, camera: OverviewCamera, key: str) -> None:
        self._camera, self._key = camera, key

    @cached_property
    def rgb(self) -> Array:
        camera = self._camera
        images = render(look.scene(camera.simulation), camera.view)
        images = Images(*map(np.zeros_like, vars(images).values())) if camera.covered else images
        vars(self).setdefault("_geometry", (images.depth, images.ids))
        return np.ascontiguousarray(images.rgbx[..., :3])

    @cached_property
    def depth(self) -> Array:
        camera, exact = self._camera, self._geometry[0]
        sigma = camera.simulation.condition["depth-noise"]
        return DepthNoise.at_axis(sigma).apply(exact, camera.view.camera.K, self._key) if sigma else exact

    def reading(self) -> Reading:
        camera = self._camera
        mask = colour_mask(self.rgb, camera.colour) if camera.mask == "colour" else self._geometry[1] > 0
        believed = camera.view.camera.with_K(camera.believed_K)
        return Reading(self.depth, mask, believed, camera.believed_T_cam_world, camera.simulation.joint_angles)

    @cached_property
    def _geometry(self) -> tuple[Array, Array]:
        depth, ids = render_geometry(look.scene(self._camera.simulation), self._camera.view)
        return (np.zeros_like(depth), np.zeros_like(ids)) if self._camera.covered else (depth, ids)
