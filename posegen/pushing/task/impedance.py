"""The arm's Cartesian impedance controller, which runs at every physics step."""

import math

import numpy as np

from posegen.generation.objects.arm import JOINTS
from posegen.geometry.arrays import Array
from posegen.runtime.jit import kernel

STIFFNESS = 2000.0  # N/m
_TURNING_STIFFNESS = 300.0  # N m/rad
_POSTURE_STIFFNESS = 20.0
# Critical for 2 kg, for 0.05 kg m^2, and for the posture's unit mass.
_DAMPING = 2 * math.sqrt(STIFFNESS * 2)
_TURNING_DAMPING = 2 * math.sqrt(_TURNING_STIFFNESS * 0.05)
_POSTURE_DAMPING = 2 * math.sqrt(_POSTURE_STIFFNESS)
_JOINT_DAMPING = 0.5  # as in push.xml


@kernel
def command(
    torque: Array,
    target: Array,
    posture: Array,
    q: Array,
    speed: Array,
    anchors: Array,
    axes: Array,
    tool: Array,
    R_tool: Array,
    inertia: Array,
    bias: Array,
) -> None:
    """Fill `torque`, to pull the tool to `target` and hold it pointing down. The motors clip it to their limits."""
    jacobian = np.empty((6, JOINTS))
    for joint in range(JOINTS):
        for i in range(3):
            j, k = (i + 1) % 3, (i + 2) % 3
            jacobian[i, joint] = axes[joint, j] * (tool[k] - anchors[joint, k])
            jacobian[i, joint] -= axes[joint, k] * (tool[j] - anchors[joint, j])
            jacobian[3 + i, joint] = axes[joint, i]

    # The turn that is left to make is diag(-1, 1, -1) @ R.T. Its skew part is its axis times its angle's sine.
    R = R_tool.reshape(3, 3)
    turn = (-R[1, 2] - R[2, 1]) / 2, (R[0, 2] - R[2, 0]) / 2, (R[0, 1] + R[1, 0]) / 2
    sine = math.sqrt(turn[0] ** 2 + turn[1] ** 2 + turn[2] ** 2) + 1e-30
    angle = math.atan2(sine, (R[1, 1] - R[0, 0] - R[2, 2] - 1) / 2)

    for joint in range(JOINTS):
        torque[joint] = bias[joint] + _JOINT_DAMPING * speed[joint]
    for i in range(6):
        rate = _dot(jacobian[i], speed)
        if i < 3:
            wrench = STIFFNESS * (target[i] - tool[i]) - _DAMPING * rate
        else:
            wrench = _TURNING_STIFFNESS * turn[i - 3] * angle / sine - _TURNING_DAMPING * rate
        for joint in range(JOINTS):
            torque[joint] += jacobian[i, joint] * wrench

    # One motion n leaves the tool still. Along it, the dynamically consistent part of M a is M n (n M a) / (n M n).
    free, momentum, wanted = _null_motion(jacobian), np.empty(JOINTS), np.empty(JOINTS)
    for joint in range(JOINTS):
        momentum[joint] = _dot(free, inertia[joint])
        wanted[joint] = _POSTURE_STIFFNESS * (posture[joint] - q[joint]) - _POSTURE_DAMPING * speed[joint]
    share = _dot(momentum, wanted) / (_dot(momentum, free) + 1e-30)
    for joint in range(JOINTS):
        torque[joint] += momentum[joint] * share


@kernel
def _null_motion(jacobian: Array) -> Array:
    """What remains of a turn of the third joint, which swings the elbow, across the Jacobian's rows."""
    rows = np.zeros((7, JOINTS))
    rows[6, 2] = 1
    for i in range(7):
        for joint in range(JOINTS if i < 6 else 0):
            rows[i, joint] = jacobian[i, joint]
        for earlier in range(i):
            along = _dot(rows[i], rows[earlier]) / (_dot(rows[earlier], rows[earlier]) + 1e-30)
            for joint in range(JOINTS):
                rows[i, joint] -= along * rows[earlier, joint]
    return np.asarray(rows[6])


@kernel
def _dot(a: Array, b: Array) -> float:
    """Over the arm's joints."""
    total = 0.0
    for joint in range(JOINTS):
        total += a[joint] * b[joint]
    return total
