"""Decides which of the detector's boxes hold an object. A box counts only as far as a pose bears it out."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

import cv2
import numpy as np

from posegen.data.silhouette import Silhouette
from posegen.estimator.estimates import Estimate
from posegen.estimator.pyramid import Candidate
from posegen.geometry.arrays import Array, Pose
from posegen.geometry.camera import Camera
from posegen.geometry.masks import Mask, box_slices, intersection

if TYPE_CHECKING:
    from posegen.estimator.checkpoint import TrainedObject

_LIKELY = (0.2, 0.65)  # the detector's score that is tried, where the least confidence is 0 and where it is 1
_LONG_SHOTS = 3  # boxes of each object that are tried with less
_BENEFIT_OF_DOUBT = 0.25  # A first look needs only this share of the least confidence.
_SECOND_LOOKS = 6  # in an image, at least
_SAME_SILHOUETTE = 0.55  # IoU
_LEAST_SHOWN = 0.15  # of a finding, behind surer ones
_RIVAL = 0.3  # times a finding's confidence, from which a larger one may explain it
_SHARED = 0.6  # of a part's area and outline
_NEAR = 3  # pixels
_OUTLINE_SIDE = 640  # pixels, at most, of the image in which findings are drawn


@dataclass(frozen=True)
class Finding:
    """An object that was found in an image.

    Attributes:
        obj_id: Its id in the training data.
        name: Its name there.
        T_cam_obj: Its pose, in metres.
        confidence: From 0 to 1.
        box: x0, y0, x1, y1 about all of it that lies in the image, hidden or not, with the ends excluded.
    """

    obj_id: int
    name: str
    T_cam_obj: Pose
    confidence: float
    box: tuple[float, float, float, float]


class Posed(NamedTuple):
    """A candidate that has a pose."""

    obj: "TrainedObject"
    candidate: Candidate
    estimate: Estimate

    @property
    def confidence(self) -> float:
        """A logistic model of whether it is the object, at about this pose."""
        estimate = self.estimate
        odds = 12 * self.candidate.score**3.5 * estimate.agreement**3.5 * math.exp(3 * min(estimate.contrast, 1.2))
        return float(odds / (1 + odds))


def worth_a_look(candidates: Iterable[Candidate], min_confidence: float) -> Iterator[Candidate]:
    """The likely boxes, and each object's best few, so that things like one object do not crowd out another."""
    likely = np.interp(min_confidence, (0, 1), _LIKELY)
    counts = Counter[int]()
    for candidate in candidates:
        counts[candidate.obj_id] += 1
        if candidate.score > likely or counts[candidate.obj_id] <= _LONG_SHOTS:
            yield candidate


def worth_a_second_look(candidates: list[Candidate], min_confidence: float, errors: dict[int, float]) -> list[int]:
    """The places of the promising candidates, given the errors that the network expects of some, in radii.

    The best few always are, since a briefly trained network doubts even right points.
    """
    odds = {index: 0.03 * candidates[index].score ** 5 / error**4.3 for index, error in errors.items()}
    ranked = sorted(odds, key=lambda index: -odds[index])
    promising = sum(own / (1 + own) > _BENEFIT_OF_DOUBT * min_confidence for own in odds.values())
    return ranked[: max(promising, _SECOND_LOOKS)]


class _Drawn(NamedTuple):
    """A pose, as far as it lies in the image."""

    posed: Posed
    mask: Mask
    silhouette: Silhouette


def distinct_findings(posed: list[Posed], camera: Camera) -> Iterator[Finding]:
    """The surest first. One is left out if it repeats another or a part of it, or if surer ones would hide it."""
    shrink = min(_OUTLINE_SIDE / min(camera.width, camera.height), 1)
    small = camera.resized(round(camera.width * shrink), round(camera.height * shrink))
    to_image = np.tile([camera.width / small.width, camera.height / small.height], 2)
    drawn = [_draw(one, small) for one in sorted(posed, key=lambda one: -one.confidence)]
    nearest = np.zeros((small.height, small.width), np.float32)  # 1 / z of the findings so far
    masks: list[Mask] = []
    for one, mask, silhouette in drawn:
        if not mask.count or any(_mask_iou(mask, other) > _SAME_SILHOUETTE for other in masks):
            continue
        rivals = [other.mask for other in drawn if other.posed.confidence > _RIVAL * one.confidence]
        larger = [rival for rival in rivals if rival.count > 2 * mask.count]
        if any(_is_part(mask, other) for other in masks + larger):
            continue
        others = nearest[box_slices(silhouette.box)]
        if np.count_nonzero(silhouette.inverse_depth > others) < _LEAST_SHOWN * mask.count:
            continue
        np.maximum(others, silhouette.inverse_depth, out=others)
        masks.append(mask)
        x0, y0, x1, y1 = _blended(to_image * mask.box, one).tolist()
        yield Finding(one.obj.obj_id, one.obj.info["name"], one.estimate.T_cam_obj, one.confidence, (x0, y0, x1, y1))


def _draw(one: Posed, camera: Camera) -> _Drawn:
    silhouette = Silhouette.at(one.obj.mesh, one.estimate.T_cam_obj, camera)
    return _Drawn(one, silhouette.amodal_mask(), silhouette)


def _is_part(mask: Mask, whole: Mask) -> bool:
    """Whether another silhouette explains most of this one's outline, as a wrench's handle does a screw's."""
    if not any(intersection(mask.box, whole.box)):
        return False
    x0, y0, x1, y1 = mask.box
    box = x0 - _NEAR, y0 - _NEAR, x1 + _NEAR, y1 + _NEAR
    own, other = mask.window(box), whole.window(box)
    outline = own & _about_outline(own, 1)
    is_within = np.count_nonzero(own & other) > _SHARED * mask.count
    return bool(is_within and _about_outline(other, _NEAR)[outline].mean() > _SHARED)


def _about_outline(pixels: Array, reach: int) -> Array:
    square = np.ones((2 * reach + 1, 2 * reach + 1), np.uint8)
    return np.asarray(cv2.morphologyEx(pixels.view(np.uint8), cv2.MORPH_GRADIENT, square) > 0)


def _blended(box: Array, one: Posed) -> Array:
    """The pose's box is the better one where the pose is sure, and the detector's where it is not."""
    share = 0.5 + 0.5 * one.confidence
    return np.asarray(share * box + (1 - share) * one.candidate.box)


def _mask_iou(a: Mask, b: Mask) -> float:
    shared = np.count_nonzero(a.crop & b.window(a.box))
    return float(shared / (a.count + b.count - shared))
