"""`pixels.reconsider` through a lens. Close about one pixel, a lens is a pinhole that looks along its ray."""

import numpy as np

from posegen.data.silhouette import Silhouette
from posegen.geometry import raster
from posegen.geometry.arrays import Array
from posegen.geometry.camera import LEAST_RAY_Z, STEEP_RAY_Z
from posegen.validation.checking import pixels

_ENOUGH = 16  # unexplained pixels, after which the others keep their flags unexamined


def reconsider(flags: Array, drawn: Silhouette, windows: tuple[Array, Array, Array, Array], limits: Array) -> None:
    """Clear the flags that a ray within the slack explains. `windows` are as `pixels.compare` takes them."""
    drawing = drawn.drawing
    unexplained = 0
    for y, x in np.argwhere(flags).tolist():
        u = x + drawn.box[0]
        v = y + drawn.box[1]
        to_local = drawn.camera.local_pinhole(u, v)
        if np.isfinite(to_local).all():
            depth, visible, held, amodal = (window[y : y + 1, x : x + 1].copy() for window in windows)
            ray_z = drawn.camera.directions(u, v)[2]
            # Far to the side, an occluder may be so near the camera's plane that its depth rounds to 0.
            if not depth.any() and ray_z < (LEAST_RAY_Z if visible.any() else STEEP_RAY_Z):
                depth = depth[:0, :0].copy()
                flags[y, x] &= ~np.uint8(pixels.NOT_HIDDEN)
            held |= ray_z < STEEP_RAY_Z  # There an occluder need not be a whole step nearer.
            P = np.column_stack([to_local * max(ray_z, LEAST_RAY_Z), np.zeros(3)])  # Its third row gives z.
            points, faces, _ = raster.projected(drawing.points, drawing.faces, P)
            flag = flags[y : y + 1, x : x + 1].copy()
            pixels.reconsider(flag, 0, 0, points, faces, depth, visible, held, amodal, limits)
            flags[y, x] = flag[0, 0]
        unexplained += bool(flags[y, x])
        if unexplained == _ENOUGH:
            return
