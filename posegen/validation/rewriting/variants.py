"""The ways in which `inject` can damage a frame or a model."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from msgspec.structs import replace

from posegen.data.stored import StoredFrame
from posegen.errors import InputError
from posegen.geometry.arrays import MM, Array
from posegen.geometry.camera import intrinsics, scale_intrinsics
from posegen.geometry.masks import Mask
from posegen.geometry.transforms import invert, pose, rotation, unit
from posegen.validation.edits import LABELS, flipped, ray_factors, with_colour_of

_F = np.diag([1.0, -1, -1, 1])
_MASKS = ("visible_masks", "amodal_masks")


@dataclass(frozen=True)
class Target:
    frame: StoredFrame
    previous: Callable[[], StoredFrame]
    obj_ids: list[int]
    strength: float
    rng: np.random.Generator

    def poses(self, change: Callable[[Array], Array]) -> StoredFrame:
        return self.frame.replace(poses=np.array([change(T) for T in self.frame.poses]).reshape(-1, 4, 4))

    def depth(self, change: Callable[[Array], Array], **fields: Any) -> StoredFrame:
        values = change(self.need("stored_depth").astype(float))
        members = {name: data for name, data in self.frame.members.items() if not name.endswith(".npy")}
        return StoredFrame.from_members(self.frame.key, members, stored_depth=values.astype(np.uint16), **fields)

    def masks(self, change: Callable[[Array], Array]) -> StoredFrame:
        present = [name for name in _MASKS if getattr(self.frame, name) is not None] or [self.need(_MASKS[0])]
        changed: Any = {
            n: [Mask.from_array(change(m.as_array().view(np.uint8)) > 0) for m in self.need(n)] for n in present
        }
        return self.frame.replace(**changed)

    def need(self, name: str) -> Any:
        if (value := getattr(self.frame, name)) is None:
            raise InputError(
                f"this fault needs {name.replace('_', ' ')}, which frame {self.frame.key} lacks. Choose another."
            )
        return value

    def direction(self) -> Array:
        return unit(self.rng.normal(size=3))

    def morphed(self, operation: str) -> StoredFrame:
        import cv2

        kernel = np.ones((2 * math.ceil(self.strength) + 1,) * 2, np.uint8)
        return self.masks(lambda mask: getattr(cv2, operation)(mask, kernel))

    def refocused(self, factor: float) -> StoredFrame:
        return self.frame.replace(K=self.frame.K @ np.diag([factor, factor, 1]))

    def shrunk_range(self, change: Callable[[Array], Array]) -> StoredFrame:
        """With a depth_scale so fine that the objects lie past 16 bits."""
        nearest = max(float(np.abs(self.frame.poses[:, 2, 3]).min(initial=1e3)) / MM / self.frame.depth_scale, 1)
        factor = math.ceil(1.2 * 65536 / nearest)
        return self.depth(lambda depth: change(depth * factor), depth_scale=self.frame.depth_scale / factor)


@dataclass(frozen=True)
class Variant:
    frame: Callable[[Target], StoredFrame | None] = lambda target: target.frame
    model: Callable[[np.random.Generator, float], Array] | None = None  # given the strength


def _other_ids(t: Target) -> StoredFrame:
    if len(t.obj_ids) < 2:
        raise InputError("this fault needs two models or more. Choose another.")
    following = dict(zip(t.obj_ids, [*t.obj_ids[1:], t.obj_ids[0]], strict=True))
    return t.frame.replace(obj_ids=[following.get(obj_id, obj_id) for obj_id in t.frame.obj_ids])


def _rolled(t: Target, names: tuple[str, ...]) -> StoredFrame:
    values = {name: value for name in names if (value := getattr(t.frame, name)) is not None}
    return t.frame.replace(**{n: np.roll(v, 1, 0) if n == "poses" else v[-1:] + v[:-1] for n, v in values.items()})


def _grown_info(t: Target, name: str) -> StoredFrame:
    def grown(value: Any) -> Any:
        if isinstance(value, list):
            return [value[0] + math.ceil(5 * t.strength), *value[1:]]
        return value and value + math.ceil(0.3 * t.strength * value)

    return t.frame.replace(info=[replace(info, **{name: grown(getattr(info, name))}) for info in t.need("info")])


def _cut(t: Target, name: str | None) -> StoredFrame:
    return StoredFrame.from_members(
        t.frame.key, {n: data[: len(data) // 2] if n == name else data for n, data in t.frame.members.items()}
    )


def _scaled_model(factor: float) -> Variant:
    return Variant(model=lambda rng, strength: np.diag([factor, factor, factor, 1]))


# The first variant of each fault is its default. `strength` scales those that have a size.
VARIANTS: dict[str, dict[str, Variant]] = {
    "camera-axes": {
        "pose": Variant(lambda t: t.poses(lambda T: _F @ T)),
        "rotation": Variant(lambda t: t.poses(lambda T: pose((_F @ T)[:3, :3], T[:3, 3]))),
        "translation": Variant(lambda t: t.poses(lambda T: pose(T[:3, :3], (_F @ T)[:3, 3]))),
        "x-and-y": Variant(lambda t: t.poses(lambda T: np.diag([-1.0, -1, 1, 1]) @ T)),
    },
    "inverse-pose": {"pose": Variant(lambda t: t.poses(invert))},
    "transposed-rotation": {"pose": Variant(lambda t: t.poses(lambda T: pose(T[:3, :3].T, T[:3, 3])))},
    "world-pose": {"pose": Variant(lambda t: t.poses(lambda T: np.linalg.inv(t.need("T_cam_world")) @ T))},
    "bad-rotation": {
        "scaled": Variant(lambda t: t.poses(lambda T: pose(T[:3, :3] * (1 + 0.1 * t.strength), T[:3, 3]))),
        "mirrored": Variant(lambda t: t.poses(lambda T: T @ np.diag([-1.0, 1, 1, 1]))),
        "nan": Variant(lambda t: t.poses(lambda T: pose(np.nan, T[:3, 3]))),
    },
    "units": {
        "metres": Variant(lambda t: t.poses(lambda T: pose(T[:3, :3], T[:3, 3] / 1000))),
        "centimetres": Variant(lambda t: t.poses(lambda T: pose(T[:3, :3], T[:3, 3] / 10))),
        "models-in-metres": _scaled_model(1 / 1000),
        "models-in-inches": _scaled_model(1 / 25.4),
    },
    "model-frame": {
        "origin": Variant(model=lambda rng, s: pose(t=10 * MM * s * unit(rng.normal(size=3)))),
        "up-axis": Variant(model=lambda rng, s: pose(rotation([1, 0, 0], math.pi / 2))),
        "scale": Variant(model=lambda rng, s: pose(np.eye(3) / (1 + 0.1 * s))),
    },
    "intrinsics": {
        "focal": Variant(lambda t: t.refocused(1 + 0.05 * t.strength)),
        "resized": Variant(lambda t: t.frame.replace(K=scale_intrinsics(t.frame.K, 2, 2))),
        "mirrored": Variant(
            lambda t: t.frame.replace(
                K=t.frame.K + np.outer([0, t.frame.shape[0] - 1 - 2 * t.frame.K[1, 2], 0], [0, 0, 1])
            )
        ),
        "centre": Variant(lambda t: t.frame.replace(K=intrinsics(1, 1, 8 * t.strength, -5 * t.strength) @ t.frame.K)),
    },
    "pixel-centre": {"half": Variant(lambda t: t.frame.replace(K=intrinsics(1, 1, 0.5, 0.5) @ t.frame.K))},
    "depth-scale": {
        "tenfold": Variant(lambda t: t.depth(lambda depth: depth, depth_scale=t.frame.depth_scale * 10)),
        "percent": Variant(
            lambda t: t.depth(lambda depth: depth, depth_scale=t.frame.depth_scale * (1 + 0.02 * t.strength))
        ),
    },
    "ray-depth": {
        "length": Variant(lambda t: t.depth(lambda d: (x := np.round(d * ray_factors(t.frame))) * (x < 65535)))
    },
    "depth-overflow": {
        "wrapped": Variant(lambda t: t.shrunk_range(lambda depth: depth % 65536)),
        "saturated": Variant(lambda t: t.shrunk_range(lambda depth: np.minimum(depth, 65535))),
        "8-bit": Variant(lambda t: t.depth(lambda depth: np.minimum(depth, 255))),
    },
    "image-flip": {
        "depth": Variant(lambda t: t.depth(np.flipud)),
        "masks": Variant(lambda t: t.masks(np.flipud)),
        "both-mirrored": Variant(lambda t: flipped(t.masks(np.fliplr), ("stored_depth", "float_depth"), (1,))),
    },
    "instance-order": {"masks": Variant(lambda t: _rolled(t, _MASKS)), "labels": Variant(lambda t: _rolled(t, LABELS))},
    "wrong-object": {"next-id": Variant(_other_ids)},
    "stale-frame": {"previous": Variant(lambda t: t.frame.replace(**{n: getattr(t.previous(), n) for n in LABELS}))},
    "colour": {
        "flipped": Variant(lambda t: t.frame.replace(rgb=np.flipud(t.need("rgb")))),
        "blank": Variant(lambda t: t.frame.replace(rgb=np.zeros_like(t.need("rgb")))),
        "previous": Variant(lambda t: with_colour_of(t.frame, t.previous())),
    },
    "mask": {
        "eroded": Variant(lambda t: t.morphed("erode")),
        "dilated": Variant(lambda t: t.morphed("dilate")),
        "blank": Variant(lambda t: t.masks(np.zeros_like)),
    },
    "metadata": {
        "boxes": Variant(lambda t: _grown_info(t, "bbox_visib")),
        "counts": Variant(lambda t: _grown_info(t, "px_count_visib")),
    },
    "pose-error": {
        "shift": Variant(lambda t: t.poses(lambda T: pose(t=5 * MM * t.strength * t.direction()) @ T)),
        "turn": Variant(lambda t: t.poses(lambda T: T @ pose(rotation(t.direction(), math.radians(5 * t.strength))))),
    },
    "corrupt": {"image": Variant(lambda t: _cut(t, t.frame.depth_member or t.frame.colour_member))},
}
