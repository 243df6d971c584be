"""What every tracker is given, and what all of them share."""

from dataclasses import dataclass

import numpy as np

from posegen.geometry.arrays import Array, Depth, Points, Pose
from posegen.geometry.camera import Camera
from posegen.geometry.mesh import Mesh
from posegen.geometry.transforms import invert, transform


@dataclass(frozen=True)
class Reading:
    """All that a tracker sees of one instant. The calibration is the believed one."""

    depth: Depth
    mask: Array  # the object's pixels
    camera: Camera
    T_cam_world: Pose
    joint_angles: Array | None = None  # of the push task's arm

    def pixels(self, limit: int | None = None) -> tuple[Array, Array, Array]:
        """u, v and depth where the mask has a depth, thinned evenly to at most `limit`."""
        index = np.flatnonzero(self.mask)
        index = index[self.depth.ravel()[index] > 0]
        if limit and len(index) > limit:
            index = index[np.linspace(0, len(index) - 1, limit).astype(int)]
        v, u = np.divmod(index, self.depth.shape[1])
        return u, v, self.depth[v, u].astype(float)

    def points(self, limit: int | None = None) -> Points:
        """The points that `pixels` show, in the world's frame."""
        return transform(invert(self.T_cam_world), self.camera.back_project(*self.pixels(limit)))


class Tracker:
    """Follows one object through one episode. A subclass writes `locate`."""

    def __init__(self, mesh: Mesh, T_world_obj: Pose) -> None:
        """The pose is a rough guess, which stands until the object has been seen."""
        self.mesh = mesh
        self.T_world_obj = T_world_obj

    @property
    def position(self) -> Points:
        """The centre of the model's bounding box, in the world's frame."""
        return transform(self.T_world_obj, self.mesh.centre)

    def update(self, reading: Reading) -> bool:
        """Take in a reading, and return whether it showed the object. If not, the last estimate stands."""
        T_world_obj = self.locate(reading)
        if T_world_obj is None:
            return False
        self.T_world_obj = T_world_obj
        return True

    def locate(self, reading: Reading) -> Pose | None:
        """Estimate the new `T_world_obj`, or return `None` if the object is not seen."""
        raise NotImplementedError

    def centred(self, T_world_obj: Pose, position: Points) -> Pose:
        """The pose, shifted so that the centre of the model lies at `position`."""
        moved = T_world_obj.copy()
        moved[:3, 3] = position - moved[:3, :3] @ self.mesh.centre
        return moved
