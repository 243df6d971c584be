"""The built-in policy: get behind the puck, then push it straight at the goal."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from posegen.geometry.arrays import Array
from posegen.pushing.task.simulation import PERIOD, STRIDE

_ARRIVED = 0.01
_CONTACT = 0.043  # the puck's radius and half the tool's thickness
_STANDOFF = _CONTACT + 0.03
_SLACK = 0.015  # how far ahead of contact the tool may be, and still push
_LATERAL = 0.011  # and how far to the side
_PUSH_DEPTH = 0.004
_TRAVEL_SPEED = 0.3
_PUSH_SPEED = 0.107
_SLOWING = 2.168  # m/s for each metre that is left


class ScriptedPolicy:
    """A policy that acts on the positions of tool, puck and goal. It has no memory, and reads no text."""

    inputs = ("tool_position", "puck_position", "goal")

    def __call__(self, observation: Mapping[str, Any]) -> Array:
        # Points of the floor, as complex numbers.
        tool, puck, goal = (complex(*observation[name][:2]) for name in self.inputs)
        distance = abs(goal - puck)
        if distance < _ARRIVED:
            return np.zeros(2, np.float32)
        forwards = (goal - puck) / distance
        offset = (tool - puck) / forwards
        along = offset.real
        across = offset.imag
        aim: complex
        speed = _TRAVEL_SPEED
        if along <= _SLACK - _CONTACT and abs(across) <= _LATERAL:  # In place: push.
            aim = _PUSH_DEPTH - _CONTACT
            speed = min(_PUSH_SPEED, _SLOWING * distance)
        elif along > -_CONTACT:  # Beside or ahead of the puck: go round it.
            aim = 1j * math.copysign(_STANDOFF, across + 0.0)
        else:  # Behind it: line up.
            aim = -_STANDOFF
        move = puck + aim * forwards - tool
        move *= min(speed * PERIOD / max(abs(move), 1e-12), 1) / STRIDE
        return np.clip(np.array([move.real, move.imag], np.float32), -1, 1)
