"""Disparities from two rectified pictures: OpenCV's semi-global matcher, a sub-pixel step, and tests of confidence."""

import cv2
import numpy as np

from posegen.geometry.arrays import Array
from posegen.runtime.jit import kernel

_BLOCK = 7  # pixels: the side of the matcher's window
_WINDOW = 11  # and of the one in which a match is refined and judged
_CONTRAST = 24  # grey levels for a standard deviation of the texture, as the matcher gets it
_NOISE_FLOOR = 1.0  # grey levels; fainter texture is not amplified
_LEAST_CORRELATION = 0.6
_STEP = 2.5  # pixels of disparity; matches that differ by more lie on different surfaces
_SUBPIXELS = 32
_ISLAND = 100  # pixels; a smaller patch of like disparities is dropped


def disparities(left: Array, right: Array, searched: int) -> Array:
    """Each left pixel's disparity as float32, or 0 where no match can be trusted."""
    left, right = _texture(left), _texture(right)
    coarse = _semi_global(left, right, searched)
    found = coarse > 0
    for _ in range(2):  # The matcher turns a slope into steps.
        coarse = cv2.transpose(_smoothed_columns(coarse))
    v, u = np.indices(left.shape, np.float32)
    warped = cv2.remap(right, u - coarse, v, cv2.INTER_CUBIC) * found
    own = left * found
    correlation = _mean(own * warped) / np.sqrt(_mean(own * own) * _mean(warped * warped) + 1e-3)

    # One Gauss-Newton step, since the matcher's own fractions cling to whole pixels.
    slope = cv2.Sobel(own + warped, -1, 1, 0, ksize=1, scale=0.25) * found
    weight = slope * slope
    step = _mean(slope * (warped - own)) / (_mean(weight) + 1e-3)
    refined = coarse + np.clip(step, -0.5, 0.5)

    trusted = found & (correlation > _LEAST_CORRELATION) & (refined > 0)
    steps = np.rint(refined * trusted * _SUBPIXELS).astype(np.int16)
    cv2.filterSpeckles(steps, 0, _ISLAND, 2 * _SUBPIXELS)
    return np.asarray(steps / np.float32(_SUBPIXELS))


def _texture(picture: Array) -> Array:
    """The picture less its local mean, over its local contrast. Like a census transform, it ignores brightness."""
    detail = picture - _mean(picture)
    return np.asarray(detail / np.sqrt(_mean(detail * detail) + _NOISE_FLOOR**2))


def _semi_global(left: Array, right: Array, searched: int) -> Array:
    """OpenCV skips as many columns as it searches, so the pictures get a margin."""
    matcher = cv2.StereoSGBM.create(
        numDisparities=searched,
        blockSize=_BLOCK,
        P1=8 * _BLOCK**2,
        P2=32 * _BLOCK**2,
        disp12MaxDiff=1,
        preFilterCap=63,
        uniquenessRatio=10,
        mode=cv2.STEREO_SGBM_MODE_SGBM_3WAY,
    )
    grey = [np.clip(128 + _CONTRAST * texture, 0, 255).astype(np.uint8) for texture in (left, right)]
    padded = [np.pad(picture, ((0, 0), (searched, 0)), constant_values=128) for picture in grey]
    return np.asarray(matcher.compute(*padded)[:, searched:] / np.float32(cv2.StereoMatcher_DISP_SCALE))


@kernel
def _smoothed_columns(disparity: Array) -> Array:
    """The mean, over a window's height, of the matches on each pixel's own surface."""
    height, width = disparity.shape
    smoothed = np.zeros_like(disparity)
    for v in range(height):
        total, count = smoothed[v], np.zeros(width, np.float32)
        for row in range(max(v - _WINDOW // 2, 0), min(v + _WINDOW // 2 + 1, height)):
            for u in range(width):
                other = disparity[row, u]
                alike = np.float32((min(other, disparity[v, u]) > 0) & (abs(other - disparity[v, u]) < _STEP))
                total[u] += alike * other
                count[u] += alike
        total /= np.maximum(count, np.float32(1))
    return smoothed


def _mean(image: Array) -> Array:
    return np.asarray(cv2.blur(image, (_WINDOW, _WINDOW)))
