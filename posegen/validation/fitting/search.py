"""Slides a template over its window, and finds the shift that all kinds of evidence together bear out best."""

import math
from dataclasses import dataclass

import cv2
import numpy as np

from posegen.geometry.arrays import Array
from posegen.runtime.jit import kernel
from posegen.validation.fitting.palette import palette_field
from posegen.validation.fitting.template import CREASE, OUTLINE, OVERLAP, TEXTURE, Template
from posegen.validation.fitting.window import COLOUR, DEPTH_STEP, EDGE, MASK_EDGE, PALETTE, REACH, Window

_SIDE = 2 * REACH + 1
_SHIFTS = np.arange(_SIDE) - REACH
_PRIOR = 0.03 * np.hypot(_SHIFTS, _SHIFTS[:, None]).astype(np.float32)  # Of equal shifts, the shorter is likelier.
_SAME_PEAK = 6  # pixels
_AT_LABEL = np.s_[REACH - 3 : REACH + 4, REACH - 3 : REACH + 4]
_ENOUGH_POINTS = 60  # A cue of fewer counts for less.
_DEPTH_POINTS = 80
_DEPTH_BINS = 33


@dataclass(frozen=True)
class Peak:
    """The best shift by some evidence. Its scores are standard deviations among all the shifts that were tried."""

    shift: Array  # in the image's pixels
    score: float
    margin: float  # over the best shift that is not on this peak
    gain: float  # over the best shift that leaves the label about where it is


@dataclass(frozen=True)
class Search:
    """What sliding a template has found."""

    joint: Peak
    colour: Peak | None
    depth: Peak | None
    away: float  # metres by which the depth lies beyond the model, at the joint shift


Cue = tuple[Array, float]  # a score for every shift, and its weight


def search(template: Template, crop: Window) -> Search | None:
    """`None` where the window shows nothing of the model."""

    def cue(chosen: Array, field: int, weight: float, fields: int = 2) -> list[Cue]:
        count = np.count_nonzero(chosen)
        if not count:
            return []
        scores = _slide(crop.fields[field : field + fields], pixels[chosen], weights[chosen, field : field + fields])
        return [(_standardised(scores) * math.sqrt(min(count / _ENOUGH_POINTS, 1)), weight)]

    pixels = template.edges.pixels
    weights = template.edges.weights
    kinds = template.edges.kinds
    outline = kinds == OUTLINE
    colour = []
    if crop.rgb is not None:
        colour += cue(outline, EDGE, 1)
        colour += cue((kinds == OVERLAP) | (kinds == CREASE), EDGE, 0.4) + cue(kinds == TEXTURE, COLOUR, 0.7, fields=6)
        colour += _palette_cue(template, crop, _peak(colour, crop.step))
    depth = []
    distances = None
    if crop.depth is not None and template.has_surface:
        points = template.surface_points[:: max(len(template.surface_points) // _DEPTH_POINTS, 1)]
        scores, distances = _slide_over_depth(
            crop.depth, crop.camera.project(points), points[:, 2].copy(), template.depth_tolerance
        )
        scores = cv2.warpAffine(scores, 2 * np.eye(2, 3), (_SIDE, _SIDE))
        depth = [(_standardised(scores), 1.5), *cue(kinds <= OVERLAP, DEPTH_STEP, 0.7)]
    mask = cue(outline, MASK_EDGE, 3) if crop.has_mask else []

    joint = _peak(colour + depth + mask, crop.step)
    if joint is None:
        return None
    away = 0.0
    if distances is not None:
        x, y = np.round((joint.shift / crop.step + REACH) / 2).astype(int)
        away = float(distances[y, x])
    if not depth and not mask:
        return Search(joint, joint, None, away)
    return Search(joint, _peak(colour, crop.step), _peak(depth, crop.step), away)


def _palette_cue(template: Template, crop: Window, by_edges: Peak | None) -> list[Cue]:
    """A palette favours the place where it was learnt, so it is learnt at the label and where the edges point."""
    outline = template.edges.kinds == OUTLINE
    if by_edges is None or not outline.any():
        return []
    shifts = [np.zeros(2)]
    if math.hypot(*by_edges.shift) > 3 * crop.step:
        shifts.append(by_edges.shift)
    pixels = template.edges.pixels[outline]
    weights = template.edges.weights[outline, PALETTE : PALETTE + 2]
    scores = np.max([_slide(palette_field(template, crop, shift), pixels, weights) for shift in shifts], axis=0)
    return [(_standardised(scores) * math.sqrt(min(len(pixels) / _ENOUGH_POINTS, 1)), 1.4)]


def _standardised(scores: Array) -> Array:
    """Blurred, since a label that is also turned or scaled has no one shift."""
    scores = cv2.GaussianBlur(scores, (9, 9), 1.8)
    mean, deviation = cv2.meanStdDev(scores)
    return np.asarray((scores - mean.item()) / (deviation.item() + 1e-6))


def _peak(cues: list[Cue], step: int) -> Peak | None:
    if not cues:
        return None
    total = np.zeros((_SIDE, _SIDE), np.float32)
    for scores, weight in cues:
        total += scores * weight
    total /= math.hypot(*(weight for _, weight in cues))
    y, x = divmod(int((total - _PRIOR).argmax()), _SIDE)
    score = float(total[y, x])
    gain = score - float(total[_AT_LABEL].max())
    shift = np.array([x + _vertex(total[y], x), y + _vertex(total[:, x], y)]) - REACH
    cv2.circle(total, (x, y), _SAME_PEAK, -math.inf, cv2.FILLED)
    return Peak(shift * step, score, score - float(total.max()), gain)


def _vertex(scores: Array, index: int) -> float:
    """Where between its neighbours the parabola through a peak is highest."""
    if not 0 < index < len(scores) - 1:
        return 0.0
    before, at, after = scores[index - 1 : index + 2].tolist()
    return min(max((after - before) / max(4 * at - 2 * before - 2 * after, 1e-6), -0.5), 0.5)


@kernel
def _slide(fields: Array, pixels: Array, weights: Array) -> Array:
    """For every shift, the sum over the edge points of the fields under them, each times its weight."""
    count, height, width = fields.shape
    scores = np.zeros((_SIDE, _SIDE), np.float32)
    for i in range(len(pixels)):
        x0, y0 = round(pixels[i, 0]) - REACH, round(pixels[i, 1]) - REACH
        if x0 < 0 or y0 < 0 or x0 + _SIDE > width or y0 + _SIDE > height:
            continue
        for field in range(0, count, 2):
            a, b = weights[i, field], weights[i, field + 1]
            for y in range(_SIDE):
                row = np.uint32(y0 + y)
                for x in range(_SIDE):
                    column = np.uint32(x0 + x)
                    scores[y, x] += a * fields[field, row, column] + b * fields[field + 1, row, column]
    return scores


@kernel
def _slide_over_depth(depth: Array, pixels: Array, z: Array, tolerance: float) -> tuple[Array, Array]:
    """For every second shift, how well the depth has the model's shape, and how much farther away it then lies.

    A point scores 1 where the depth meets it. It costs 1 where the sensor saw through it, and nothing if it is hidden.
    """
    height, width = depth.shape
    side = REACH + 1
    # Each shift's histogram of depth less z. The end bins take what lies beyond the others.
    counts = np.zeros((side, side, _DEPTH_BINS + 2), np.int16)
    per_metre = np.float32(1 / tolerance)
    for i in range(len(z)):
        x0, y0 = round(pixels[i, 0]) - REACH, round(pixels[i, 1]) - REACH
        if x0 < 0 or y0 < 0 or x0 + _SIDE > width or y0 + _SIDE > height:
            continue
        start = np.float32(z[i] / tolerance - _DEPTH_BINS / 2 - 1)
        for y in range(side):
            for x in range(side):
                place = depth[np.uint32(y0 + 2 * y), np.uint32(x0 + 2 * x)] * per_metre - start
                counts[y, x, np.uint32(min(max(place, np.float32(0)), np.float32(_DEPTH_BINS + 1)))] += 1
    scores = np.zeros((side, side), np.float32)
    distances = np.zeros((side, side), np.float32)
    for y in range(side):
        for x in range(side):
            behind = counts[y, x, _DEPTH_BINS + 1]
            best = -np.inf
            for number in range(_DEPTH_BINS - 1, 1, -1):
                met = counts[y, x, number] + 0.5 * (counts[y, x, number - 1] + counts[y, x, number + 1])
                away = number - 1 - _DEPTH_BINS // 2
                score = met - behind - 0.01 * len(z) * abs(away)
                if score > best:
                    best = score
                    distances[y, x] = away * tolerance
                behind += counts[y, x, number + 1]
            scores[y, x] = best
    return scores, distances
