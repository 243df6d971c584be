"""A frame as users meet it. Nothing is decoded until it is asked for."""

from collections.abc import Callable
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from posegen.conditions import Condition
from posegen.data.catalogue import Catalogue
from posegen.data.instance import Instance, pinhole_matrix
from posegen.data.members import SENSOR_DEPTH
from posegen.data.models import Models
from posegen.data.stored import UNNAMED_SENSOR, StoredFrame
from posegen.errors import InputError, choose
from posegen.geometry.arrays import MM, Array, Depth, Image, Pose
from posegen.geometry.camera import Camera
from posegen.geometry.masks import box_slices
from posegen.geometry.transforms import invert

if TYPE_CHECKING:
    from posegen.data.noise import DepthNoise


def require_sensor_depth(stored: StoredFrame, name: object) -> None:
    """Refuse a frame that holds no stereo camera's depth. `name` is its own, or its dataset's."""
    if SENSOR_DEPTH not in stored.members:
        raise InputError(
            f"{name} holds no sensor depth. Build it with --depth-sensor d415|d435|d405, or drop --sensor-depth."
        )


class Frame:
    """One camera's images of one instant of a scene, with their ground truth. `load` and `stream` yield these.

    Lengths are metres, and the camera's axes and pixel centres are OpenCV's.
    """

    def __init__(
        self,
        stored: StoredFrame,
        catalogue: Catalogue,
        noise: "DepthNoise | None" = None,
        sensor: str | None = None,
        find_views: "Callable[[Frame], dict[str, Frame]] | None" = None,
        sensor_depth: bool = False,
    ) -> None:
        self.stored = stored
        self.catalogue = catalogue
        self._noise = noise
        self._sensor = sensor
        self._find_views = find_views
        self.takes_sensor_depth = sensor_depth  # whether `depth` is the stereo camera's

    def __getstate__(self) -> dict[str, Any]:
        """A frame travels without the rest of its dataset."""
        return vars(self) | {"_find_views": None}

    @classmethod
    def from_arrays(
        cls,
        *,
        rgb: ArrayLike,
        K: ArrayLike,
        poses: ArrayLike,
        obj_ids: ArrayLike,
        depth: ArrayLike | None = None,
        masks: ArrayLike | None = None,
        amodal_masks: ArrayLike | None = None,
        T_cam_world: ArrayLike | None = None,
        key: str | None = None,
        distortion: ArrayLike | None = None,
        lens_model: str = "opencv",
    ) -> "Frame":
        """A frame of your own data, for `write` or `verify`. The arrays are copied.

        Args:
            rgb: (H, W, 3) uint8. A fourth channel is dropped, and (H, W) is grey.
            K: The 3x3 matrix of the intrinsics.
            poses: (N, 4, 4) or (N, 3, 4): `T_cam_obj` of each instance, in metres.
            obj_ids: The id of each instance's model.
            depth: (H, W) floats: z in metres, with 0, NaN or infinity where there is none.
            masks: (N, H, W): the pixels at which each instance shows.
            amodal_masks: (N, H, W): each instance's whole silhouette.
            T_cam_world: The 4x4 extrinsics, in metres.
            key: "<scene>_<image>", such as "3_17". Without one, `write` numbers the frame as an image of scene 0.
            distortion: The lens's coefficients, in OpenCV's order. By default, the camera is a pinhole.
            lens_model: "opencv", "fisheye", "realsense" or "fov", as in `Lens`.

        Raises:
            InputError: An array has the wrong shape or type.
        """
        from posegen.data.from_arrays import given_lens, stored_frame

        lens = given_lens(lens_model, distortion)
        stored = stored_frame(key, rgb, K, lens, poses, obj_ids, depth, masks, amodal_masks, T_cam_world)
        return cls(stored, Catalogue(Models()))

    def __repr__(self) -> str:
        return f"<frame {self.key}>"

    @property
    def key(self) -> str:
        """Its name in the dataset: the ids of its scene and image, such as "000003_000001"."""
        return self.stored.key

    @property
    def camera(self) -> Camera:
        """The intrinsics, the lens and the image's size."""
        return self.stored.camera

    @property
    def K(self) -> Array:
        """The 3x3 matrix of the intrinsics. With a lens it raises `InputError`, and `camera.K` has the matrix."""
        return pinhole_matrix(self.stored.K, self.stored.lens, "frame")

    @property
    def distortion(self) -> Array:
        """The coefficients that go with `camera.K`: for `cv2.fisheye` if the lens is a fisheye, and else for `cv2`."""
        lens = self.stored.lens
        if lens is None:
            return np.zeros(5)
        if lens.model not in ("opencv", "fisheye"):
            raise InputError(f'OpenCV lacks the lens model "{lens.model}". Use frame.camera.project and .directions.')
        return np.array(lens.coefficients)

    @property
    def sensor(self) -> str:
        """The name of its camera in a rig or a multi-sensor scene, or else "default"."""
        if self._sensor:
            return self._sensor
        return self.stored.rig.camera if self.stored.rig else UNNAMED_SENSOR

    @property
    def views(self) -> dict[str, "Frame"]:
        """Each camera's frame of this instant by its name, this one among them, whichever `sensor` was loaded."""
        if self._find_views is not None:
            return self._find_views(self)
        if self._sensor or self.stored.rig:
            raise InputError(f"frame {self.key} was parted from its dataset, and so from the other cameras' views.")
        return {self.sensor: self}

    @property
    def T_cam_world(self) -> Pose | None:
        """The extrinsics, where the dataset has them."""
        return self.stored.T_cam_world

    @property
    def meta(self) -> dict[str, Any]:
        """What posegen sampled for this frame. Empty in other people's data."""
        return self.stored.meta

    @property
    def rgb(self) -> Image:
        """(H, W, 3) uint8."""
        if self.stored.rgb is None:
            raise InputError(f"frame {self.key} has no colour image.")
        return self.stored.rgb

    @cached_property
    def noise(self) -> "DepthNoise | None":
        """As asked for, or that of the frame's axis. Stored depth is always exact, so that it can be validated."""
        if self._noise is not None:
            return self._noise
        sigma_mm = Condition.from_meta(self.meta)["depth-noise"]
        if not sigma_mm:
            return None
        from posegen.data.noise import DepthNoise

        return DepthNoise.at_axis(sigma_mm)

    @cached_property
    def depth(self) -> Depth | None:
        """(H, W) float32: z, with 0 for none. It is `exact_depth`, or `sensor_depth` if asked for, with any noise."""
        if self.takes_sensor_depth:
            require_sensor_depth(self.stored, f"frame {self.key}")
        depth = self.sensor_depth if self.takes_sensor_depth else self.exact_depth
        if depth is None or self.noise is None:
            return depth
        return self.noise.apply(depth, self.camera, self.key)

    @property
    def has_exact_depth(self) -> bool:
        """Whether `depth` is `exact_depth`."""
        return self.noise is None and not self.takes_sensor_depth

    @cached_property
    def sensor_depth(self) -> Depth | None:
        """The simulated stereo camera's depth at this frame's pixels, where the dataset was built with one."""
        return self._in_metres(self.stored.sensor_depth)

    @cached_property
    def exact_depth(self) -> Depth | None:
        """The depth as it is stored, without added noise."""
        stored = self.stored
        if stored.float_depth is not None:
            return stored.float_depth
        return self._in_metres(stored.stored_depth)

    def _in_metres(self, steps: Array | None) -> Depth | None:
        if steps is None:
            return None
        return np.multiply(steps, np.float32(self.stored.depth_scale * MM), dtype=np.float32)

    @cached_property
    def drawn_depth(self) -> Depth:
        """(H, W) float32: z of the nearest labelled model, and infinity where there is none."""
        inverse = np.zeros(self.stored.shape, np.float32)
        for instance in self.instances:
            if instance.obj_id in self.catalogue:
                window = inverse[box_slices(instance.silhouette.box)]
                np.maximum(window, instance.silhouette.inverse_depth, out=window)
        return np.divide(1, inverse, out=np.full_like(inverse, np.inf), where=inverse > 0)

    @cached_property
    def drawn_distances(self) -> Array:
        """(H, W): how far the nearest labelled model lies along each pixel's ray, and infinity where there is none."""
        nearest = np.full(self.stored.shape, np.inf)
        for instance in self.instances:
            if instance.obj_id in self.catalogue:
                window = nearest[box_slices(instance.silhouette.box)]
                distances = instance.silhouette.distances()
                np.minimum(window, distances, out=window, where=distances > 0)
        return nearest

    @property
    def instances(self) -> list[Instance]:
        """The labelled objects, in the order of gt.json."""
        return [Instance(self, index) for index in range(len(self.stored.obj_ids))]

    def instance_map(self, instances: list[Instance] | None = None) -> Array:
        """(H, W) uint16: the `instance_id` that shows at each pixel, or 0. By default, of all instances."""
        if instances is None:
            instances = self.instances
        ids = np.zeros(self.stored.shape, np.uint16)
        for instance in instances:
            mask = instance.visible
            ids[mask.slices][mask.crop] = instance.instance_id
        return ids

    def normals(self) -> Array:
        """(H, W, 3) in the camera's frame, facing it: the mesh's own on instances, elsewhere from the depth."""
        from posegen.data.noise import surface_normals
        from posegen.geometry.surface import surface_of

        if self.exact_depth is None:
            normals = np.zeros((*self.stored.shape, 3), np.float32)
        else:
            normals = surface_normals(self.exact_depth, self.camera)
        for instance in self.instances:
            (v, u), points = instance.surface_points(visible_only=True)
            surface = surface_of(instance.model.mesh)
            T_cam_obj = instance.T_cam_obj
            _, faces = surface.nearest(points, enough=1e-6 * float(np.linalg.norm(T_cam_obj[:3, 3])))
            found = surface.normals[faces] @ T_cam_obj[:3, :3].T
            along_ray = (found * self.camera.directions(u, v)).sum(axis=1, keepdims=True)
            normals[v, u] = found * -np.sign(along_ray)
        return normals

    def rectified(self, camera: Camera | None = None) -> "Frame":
        """The frame as a pinhole at the same place sees it: by default, the one with the same `camera.K` and size.

        The picture is resampled. Masks and the objects' depth are drawn again from the models, and other depth is the
        nearest pixel's. Instances that fall outside the new image are left out.
        """
        camera = camera or self.camera.pinhole()
        if camera.lens is not None:
            raise InputError("a frame is rectified to a pinhole, and this camera has a lens. Give camera.pinhole().")
        if camera == self.camera:
            return self
        from posegen.data.rectifying import rectify

        stored = rectify(self, camera)
        return Frame(stored, self.catalogue, self._noise, self._sensor, self._find_views, self.takes_sensor_depth)

    def registered_depth(self, sensor: str | None = None) -> Depth:
        """(H, W) float32: another camera's `depth` as z at this frame's pixels, with 0 where that one cannot see.

        Args:
            sensor: The other camera's name. By default, the rig's depth camera.
        """
        from posegen.data.registration import register

        views = self.views
        if sensor is None and self.stored.rig:
            sensor = self.stored.rig.depth_camera
        if sensor is None:
            raise InputError(f"frame {self.key} names no depth camera. Give one of the sensors {', '.join(views)}.")
        other = views[choose("sensor", sensor, list(views))]
        if other.depth is None:
            raise InputError(f'the sensor "{sensor}" has no depth in frame {other.key}. Choose another.')
        if other is self:
            return other.depth
        if self.T_cam_world is None or other.T_cam_world is None:
            raise InputError(f"frame {self.key} has no cam_R_w2c and cam_t_w2c, which say where its cameras stand.")
        return register(other.depth, other.camera, self.camera, self.T_cam_world @ invert(other.T_cam_world))
