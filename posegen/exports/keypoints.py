"""The keypoints of `yolo-pose`: where they lie on a model and in an image, and whether they show."""

from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from posegen.data.catalogue import ObjectModel
from posegen.data.instance import Instance
from posegen.formats.keypoints import COUNT, MARKERS
from posegen.geometry.arrays import Array, Pixels, Points, Pose
from posegen.geometry.facing import Facing
from posegen.geometry.mesh import Mesh
from posegen.geometry.symmetries import Symmetries
from posegen.geometry.transforms import invert, transform, unit

if TYPE_CHECKING:
    from posegen.geometry.surface import Surface

_LARGE_FACES = 1000
_WITHIN_FACE = np.array([[3, 3, 0], [0, 3, 3], [3, 0, 3], [2, 2, 2]]) / 6  # the edges' middles and the centroid
_CLEARANCE = 0.002  # of the radius: a ray starts so far from its keypoint, clear of the faces that meet there


class BoxKeypoints:
    """The corners and centre of a model's box, at its canonical pose."""

    def __init__(self, model: ObjectModel) -> None:
        self.layouts = model.keypoints[None]

    def observe(self, instance: Instance) -> tuple[Pixels, Array]:
        """Their pixels, and whether each shows."""
        return instance.keypoints(), instance.keypoints_visible()


class SurfaceKeypoints:
    """Points spread over a model's surface, at the one of its symmetric poses that faces the camera."""

    def __init__(self, model: ObjectModel) -> None:
        self._model = model
        self.points = _farthest_points(model.mesh)
        self.layouts = self.points[None]

    def observe(self, instance: Instance) -> tuple[Pixels, Array]:
        """Their pixels, and whether each shows."""
        S = self._facing.symmetry(instance.T_cam_obj)
        points = transform(S, self.layout(instance.T_cam_obj @ S))
        pixels = instance.keypoints(points, canonical=False)
        return pixels, self._in_the_open(instance, points) & _uncovered(instance, points, pixels)

    def layout(self, T_cam_obj: Pose) -> Points:
        """The one of `layouts` that this pose takes."""
        return self.points

    def _in_the_open(self, instance: Instance, points: Points) -> Array:
        """Whether each point's ray to the camera misses the model itself. Depth is too coarse for a thin wall."""
        if self._model.symmetries.discrete or self._model.symmetries.continuous:
            points = self._surface.nearest(points)[0]  # A symmetry that is not exact may turn a point under it.
        directions = unit(invert(instance.T_cam_obj)[:3, 3] - points)
        origins = points + directions * _CLEARANCE * self._model.mesh.radius
        rays = zip(origins, directions, strict=True)
        return ~np.concatenate([self._surface.blocks(origin[None], direction) for origin, direction in rays])

    @cached_property
    def _facing(self) -> Facing:
        return Facing.of(self._model.mesh.vertices, self._model.symmetries)

    @cached_property
    def _surface(self) -> "Surface":
        from posegen.geometry.surface import Surface  # It brings numba, which the parent does without.

        return Surface(self._model.mesh)


class FoldedKeypoints(SurfaceKeypoints):
    """Surface keypoints, most of which also stay put when a model is turned only roughly onto itself.

    A network that cannot yet tell such poses apart puts fixed keypoints at their mean, which gives no pose. These it
    can place. There is one layout for each turn, and the first `MARKERS` points, which all share, tell which it is.
    """

    def __init__(self, model: ObjectModel) -> None:
        from posegen.geometry.near_symmetries import near_symmetries  # It brings numba.

        super().__init__(model)
        near = near_symmetries(self._surface)
        if model.symmetries.continuous or len(near.discrete) <= len(model.symmetries.discrete):
            near = Symmetries()
        self._folding = Facing.of(model.mesh.vertices, near)
        self.layouts = np.array([self._surface.nearest(transform(T, self.points))[0] for T in self._folding.turns])
        self.layouts[:, :MARKERS] = self.points[:MARKERS]

    def layout(self, T_cam_obj: Pose) -> Points:
        turn = self._folding.symmetry(T_cam_obj)
        return np.asarray(self.layouts[np.abs(self._folding.turns - turn).sum(axis=(1, 2)).argmin()])


Keypoints = SurfaceKeypoints | BoxKeypoints
KEYPOINTS: dict[str, type[Keypoints]] = {"surface": SurfaceKeypoints, "folded": FoldedKeypoints, "box": BoxKeypoints}


def _uncovered(instance: Instance, points: Points, pixels: Pixels) -> Array:
    """Whether each point is in the image and behind no other body: by the masks, or just outside them by depth."""
    uncovered = instance.keypoints_visible(points, canonical=False)
    nearest = np.floor(pixels + 0.5)
    inside = np.flatnonzero(((nearest >= 0) & (nearest < instance.frame.stored.shape[::-1])).all(axis=1))
    u, v = nearest[inside].astype(int).T
    uncovered[inside] = np.where(instance.mask[v, u], instance.mask_visib[v, u], uncovered[inside])
    return uncovered


def _farthest_points(mesh: Mesh) -> Points:
    """Farthest point sampling, from the point farthest from the centre. It picks corners and tips first."""
    areas = np.linalg.norm(mesh.area_vectors(), axis=1)
    large = np.sort(np.argsort(-areas, kind="stable")[:_LARGE_FACES])
    within = (_WITHIN_FACE @ mesh.vertices[mesh.faces[large]]).reshape(-1, 3)
    candidates = np.concatenate([mesh.vertices[np.unique(mesh.faces)], within])
    distances = np.linalg.norm(candidates - mesh.centre, axis=1)
    chosen: list[Points] = []
    for _ in range(COUNT):
        point = candidates[np.argmax(distances >= distances.max() * (1 - 1e-9))]
        from_point = np.linalg.norm(candidates - point, axis=1)
        distances = np.minimum(distances, from_point) if chosen else from_point
        chosen.append(point)
    return np.array(chosen)
