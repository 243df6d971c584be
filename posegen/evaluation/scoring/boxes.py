"""Matches one image's detections of one object to its instances, by COCO's rules."""

import numpy as np

from posegen.evaluation.scoring.ground_truth import GroundTruth
from posegen.evaluation.scoring.precision import Matches, verdicts
from posegen.formats.results import Detection, ImageId
from posegen.geometry.arrays import Array
from posegen.geometry.boxes import box_ious

IOUS = np.linspace(0.5, 0.95, 10)
_MAX_DETECTIONS = 100  # of one object in one image


def match_boxes(
    image: ImageId, obj_id: int, truths: list[GroundTruth], detections: list[Detection], min_visibility: float
) -> Matches:
    """Match against both kinds of true box. Instances of which no pixel shows are left out, as in BOP."""
    ranked = sorted(detections, key=lambda detection: -detection.score)[:_MAX_DETECTIONS]
    boxes = np.reshape([detection.bbox for detection in ranked], (-1, 4))
    true_boxes: dict[str, list[Array]] = {"amodal": [], "visible": []}
    visibilities = []
    for truth in truths:
        if (visible := truth.visible_box) is not None and (amodal := truth.amodal_box) is not None:
            true_boxes["amodal"].append(amodal)
            true_boxes["visible"].append(visible)
            visibilities.append(truth.visibility)
    counted = np.array(visibilities) >= min_visibility
    found = {
        kind: verdicts(_match(box_ious(boxes, np.reshape(own, (-1, 4))), counted), counted, len(ranked))
        for kind, own in true_boxes.items()
    }
    return Matches(image, obj_id, int(counted.sum()), np.array([detection.score for detection in ranked]), found)


def _match(ious: Array, counted: Array) -> Array:
    """For each threshold and instance, the detection that takes it, or -1.

    Each in turn takes the free instance that it overlaps most, and the last of equals. It takes one that does not count
    only where it can take no other.
    """
    taken = np.full((len(IOUS), len(counted)), -1)
    for detection in np.flatnonzero((ious >= IOUS[0]).any(axis=1)):
        preference = np.lexsort((ious[detection], counted))[::-1]
        available = ((taken < 0) & (ious[detection] >= IOUS[:, None]))[:, preference]
        levels = available.any(axis=1)
        taken[levels, preference[available.argmax(axis=1)[levels]]] = detection
    return taken
