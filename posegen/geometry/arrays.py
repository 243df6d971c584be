"""Names for the arrays that posegen passes around, and its units. Lengths are metres unless a name says otherwise."""

from typing import Any

from numpy.typing import NDArray

Array = NDArray[Any]
Pose = NDArray[Any]  # (4, 4), a rigid transform
Points = NDArray[Any]  # (..., 3)
Pixels = NDArray[Any]  # (..., 2): u and v, with the centres of pixels at integers
Depth = NDArray[Any]  # (H, W): z in metres, and 0 where there is none
Image = NDArray[Any]  # (H, W, channels) uint8, sRGB
Box = tuple[int, int, int, int]  # x0, y0, x1, y1, the ends excluded

MM = 1e-3
UNITS = {"m": 1.0, "cm": 0.01, "mm": MM, "in": 0.0254}
