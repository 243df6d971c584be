"""A renderer that leaves holes in bodies, as a faulty driver would. The same drawing always has the same holes."""

import zlib

import cv2
import numpy as np

from posegen.generation.rendering.renderer import render


def cracking(one_in, hole=((0, 0),), lasting=False):
    """It cracks about one view in `one_in`. Unless the cracks are `lasting`, a nudge closes them."""

    def faulty(scene, view, tie_margin, nudge):
        images = render(scene, view, tie_margin, nudge)
        chosen = zlib.crc32(view.T_cam_world.round(3).tobytes()) % one_in == 0
        if chosen and (lasting or nudge is None):
            inner = np.argwhere(cv2.erode((images.ids == 1).view(np.uint8), np.ones((7, 7), np.uint8)))
            for centre in inner[:1]:
                where = tuple((centre + hole).T)
                images.ids[where] = 0
                images.depth[where] += 0.1
        return images

    return faulty
