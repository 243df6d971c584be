"""Lens models: from a direction to a point of the image plane, and back.

Each model maps a direction to a plane, either as a pinhole does or by its angle from the axis, and distorts that plane.
"""

import math
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from posegen.geometry.arrays import Array, Pixels, Points

# The most coefficients that each model takes. The kernels know a model by its place here.
COEFFICIENTS = {"opencv": 12, "realsense": 5, "fisheye": 4, "fov": 1}
_WIDEST = {"opencv": 87.0, "realsense": 87.0, "fisheye": 150.0, "fov": 150.0}  # degrees from the axis
_STEPS = 2048


@dataclass(frozen=True)
class Lens:
    """A lens's distortion.

    Attributes:
        model: "opencv" has k1, k2, p1, p2, k3, k4, k5, k6 and s1 to s4, as `cv2.projectPoints`. "fisheye" has k1 to k4,
            as `cv2.fisheye`. "realsense" is librealsense's modified and inverse Brown-Conrady, whose k1, k2, p1, p2 and
            k3 apply the tangential terms after the radial ones. "fov" has Devernay and Faugeras's one angle.
        coefficients: Those that are left out are zero.
    """

    model: str
    coefficients: tuple[float, ...]

    @property
    def is_fisheye(self) -> bool:
        """Whether the model reaches beyond 90 degrees from the axis."""
        return _WIDEST[self.model] > 90

    @property
    def field(self) -> float:
        """The angle from the axis, in radians, up to which the model maps each direction to a point of its own."""
        return float(_prepared(self)[0][-1])

    def project(self, points_cam: Points, K: Array) -> Pixels:
        """The (N, 2) pixels of points. What is beyond the field goes to its edge."""
        from posegen.geometry import lens_kernels

        return lens_kernels.project(_prepared(self)[0], np.ascontiguousarray(points_cam, float), np.array(K, float))

    def directions(self, plane: Array) -> Points:
        """The unit vectors that map to these (N, 2) points of the image plane, or NaN where none in the field does."""
        from posegen.geometry import lens_kernels

        return lens_kernels.unproject(*_prepared(self), np.ascontiguousarray(plane, float))


def lens_of(model: str, coefficients: tuple[float, ...] | list[float]) -> Lens | None:
    """The lens with these coefficients, or `None` if that is a pinhole. Raises `ValueError` for too many."""
    values = [float(value) for value in coefficients]
    most = COEFFICIENTS[model]
    if any(values[most:]):
        if model == "opencv":
            raise ValueError("a tilted sensor (coefficients 13 and 14) is not supported")
        raise ValueError(f'the model "{model}" has {most} coefficients, not {len(values)}')
    if not all(math.isfinite(value) and abs(value) <= 1e6 for value in values):
        raise ValueError("a distortion coefficient is not a finite number of at most a million")
    if model != "fisheye" and not any(values):
        return None
    if model == "fov" and not 0 < values[0] < math.pi:
        raise ValueError('the coefficient of the model "fov" is an angle between 0 and pi')
    length = most
    if model == "opencv":  # OpenCV takes only some lengths.
        length = next(count for count in (5, 8, 12) if not any(values[count:]))
    return Lens(model, tuple((values + [0.0] * most)[:length]))


@lru_cache(64)
def _prepared(lens: Lens) -> tuple[Array, Array]:
    """The lens as the kernels take it, and its mean radius in the image plane at even steps of angle over its field."""
    from posegen.geometry import lens_kernels

    packed = np.zeros(lens_kernels.PACKED)
    packed[: len(lens.coefficients)] = lens.coefficients
    packed[-2] = list(COEFFICIENTS).index(lens.model)
    packed[-1] = math.radians(_WIDEST[lens.model])
    packed[-1] = lens_kernels.field(packed, _STEPS)
    return packed, lens_kernels.radii(packed, _STEPS)
