"""What every tracker is given, and what all of them share."""

from dataclasses import dataclass

import numpy as np

from posegen.geometry.arrays import Array
from posegen.geometry.camera import back_project
from posegen.geometry.mesh import Mesh
from posegen.geometry.transforms import invert, transform


@dataclass(frozen=True)
class Reading:
    """All that a tracker sees of one instant. The calibration is the believed one."""

    depth: Array
    mask: Array  # the object's pixels
    K: Array
    T_cam_world: Array
    joint_angles: Array | None = None  # of the push task's arm

    def pixels(self, limit: int | None = None) -> tuple[Array, Array, Array]:
        """u, v and depth where the mask has a depth, thinned evenly to at most `limit`."""
        index = np.flatnonzero(self.mask)
        index = index[self.depth.ravel()[index] > 0]
        if limit and len(index) > limit:
            index = index[np.linspace(0, len(index) - 1, limit).astype(int)]
        v, u = np.divmod(index, self.depth.shape[1])
        return u, v, self.depth[v, u].astype(float)

    def points(self, limit: int | None = None) -> Array:
        """The same in the world's frame."""
        return transform(invert(self.T_cam_world), back_project(*self.pixels(limit), self.K))


class Tracker:
    """Follows one object through one episode. A subclass writes `locate`."""

    def __init__(self, mesh: Mesh, T_world_obj: Array) -> None:
        """The pose is a rough guess, which stands until the object has been seen."""
        self.mesh, self.T_world_obj = mesh, T_world_obj

    @property
    def position(self) -> Array:
        """Of the middle of the model's box."""
        return transform(self.T_world_obj, self.mesh.centre)

    def update(self, reading: Reading) -> bool:
        """Whether it saw the object. If not, it keeps its estimate."""
        if (found := self.locate(reading)) is not None:
            self.T_world_obj = found
        return found is not None

    def locate(self, reading: Reading) -> Array | None:
        """The new `T_world_obj`."""
        raise NotImplementedError

    def centred(self, T_world_obj: Array, position: Array) -> Array:
        """The pose, shifted so that the middle of the model lies at `position`."""
        moved = T_world_obj.copy()
        moved[:3, 3] = position - moved[:3, :3] @ self.mesh.centre
        return moved
