"""The overview camera of a running simulation."""

from functools import cached_property

import numpy as np

from posegen.data.noise import DepthNoise
from posegen.generation.rendering.antialiasing import antialias
from posegen.generation.rendering.renderer import render, render_geometry
from posegen.generation.rendering.sensor import develop
from posegen.generation.sampling.variations import believed_view, real_view
from posegen.geometry.arrays import Array, Depth, Image, Pose
from posegen.pushing.task import look
from posegen.pushing.task.simulation import Simulation
from posegen.pushing.tracking.masks import colour_mask, mesh_colour
from posegen.pushing.tracking.tracker import Reading


class OverviewCamera:
    """The task's camera under a simulation's condition: its real view, and what its calibration says."""

    def __init__(self, simulation: Simulation, mask: str, size: tuple[int, int] | None) -> None:
        self.simulation = simulation
        self.mask = mask
        nominal = look.overview()
        if size:
            nominal = look.overview(nominal.camera.resized(*size))
        self.view = real_view(nominal, simulation.condition)
        believed = believed_view(self.view, simulation.condition)
        self.believed_camera = believed.camera
        self.believed_K: Array = believed.camera.K
        self.believed_T_cam_world: Pose = believed.T_cam_world
        self.colour = mesh_colour(simulation.pushed.mesh, simulation.pushed.name)
        self.covered = False  # Then it sees nothing.


class Exposure:
    """The images of one instant. Each is rendered when it is first asked for, so ask before the next step."""

    def __init__(self, camera: OverviewCamera, key: str) -> None:
        self._camera = camera
        self._key = key

    @cached_property
    def rgb(self) -> Image:
        """The colour image."""
        view = self._camera.view
        images = render(look.scene(self._camera.simulation), view)
        antialias(images.rgbx, images.depth, images.ids, view.camera, images.planes)
        # Depth and ids came with it, so `_geometry` need not draw them.
        vars(self).setdefault("_geometry", (self._seen(images.depth), self._seen(images.ids)))
        return np.ascontiguousarray(self._seen(develop(images.rgbx, view))[..., :3])

    @cached_property
    def depth(self) -> Depth:
        """The depth image, with the condition's noise."""
        exact, _ = self._geometry
        sigma = self._camera.simulation.condition["depth-noise"]
        if not sigma:
            return exact
        return DepthNoise.at_axis(sigma).apply(exact, self._camera.view.camera.K, self._key)

    def reading(self) -> Reading:
        """All that a tracker is given of this instant."""
        camera = self._camera
        mask = colour_mask(self.rgb, camera.colour) if camera.mask == "colour" else self._geometry[1] > 0
        joint_angles = camera.simulation.joint_angles
        return Reading(self.depth, mask, camera.believed_camera, camera.believed_T_cam_world, joint_angles)

    @cached_property
    def _geometry(self) -> tuple[Depth, Array]:
        depth, ids = render_geometry(look.scene(self._camera.simulation), self._camera.view)
        return self._seen(depth), self._seen(ids)

    def _seen(self, image: Array) -> Array:
        return np.zeros_like(image) if self._camera.covered else image
