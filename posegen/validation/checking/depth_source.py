"""Tells a depth camera's image from a rendered one by its values alone. Labels and calibration have no say.

Rendered depth is exact but for rounding. A camera's has holes, coarse levels, noise or smeared edges, and filtering
seldom removes all four. Each sign is a share, so that none depends on the image's size or on `depth_scale`.
"""

from dataclasses import dataclass
from functools import cache

import numpy as np

from posegen.geometry.arrays import Array

_LINES = 60  # rows, and as many columns, that are looked at
_ROUNDING = 0.33  # steps: rounding leaves a deviation of 0.29
_ROUNDED_TWICE = 0.43  # as converted depth is
_BUFFER_ERROR = 2e-5  # of the depth: what a 24-bit depth buffer adds to that
_JUMP = 0.02  # of the depth: a larger step between neighbours is an edge
_WIDE = 40  # pixels: the side of a patch on which no camera's depth is flat
_NARROW = 6
_FINE = 2000  # steps to a surface, at which no camera gives one value all over a patch


@dataclass(frozen=True)
class DepthSigns:
    """What one depth image shows of its source."""

    coverage: float  # the share of pixels with depth
    flat: float  # the share of wide patches that are smooth but for rounding
    clean: float  # the same of narrow, steep patches
    level: float  # the share of narrow patches that hold one finely stored value
    noise: float  # the deviation beyond rounding of the smoother narrow patches, in pixel widths
    holes: float  # small gaps within a surface, for each line
    terraces: float  # the share of small steps that lead from one level stretch to another, past unused levels
    smear: float  # the share of edges that take several pixels

    @property
    def is_exact(self) -> bool:
        """Whether so much of it is smooth to the last step that no camera can have taken it."""
        return self.flat > 0.2

    @property
    def sensor_sign(self) -> str | None:
        """What shows that a camera took the image, or `None` if it looks rendered."""
        # Objects before an empty background have gaps between them, and fine relief that looks like noise.
        has_background = self.coverage > 0.4
        if self.holes > 0.6 and (has_background or self.clean < 0.02):
            return "holes"
        if self.is_exact:
            return None
        if self.holes > 0.2 and has_background and self.clean < 0.3:
            return "holes"
        if self.noise > (0.07 if has_background else 0.15):
            return "noise"
        if self.noise > 0.035 and has_background and self.clean < 0.005:  # A rough floor leaves the objects smooth.
            return "noise"
        if self.terraces > 0.05:
            return "coarse steps"
        # A camera that looks straight down has few slopes to show that it is exact, and sees walls as ramps.
        if self.smear > 0.22 and has_background and self.level < 0.4:
            return "smeared edges"
        return None


def depth_signs(stored_depth: Array) -> DepthSigns | None:
    """Measure a depth image. `None` if it holds too little to tell."""
    known = (stored_depth > 0) & (stored_depth < 65535)
    if np.count_nonzero(known) < 200:
        return None
    depth = np.where(known, stored_depth, 0)
    # Depth that was rounded to millimetres and stored in tenths has a step of 10.
    depth //= max(int(np.gcd.reduce(depth[::3, ::3], axis=None)), 1)
    height, width = depth.shape
    lines = [depth[:: max(height // _LINES, 1)], depth.T[:: max(width // _LINES, 1)]]
    count = sum(int(each.any(axis=1).sum()) for each in lines)
    line = np.concatenate([each.ravel() for each in lines]).astype(np.float32)

    deviation, mean, span = _patches(depth, _WIDE)
    sloped = span >= 3
    flat = np.count_nonzero(sloped & (deviation < _ROUNDING + _BUFFER_ERROR * mean)) / max(sloped.sum(), 4)
    deviation, mean, span = _patches(depth, _NARROW)
    clean = int(np.count_nonzero((span >= 10) & (deviation < _ROUNDING))) / max(len(span), 1)
    level = int(np.count_nonzero((span == 0) & (mean > _FINE))) / max(len(span), 1)
    noise = 0.0
    if len(span) >= 20:
        beyond_rounding = np.sqrt(np.maximum(deviation**2 - _ROUNDED_TWICE**2, 0))
        noise = float(np.quantile(beyond_rounding * width / mean, 0.25))
    return DepthSigns(
        float(known.mean()),
        float(flat),
        clean,
        level,
        noise,
        _holes(line) / max(count, 1),
        _terraces(line),
        _smear(line),
    )


def _patches(depth: Array, side: int) -> tuple[Array, Array, Array]:
    """For square patches without a hole: the deviation from a smooth surface, the mean and the span, in steps."""
    rows, columns = (size // side for size in depth.shape)
    tiles = depth[: rows * side, : columns * side].reshape(rows, side, columns, side).swapaxes(1, 2)
    patches = tiles.reshape(-1, side * side)
    patches = patches[patches.all(axis=1)]
    patches = patches[:: 1 + patches.size // 100_000].astype(float)
    mean = patches.mean(axis=1)
    basis = _cubics(side)
    inverse = mean[:, None] ** 2 / patches  # It is linear on a plane, and in steps near the mean.
    residual = inverse - inverse @ basis @ basis.T
    deviation = np.sqrt((residual**2).sum(axis=1) / (side * side - basis.shape[1]))
    return deviation, mean, np.ptp(patches, axis=1)


@cache
def _cubics(side: int) -> Array:
    """An orthonormal basis of the cubic surfaces over a patch."""
    y, x = np.mgrid[-1 : 1 : side * 1j, -1 : 1 : side * 1j].reshape(2, -1)
    return np.asarray(np.linalg.qr(np.stack([x**i * y**j for i in range(4) for j in range(4 - i)], axis=1))[0])


def _holes(line: Array) -> int:
    """Count the short gaps after which the same surface goes on."""
    places = np.flatnonzero(line)
    values = line[places]
    gaps = np.diff(places) - 1
    return int(np.count_nonzero((gaps > 0) & (gaps <= 8) & (np.abs(np.diff(values)) < _JUMP * values[1:])))


def _terraces(line: Array) -> float:
    """A camera measures disparity in steps, which are wider than those of its file."""
    steps = np.abs(np.diff(line))
    small = (steps[1:-1] > 0) & (steps[1:-1] < _JUMP * line[1:-2])
    terraced = small & (steps[1:-1] >= 2) & (steps[:-2] == 0) & (steps[2:] == 0)
    return int(terraced.sum()) / max(int(small.sum()), 2000)


def _smear(line: Array) -> float:
    """A rendered edge is one step. In a filtered one, the steps on both sides of the largest are large too."""
    steps = np.diff(np.where(line > 0, line, np.nan))
    far_before, before, step, after, far_after = (steps[start : len(steps) - 12 + start] for start in (0, 5, 6, 7, 12))
    size = np.abs(step)
    edges = (size > _JUMP / 2 * line[6:-7]) & (size >= np.maximum(np.abs(before), np.abs(after)))
    edges &= size > 4 * np.maximum(np.maximum(np.abs(far_before), np.abs(far_after)), 1)
    smeared = edges & (np.minimum(before * step, after * step) > 0.25 * step**2)
    return int(smeared.sum()) / max(int(edges.sum()), 30)
