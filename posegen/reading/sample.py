"""A frame and its instances. Nothing is decoded until it is asked for."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from posegen.conditions import Condition
from posegen.errors import CorruptData, InputError
from posegen.formats.frame import Frame
from posegen.formats.masks import Mask, box_slices
from posegen.formats.records import InfoRecord
from posegen.geometry import MM, Array, Box, back_project, intrinsics, project, transform
from posegen.reading.catalogue import Catalogue, ObjectModel

if TYPE_CHECKING:
    from posegen.reading.noise import DepthNoise
    from posegen.silhouette import Drawn

T = TypeVar("T")
_SLANT_PIXELS = 3


@dataclass(frozen=True)
class Crop:
    """A square view of one instance. With this `K`, the instance's `T_cam_obj` holds unchanged."""

    rgb: Array
    depth: Array | None
    mask_visib: Array
    K: Array


class Sample:
    """One frame. Lengths are metres, and the camera's frame and pixel centres are OpenCV's."""

    def __init__(self, frame: Frame, catalogue: Catalogue, noise: "DepthNoise | None" = None) -> None:
        self.frame = frame  # as it is stored
        self.catalogue, self._noise = catalogue, noise

    def __repr__(self) -> str:
        return f"<frame {self.key}>"

    @property
    def key(self) -> str:
        return self.frame.key

    @property
    def K(self) -> Array:
        return self.frame.K

    @property
    def T_cam_world(self) -> Array | None:
        return self.frame.T_cam_world

    @property
    def meta(self) -> dict[str, Any]:
        return self.frame.meta

    @property
    def rgb(self) -> Array:
        """(H, W, 3) uint8."""
        if self.frame.rgb is None:
            raise InputError(f"frame {self.key} has no colour image.")
        return self.frame.rgb

    @cached_property
    def noise(self) -> "DepthNoise | None":
        """As asked for, or that of the frame's axis. Stored depth is always exact, so that it can be validated."""
        if self._noise is None and (sigma := Condition.from_meta(self.meta)["depth-noise"]):
            from posegen.reading.noise import DepthNoise

            return DepthNoise.at_axis(sigma)
        return self._noise

    @cached_property
    def depth(self) -> Array | None:
        """(H, W) float32: z, with 0 for none. It has the sensor's `noise`, if there is any."""
        exact = self.exact_depth
        return exact if exact is None or self.noise is None else self.noise.apply(exact, self.K, self.key)

    @cached_property
    def exact_depth(self) -> Array | None:
        frame = self.frame
        if frame.float_depth is not None or frame.stored_depth is None:
            return frame.float_depth
        return np.multiply(frame.stored_depth, np.float32(frame.depth_scale * MM), dtype=np.float32)

    @cached_property
    def drawn_depth(self) -> Array:
        """(H, W) float32: z of the nearest labelled model, and infinity where there is none."""
        inverse = np.zeros(self.frame.shape, np.float32)
        for instance in self.instances:
            if instance.obj_id in self.catalogue:
                window = inverse[box_slices(instance._drawn.box)]
                np.maximum(window, instance._drawn.silhouette, out=window)
        return np.divide(1, inverse, out=np.full_like(inverse, np.inf), where=inverse > 0)

    @property
    def instances(self) -> list["Instance"]:
        return [Instance(self, index) for index in range(len(self.frame.obj_ids))]

    def instance_map(self, instances: "list[Instance] | None" = None) -> Array:
        """(H, W) uint16: the `instance_id` that shows at each pixel, or 0."""
        ids = np.zeros(self.frame.shape, np.uint16)
        for instance in self.instances if instances is None else instances:
            mask = instance.visible
            ids[mask.slices][mask.crop] = instance.instance_id
        return ids

    def normals(self) -> Array:
        """(H, W, 3) in the camera's frame, facing it: the mesh's own on instances, elsewhere from the depth."""
        from posegen.reading.noise import surface_normals
        from posegen.surface import surface_of

        depth = self.exact_depth
        normals = np.zeros((*self.frame.shape, 3), np.float32) if depth is None else surface_normals(depth, self.K)
        for instance in self.instances:
            (v, u), points = instance.surface_points(visible_only=True)
            surface, T = surface_of(instance.model.mesh), instance.T_cam_obj
            found = surface.normals[surface.nearest(points, 1e-6 * T[2, 3])[1]] @ T[:3, :3].T
            normals[v, u] = found * -np.sign((found * back_project(u, v, 1.0, self.K)).sum(axis=1, keepdims=True))
        return normals


@dataclass(frozen=True)
class Instance:
    """Boxes are (x0, y0, x1, y1), so that `image[y0:y1, x0:x1]` cuts them out, and `None` for an empty mask."""

    sample: Sample
    index: int  # its place in the frame's lists

    @property
    def obj_id(self) -> int:
        return self.sample.frame.obj_ids[self.index]

    @property
    def instance_id(self) -> int:
        """From 1. It stays with a body through all frames of a scene, and joins every export."""
        listed = self.sample.meta.get("instances")
        return int(self._own(listed)["instance_id"]) if listed else self.sample.frame.instance_ids[self.index]

    @property
    def model(self) -> ObjectModel:
        return self.sample.catalogue[self.obj_id]

    @property
    def name(self) -> str:
        return self.model.name

    @property
    def T_cam_obj(self) -> Array:
        return np.asarray(self.sample.frame.poses[self.index])

    @property
    def mask(self) -> Array:
        """(H, W) bool: the whole silhouette, hidden parts too."""
        return self.amodal.as_array()

    @property
    def mask_visib(self) -> Array:
        return self.visible.as_array()

    @property
    def bbox(self) -> Box | None:
        return self.amodal.box if self.amodal.count else None

    @property
    def bbox_visib(self) -> Box | None:
        return self.visible.box if self.visible.count else None

    @property
    def visib_fract(self) -> float:
        """Occlusion and the image's border both lower it."""
        return float(self.info.visib_fract or 0)

    @cached_property
    def amodal(self) -> Mask:
        """Where a dataset has no masks or counts, they are drawn from the label by BOP's rules."""
        frame = self.sample.frame
        return self._own(frame.amodal_masks) if frame.amodal_masks else self._drawn.drawn_mask(frame.shape)

    @cached_property
    def visible(self) -> Mask:
        frame = self.sample.frame
        return self._own(frame.visible_masks) if frame.visible_masks else self._drawn.visible_mask(frame)

    @cached_property
    def info(self) -> InfoRecord:
        frame = self.sample.frame
        if frame.info and self._own(frame.info).visib_fract is not None:
            return self._own(frame.info)
        return self._drawn.info(self.visible, self.amodal, frame.stored_depth)

    def keypoints(self, points: Array | None = None, canonical: bool = True) -> Array:
        """(N, 2) pixels of points on the model, by default its box's corners and centre. NaN behind the camera.

        With `canonical`, they do not move when a symmetric object is turned onto itself.
        """
        return project(self._in_camera(points, canonical), self.sample.K)

    def keypoints_visible(self, points: Array | None = None, canonical: bool = True) -> Array:
        """(N,) bool: whether each of `keypoints` is in the image and behind no surface, not even its object's."""
        moved = self._in_camera(points, canonical)
        height, width = self.sample.frame.shape
        pixels = np.floor(project(moved, self.sample.K) + 0.5)
        visible = np.asarray(((pixels >= 0) & (pixels < (width, height))).all(axis=1))
        u, v = pixels[visible].astype(int).T
        z = moved[visible, 2]
        # A point on a slanted surface lies some pixels' widths behind that surface at the nearest pixel's centre.
        slack = _SLANT_PIXELS * z / self.sample.K[0, 0]
        surface = np.zeros(len(z))
        if (depth := self.sample.exact_depth) is not None:
            surface[:] = depth[v, u]
            slack += self.sample.frame.depth_scale * MM
        if (unmeasured := surface == 0).any():
            surface[unmeasured] = self._unmeasured_depth(v[unmeasured], u[unmeasured])
        visible[visible] = surface >= z - slack
        return visible

    def object_coordinates(self, normalised: bool = True, visible_only: bool = True) -> Array:
        """(H, W, 3): the model's point at each of the instance's pixels, and NaN elsewhere.

        Normalised as in NOCS, the model's box is centred on 0.5 and has a diagonal of 1. Otherwise they are metres.
        """
        pixels, points = self.surface_points(visible_only)
        mesh = self.model.mesh
        out = np.full((*self.sample.frame.shape, 3), np.nan, np.float32)
        out[pixels] = (
            (points - mesh.centre) / np.linalg.norm(np.ptp(mesh.bounds, axis=0)) + 0.5 if normalised else points
        )
        return out

    def surface_points(self, visible_only: bool) -> tuple[tuple[Array, Array], Array]:
        """The rows and columns of its pixels, and the model's point at each, free of depth's rounding and noise."""
        return self._drawn.surface_points(self.T_cam_obj, self.sample.K, self.visible if visible_only else None)

    def crop(self, size: int = 128, margin: float = 1.2) -> Crop:
        """About its visible box, or its whole one if it is hidden, enlarged by `margin`."""
        import cv2

        if (box := self.bbox_visib or self.bbox) is None:
            raise InputError(f"instance {self.instance_id} of frame {self.sample.key} lies outside the image.")
        scale = size / (margin * max(box[2] - box[0], box[3] - box[1]))
        A = intrinsics(scale, scale, *((size - 1) / 2 - scale * (np.add(box[:2], box[2:]) - 1) / 2))

        def warp(image: Array, interpolation: int = cv2.INTER_NEAREST) -> Array:
            return np.asarray(cv2.warpAffine(image, A[:2], (size, size), flags=interpolation))

        rgb, depth = self.sample.rgb, self.sample.depth
        if scale < 0.7:  # Shrinking would alias.
            rgb = cv2.GaussianBlur(rgb, (0, 0), 0.4 / scale)
        mask = warp(self.mask_visib.view(np.uint8)) > 0
        return Crop(warp(rgb, cv2.INTER_LINEAR), None if depth is None else warp(depth), mask, A @ self.sample.K)

    def _in_camera(self, points: Array | None, canonical: bool) -> Array:
        """Points of the model in the camera's frame, and NaN for those behind it."""
        T = self._canonical if canonical else self.T_cam_obj
        moved = transform(T, self.model.keypoints if points is None else np.asarray(points))
        return np.where(moved[:, 2:] > 0, moved, np.nan)

    def _unmeasured_depth(self, v: Array, u: Array) -> Array:
        """For pixels without depth: that of the labelled models, or 0 where the masks say that this one is covered."""
        covered = self.mask[v, u] & ~self.mask_visib[v, u]
        return np.where(covered, 0, self.sample.drawn_depth[v, u])

    def _own(self, entries: Sequence[T]) -> T:
        frame = self.sample.frame
        if len(entries) != len(frame.obj_ids):
            raise CorruptData(
                f"{frame.origin}gt.json: it has {len(frame.obj_ids)} labels, and the masks, gt_info or meta.json "
                f"{len(entries)}. Run `posegen verify`."
            )
        return entries[self.index]

    @cached_property
    def _canonical(self) -> Array:
        return self.model.canonical(self.T_cam_obj)

    @cached_property
    def _drawn(self) -> "Drawn":
        from posegen.silhouette import Drawn  # It brings numba, which plain loading does without.

        return Drawn.at(self.model.mesh, self.T_cam_obj, self.sample.frame.camera)
