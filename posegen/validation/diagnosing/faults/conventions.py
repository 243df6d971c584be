"""The units and axes in which other tools store poses and models, and the rounding of numbers that were fitted."""

import numpy as np

from posegen.geometry.transforms import cube_rotations, rotation_angle

# What a length is multiplied by to become the millimetres that BOP wants.
UNIT_FACTORS = {"metres": 1000.0, "centimetres": 10.0, "inches": 25.4, "decimetres": 100.0, "micrometres": 0.001}
AXIS_TURNS = cube_rotations()
# The identity, the quarter turns about x that swap y-up and z-up, the other quarter turns, and the rest.
LIKELIEST_TURNS = sorted(AXIS_TURNS, key=lambda R: (round(rotation_angle(R), 3) > 1.6, R[0, 0] != 1, -np.trace(R)))


def significant(number: float, digits: int) -> float:
    """Round to so many significant digits."""
    return float(f"{number:.{digits}g}")
