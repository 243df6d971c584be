"""One labelled object in a frame, and all that follows from its label."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, TypeVar

import numpy as np

from posegen.data.catalogue import ObjectModel
from posegen.data.records import InfoRecord
from posegen.errors import CorruptData, InputError
from posegen.geometry.arrays import MM, Array, Box, Depth, Image, Pixels, Points, Pose
from posegen.geometry.camera import Camera, intrinsics
from posegen.geometry.lens import Lens
from posegen.geometry.masks import Mask
from posegen.geometry.transforms import transform

if TYPE_CHECKING:
    from posegen.data.frame import Frame
    from posegen.data.silhouette import Silhouette

T = TypeVar("T")
_SLANT_PIXELS = 3


def pinhole_matrix(K: Array, lens: Lens | None, owner: str) -> Array:
    """`K`, unless a lens goes with it. Code that knows only pinholes must then fail, and not be wrong in silence."""
    if lens is not None:
        raise InputError(
            f"this {owner} has a lens, so K alone would put points in the wrong place. Use {owner}.camera.project, or "
            f"{owner}.camera.K with frame.distortion. For a pinhole, use frame.rectified(), or build with --rectify."
        )
    return K


@dataclass(frozen=True)
class Crop:
    """A square view of one instance. With this camera, the instance's `T_cam_obj` holds unchanged."""

    rgb: Image
    depth: Depth | None
    mask_visib: Array
    camera: Camera

    @property
    def K(self) -> Array:
        """The 3x3 matrix of the crop's intrinsics. As in `Frame.K`, only a pinhole has one."""
        return pinhole_matrix(self.camera.K, self.camera.lens, "crop")


@dataclass(frozen=True)
class Instance:
    """One labelled object in a frame.

    Boxes are (x0, y0, x1, y1), so that `image[y0:y1, x0:x1]` cuts them out, and `None` for an empty mask.
    """

    frame: "Frame"
    index: int  # its place in gt.json

    @property
    def obj_id(self) -> int:
        """The id of its model."""
        return self.frame.stored.obj_ids[self.index]

    @property
    def instance_id(self) -> int:
        """From 1. It stays with a body through all frames of a scene, and joins every export."""
        if listed := self.frame.meta.get("instances"):
            return int(self.entry_in(listed)["instance_id"])
        return self.frame.stored.instance_ids[self.index]

    @property
    def model(self) -> ObjectModel:
        """Its mesh, diameter and symmetries."""
        return self.frame.catalogue[self.obj_id]

    @property
    def name(self) -> str:
        """The name of its model."""
        return self.model.name

    @property
    def T_cam_obj(self) -> Pose:
        """The ground truth pose: the 4x4 matrix from the model to the camera, in metres."""
        return np.asarray(self.frame.stored.poses[self.index])

    @property
    def mask(self) -> Array:
        """(H, W) bool: the whole silhouette, hidden parts too."""
        return self.amodal.as_array()

    @property
    def mask_visib(self) -> Array:
        """(H, W) bool: the pixels at which it shows."""
        return self.visible.as_array()

    @property
    def bbox(self) -> Box | None:
        """The box around `mask`."""
        return self.amodal.box if self.amodal.count else None

    @property
    def bbox_visib(self) -> Box | None:
        """The box around `mask_visib`."""
        return self.visible.box if self.visible.count else None

    @property
    def visib_fract(self) -> float:
        """The share of its silhouette that shows. Occlusion and the image's border both lower it."""
        return float(self.info.visib_fract or 0)

    @cached_property
    def amodal(self) -> Mask:
        """`mask`, cropped to its box. Where a dataset has no masks, it is drawn from the label."""
        stored = self.frame.stored
        if stored.amodal_masks:
            return self.entry_in(stored.amodal_masks)
        return self.silhouette.amodal_mask()

    @cached_property
    def visible(self) -> Mask:
        """`mask_visib`, cropped to its box. Where a dataset has no masks, it is drawn by BOP's rule."""
        stored = self.frame.stored
        if stored.visible_masks:
            return self.entry_in(stored.visible_masks)
        return self.silhouette.visible_mask(stored)

    @cached_property
    def info(self) -> InfoRecord:
        """Its entry in gt_info.json, which is computed where the dataset has none."""
        stored = self.frame.stored
        if stored.info and self.entry_in(stored.info).visib_fract is not None:
            return self.entry_in(stored.info)
        return self.silhouette.info(self.visible, self.amodal, stored.stored_depth)

    @cached_property
    def silhouette(self) -> "Silhouette":
        """Its model, drawn at its label."""
        from posegen.data.silhouette import Silhouette  # It brings numba, which plain loading does without.

        return Silhouette.at(self.model.mesh, self.T_cam_obj, self.frame.camera)

    def keypoints(self, points: Points | None = None, canonical: bool = True) -> Pixels:
        """(N, 2) pixels of points on the model, by default its box's corners and centre. NaN out of the field.

        With `canonical`, they do not move when a symmetric object is turned onto itself.
        """
        return self._pixels(self._in_camera(points, canonical))

    def keypoints_visible(self, points: Points | None = None, canonical: bool = True) -> Array:
        """(N,) bool: whether each of `keypoints` is in the image and behind no surface, not even its object's."""
        camera = self.frame.camera
        points_cam = self._in_camera(points, canonical)
        pixels = np.floor(self._pixels(points_cam) + 0.5)
        visible = np.asarray(((pixels >= 0) & (pixels < (camera.width, camera.height))).all(axis=1))
        u, v = pixels[visible].astype(int).T
        z = points_cam[visible, 2]
        lengths: Array | float = 1.0
        if camera.lens is not None:  # Distances along the rays are compared, since z may be zero or negative.
            z = np.linalg.norm(points_cam[visible], axis=1)
            lengths = np.linalg.norm(camera.back_project(u, v, 1.0), axis=1)
        # A point on a slanted surface lies some pixels' widths behind that surface at the nearest pixel's centre.
        slack = _SLANT_PIXELS * z / camera.K[0, 0]
        surface = np.zeros(len(z))
        if self.frame.exact_depth is not None:
            surface[:] = self.frame.exact_depth[v, u] * lengths
            slack += self.frame.stored.depth_scale * MM * lengths
        unmeasured = surface == 0
        if unmeasured.any():
            surface[unmeasured] = self._unmeasured_depth(v[unmeasured], u[unmeasured])
        visible[visible] = surface >= z - slack
        return visible

    def object_coordinates(self, normalised: bool = True, visible_only: bool = True) -> Array:
        """(H, W, 3): the model's point at each of the instance's pixels, and NaN elsewhere.

        Normalised as in NOCS, the model's box is centred on 0.5 and has a diagonal of 1. Otherwise they are metres.
        """
        pixels, points = self.surface_points(visible_only)
        if normalised:
            mesh = self.model.mesh
            points = (points - mesh.centre) / np.linalg.norm(np.ptp(mesh.bounds, axis=0)) + 0.5
        coordinates = np.full((*self.frame.stored.shape, 3), np.nan, np.float32)
        coordinates[pixels] = points
        return coordinates

    def surface_points(self, visible_only: bool) -> tuple[tuple[Array, Array], Points]:
        """The rows and columns of its pixels, and the model's point at each, free of depth's rounding and noise."""
        return self.silhouette.surface_points(self.visible if visible_only else None)

    def crop(self, size: int = 128, margin: float = 1.2) -> Crop:
        """A square of `size` pixels about its visible box, or its whole one if it is hidden, enlarged by `margin`."""
        import cv2

        box = self.bbox_visib or self.bbox
        if box is None:
            raise InputError(f"instance {self.instance_id} of frame {self.frame.key} lies outside the image.")
        scale = size / (margin * max(box[2] - box[0], box[3] - box[1]))
        shift = (size - 1) / 2 - scale * (np.add(box[:2], box[2:]) - 1) / 2
        A = intrinsics(scale, scale, *shift)

        def warp(image: Array, interpolation: int = cv2.INTER_NEAREST) -> Array:
            return np.asarray(cv2.warpAffine(image, A[:2], (size, size), flags=interpolation))

        rgb = self.frame.rgb
        if scale < 0.7:  # Shrinking would alias.
            rgb = cv2.GaussianBlur(rgb, (0, 0), 0.4 / scale)
        depth = None if self.frame.depth is None else warp(self.frame.depth)
        mask = warp(self.mask_visib.view(np.uint8)) > 0
        return Crop(warp(rgb, cv2.INTER_LINEAR), depth, mask, self.frame.camera.warped(A, size, size))

    @cached_property
    def _canonical_pose(self) -> Pose:
        return self.model.canonical(self.T_cam_obj)

    def _in_camera(self, points: Points | None, canonical: bool) -> Points:
        """Points of the model in the camera's frame, and NaN for those outside its field."""
        if points is None:
            points = self.model.keypoints
        T_cam_obj = self._canonical_pose if canonical else self.T_cam_obj
        points_cam = transform(T_cam_obj, np.asarray(points))
        return np.where(self.frame.camera.in_field(points_cam)[:, None], points_cam, np.nan)

    def _pixels(self, points_cam: Points) -> Pixels:
        return np.where(np.isnan(points_cam[..., :1]), np.nan, self.frame.camera.project(points_cam))

    def _unmeasured_depth(self, v: Array, u: Array) -> Array:
        """For pixels without depth: that of the labelled models, or 0 where the masks say that this one is covered."""
        covered = self.mask[v, u] & ~self.mask_visib[v, u]
        drawn = self.frame.drawn_depth if self.frame.camera.lens is None else self.frame.drawn_distances
        return np.where(covered, 0, drawn[v, u])

    def entry_in(self, entries: Sequence[T]) -> T:
        """Its entry in a list that has one for each label."""
        stored = self.frame.stored
        if len(entries) != len(stored.obj_ids):
            raise CorruptData(
                f"{stored.decoder.origin}gt.json: it has {len(stored.obj_ids)} labels, and the masks, gt_info or "
                f"meta.json {len(entries)}. Run `posegen verify`."
            )
        return entries[self.index]
