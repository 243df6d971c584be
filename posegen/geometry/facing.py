"""Chooses among a symmetric model's poses by the view alone, with jumps where resting objects are rarely seen."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from posegen.geometry.arrays import Array, Points, Pose
from posegen.geometry.symmetries import Symmetries
from posegen.geometry.transforms import pose, rotation, rotation_between, transform, unit

_SAME_AXIS = math.cos(math.radians(5))  # Declared symmetries are not exact.
_FLAT = 1.1  # the most that a flat model's length along its axis may be, over its least width
_DIRECTIONS = 180  # in which widths are measured


@dataclass(frozen=True)
class Facing:
    """A model's main axis of symmetry and a direction across it, which are turned towards the viewer in two steps.

    A flat model turns its axis towards the camera, and then its widest direction to the right. A long one turns its
    axis up, and then its broad side towards the camera. The second step has no answer where the axis lies along its
    target. That is a disc seen edge-on and upright, or a rod seen from its end.
    """

    symmetries: Symmetries
    turns: Array  # (N, 4, 4): the discrete symmetries, the identity first
    centre: Points  # which every symmetry leaves in place
    axis: Array
    across: Array
    is_flat: bool

    @classmethod
    def of(cls, vertices: Points, symmetries: Symmetries) -> Self:
        """Find the axis and the direction of the model with these vertices."""
        turns = np.array([np.eye(4), *symmetries.discrete])
        middle = (vertices.min(axis=0) + vertices.max(axis=0)) / 2
        centre = transform(symmetries.sampled(2).mean(axis=0), middle)
        axis = unit(symmetries.continuous[0][0]) if symmetries.continuous else _main_axis(vertices, turns[:, :3, :3])
        thinnest = _thinnest_across(vertices, axis)
        is_flat = bool(np.ptp(vertices @ axis) <= _FLAT * np.ptp(vertices @ thinnest))
        across = np.cross(axis, thinnest) if is_flat else thinnest
        if len(symmetries.continuous) > 1:
            centre = symmetries.continuous[0][1]
        return cls(symmetries, turns, centre, axis, across, is_flat)

    def symmetry(self, T_cam_obj: Pose) -> Pose:
        """The symmetry S for which `T_cam_obj @ S` is the same, whichever of the poses that look alike is given."""
        if len(self.turns) == 1 and not self.symmetries.continuous:
            return np.eye(4)
        # The view is along the ray to the model, so that its place in the image makes no difference.
        R_cam_view = rotation_between(np.array([0.0, 0, 1]), unit(transform(T_cam_obj, self.centre)))
        R_obj_view = T_cam_obj[:3, :3].T @ R_cam_view
        if len(self.symmetries.continuous) > 1:  # A ball.
            return pose(R_obj_view, self.centre - R_obj_view @ self.centre)
        right, down, away = R_obj_view.T
        first, second = (-away, right) if self.is_flat else (-down, -away)

        axes = self.turns[:, :3, :3] @ self.axis
        if self.is_flat and not self.symmetries.continuous and (axes @ self.axis < _SAME_AXIS).any():
            # Taken at once, the two steps' jumps fall together where it rests on a narrow side.
            frame = np.array([self.axis, self.across, np.cross(self.axis, self.across)])
            wanted = np.array([first, second, np.cross(first, second)]).T @ frame
            return np.asarray(self.turns[(self.turns[:, :3, :3] * wanted).sum(axis=(1, 2)).argmax()])
        axis = axes[np.argmax(axes @ first)]
        turns = self.turns[axes @ axis > _SAME_AXIS]
        S: Pose = turns[np.argmax(turns[:, :3, :3] @ self.across @ second)]
        if self.symmetries.continuous:
            target = second @ S[:3, :3]
            spin = rotation(self.axis, math.atan2(np.cross(self.axis, self.across) @ target, self.across @ target))
            point = self.symmetries.continuous[0][1]
            S = S @ pose(spin, point - spin @ point)
        return S


def _main_axis(vertices: Points, rotations: Array) -> Array:
    """The axis that most of the rotations share. Of several, the one along which the model is thinnest."""
    turning = rotations[np.trace(rotations, axis1=1, axis2=2) < 3 - 1e-6]
    if not len(turning):
        return np.array([0.0, 0, 1])
    axes = np.linalg.eigh(turning + turning.transpose(0, 2, 1))[1][:, :, -1]
    axes *= np.sign(axes @ [math.pi, math.e, 1])[:, None]  # An eigenvector's sign differs between libraries.
    orders = (np.abs(axes @ axes.T) > _SAME_AXIS).sum(axis=1)
    return _thinnest(vertices, axes[orders == orders.max()])


def _thinnest_across(vertices: Points, axis: Array) -> Array:
    x = unit(np.cross(axis, np.eye(3)[np.abs(axis).round(6).argmin()]))
    angles = np.linspace(0, math.pi, _DIRECTIONS, endpoint=False)[:, None]
    return _thinnest(vertices, np.cos(angles) * x + np.sin(angles) * np.cross(axis, x))


def _thinnest(vertices: Points, directions: Array) -> Array:
    """The first direction in which the model is thinnest. Rounding errors do not decide a tie."""
    widths = np.array([np.ptp(vertices @ direction) for direction in directions])
    return np.asarray(directions[np.argmax(widths <= widths.min() * (1 + 1e-5))])
