"""Matches one image's estimates of one object to its instances, at each of BOP's thresholds."""

import math
from dataclasses import dataclass
from functools import lru_cache
from typing import Self

import numpy as np

from posegen.data.catalogue import ObjectModel
from posegen.data.frame import Frame
from posegen.data.instance import Instance
from posegen.data.stored import image_of
from posegen.evaluation.scoring.distances import Distances
from posegen.evaluation.scoring.precision import Matches, verdicts
from posegen.evaluation.scoring.vsd import DistanceMap, vsd
from posegen.formats.results import Result
from posegen.geometry.arrays import MM, Array, Pose
from posegen.geometry.camera import Camera
from posegen.runtime.jit import kernel

_STEPS = np.arange(1, 11)
_SHARES = 0.05 * _STEPS  # of the diameter, and VSD's thresholds
_PIXELS = 5.0 * _STEPS  # in an image 640 wide
_MILLIMETRES = 2.0 * _STEPS
_TENTH = np.array([0.1])
_distances_of = lru_cache(64)(Distances)


@dataclass(frozen=True, slots=True)
class TargetResult:
    """The recalls and errors of one target."""

    key: str
    index: int  # its place in the frame's labels
    obj_id: int
    visib_fract: float
    recalls: dict[str, float]  # the share of each measure's thresholds at which it was matched
    errors: dict[str, float]  # of the estimate nearest to it; empty if there was none left


@dataclass(frozen=True)
class PoseErrors:
    """The errors of one image's estimates of one object, with a row for each estimate and a column for each instance.

    A pair that is too far apart to match at any threshold may have an infinite error.
    """

    results: list[Result]  # best scored first
    instances: list[Instance]
    offsets: Array  # between the translations
    mssd: Array
    mspd: Array

    @classmethod
    def between(cls, results: list[Result], instances: list[Instance]) -> Self:
        model = instances[0].model
        camera = instances[0].frame.camera
        distances = _distances_of(model)
        estimates = np.reshape([result.T_cam_obj for result in results], (-1, 4, 4))
        truths = np.array([instance.T_cam_obj for instance in instances])
        offsets = np.linalg.norm(estimates[:, None, :3, 3] - truths[:, :3, 3], axis=2)
        mssd, mspd = np.full((2, *offsets.shape), np.inf)
        for j, truth in enumerate(truths):
            for i in np.flatnonzero(offsets[:, j] < model.diameter):
                mssd[i, j] = distances.mssd(estimates[i], truth)
            bounds = _at_640(distances.mspd_bounds(estimates, truth, camera), camera)
            for i in np.flatnonzero(bounds <= _PIXELS[-1]):
                mspd[i, j] = distances.mspd(estimates[i], truth, camera)
        return cls(results, instances, offsets, mssd, mspd)


def match_poses(errors: PoseErrors, count: int, counted: Array) -> Matches:
    """Match the first `count` estimates to all instances, for BOP's 6D detection. `counted` marks those to be found."""
    first = errors.instances[0]
    measures = {
        "mssd": (errors.mssd / first.model.diameter, _SHARES),
        "mspd": (_at_640(errors.mspd, first.frame.camera), _PIXELS),
        "mssd_mm": (errors.mssd / MM, _MILLIMETRES),
    }
    found = {
        name: verdicts(_match(error[:count], thresholds), counted, count)
        for name, (error, thresholds) in measures.items()
    }
    scores = np.array([result.score for result in errors.results[:count]])
    return Matches(image_of(first.frame.key), first.obj_id, int(counted.sum()), scores, found)


def match_targets(known: PoseErrors, places: list[int]) -> list[TargetResult]:
    """Score the instances at these places, for BOP's recalls. Only as many estimates count as there are targets."""
    targets = [known.instances[place] for place in places]
    frame = targets[0].frame
    model = targets[0].model
    camera = frame.camera
    distances = _distances_of(model)
    estimates = [result.T_cam_obj for result in known.results[: len(targets)]]
    truths = [target.T_cam_obj for target in targets]

    # Each error is a matrix, with a row for each estimate and a column for each target.
    offsets, mssd, mspd = (
        error[: len(targets)].take(places, axis=1) for error in (known.offsets, known.mssd, known.mspd)
    )
    nearest = _match(offsets, np.array([np.inf]))[0]
    far = offsets >= model.diameter
    add, adds = np.full((2, *offsets.shape), np.inf)
    for i, j in np.ndindex(offsets.shape):
        if not far[i, j] or nearest[j] == i:
            add[i, j] = distances.add(estimates[i], truths[j])
            adds[i, j] = distances.adds(estimates[i], truths[j])
        if nearest[j] == i and math.isinf(mssd[i, j] + mspd[i, j]):  # Its errors are reported, however large.
            mssd[i, j] = distances.mssd(estimates[i], truths[j])
            mspd[i, j] = distances.mspd(estimates[i], truths[j], camera)
    errors = {"mssd_mm": mssd / MM, "mspd_px": mspd, "add_mm": add / MM, "adds_mm": adds / MM}

    def in_diameters(error: Array) -> Array:
        return np.where(far, np.inf, error / model.diameter)

    recalls = {
        "ar_mssd": _recall(in_diameters(mssd), _SHARES),
        "ar_mspd": _recall(_at_640(mspd, camera), _PIXELS),
    }
    if frame.stored.depth_member:
        discrepancies = _vsd_errors(frame, model, estimates, truths)
        recalls["ar_vsd"] = np.mean([_recall(error, _SHARES) for error in discrepancies], axis=0)
        errors["vsd"] = discrepancies.mean(axis=0)
    recalls["ar"] = np.mean(list(recalls.values()), axis=0)
    for name, error in {"mssd": mssd, "add": add, "adds": adds}.items():
        recalls[name] = _recall(in_diameters(error), _TENTH)
    is_symmetric = len(distances.symmetries) > 1
    recalls["ad"] = recalls["adds" if is_symmetric else "add"]
    return [
        TargetResult(
            frame.key,
            target.index,
            target.obj_id,
            target.visib_fract,
            {name: float(values[j]) for name, values in recalls.items()},
            {name: float(values[nearest[j], j]) for name, values in errors.items() if nearest[j] >= 0},
        )
        for j, target in enumerate(targets)
    ]


def _at_640(pixels: Array, camera: Camera) -> Array:
    return np.asarray(pixels * 640 / camera.width)


def _vsd_errors(frame: Frame, model: ObjectModel, estimates: list[Pose], truths: list[Pose]) -> Array:
    """VSD for each tolerance, estimate and target."""
    errors = np.ones((len(_SHARES), len(estimates), len(truths)))
    if not estimates or frame.exact_depth is None:
        return errors
    true_maps = [DistanceMap.render(model.mesh, truth, frame.camera, frame.exact_depth) for truth in truths]
    for i, estimate in enumerate(estimates):
        estimated_map = DistanceMap.render(model.mesh, estimate, frame.camera, frame.exact_depth)
        for j, true_map in enumerate(true_maps):
            errors[:, i, j] = vsd(estimated_map, true_map, _SHARES * model.diameter)
    return errors


def _recall(errors: Array, thresholds: Array) -> Array:
    """For each target, the share of the thresholds at which it is matched."""
    return np.asarray((_match(errors, thresholds) >= 0).mean(axis=0))


@kernel
def _match(errors: Array, thresholds: Array) -> Array:
    """For each threshold and target, the estimate that takes it, or -1. Each in turn takes its best free target."""
    taken = np.full((len(thresholds), errors.shape[1]), -1)
    for level in range(len(thresholds)):
        for estimate in range(len(errors)):
            best = -1
            least = thresholds[level]
            for target in range(errors.shape[1]):
                if taken[level, target] < 0 and errors[estimate, target] < least:
                    best = target
                    least = errors[estimate, target]
            if best >= 0:
                taken[level, best] = estimate
    return taken
