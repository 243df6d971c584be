"""Matches one image's estimates of one object to its instances, at each of BOP's thresholds."""

import math
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from posegen.data.instance import Instance
from posegen.evaluation.scoring.distances import Distances
from posegen.evaluation.scoring.vsd import Seen, vsd
from posegen.formats.results import Result
from posegen.geometry.arrays import MM, Array
from posegen.runtime.jit import kernel

_STEPS = np.arange(1, 11)
_SHARES = 0.05 * _STEPS  # of the diameter, and VSD's thresholds
_PIXELS = 5.0 * _STEPS  # in an image 640 wide
_TENTH = np.array([0.1])


@dataclass(frozen=True, slots=True)
class TargetResult:
    """Of one target."""

    key: str
    index: int  # its place in the frame's labels
    obj_id: int
    visib_fract: float
    recalls: dict[str, float]  # the share of each measure's thresholds at which it was matched
    errors: dict[str, float]  # of the estimate nearest to it; empty if there was none left


def judge(targets: list[Instance], results: list[Result]) -> list[TargetResult]:
    """Only as many estimates count as there are targets, the best scored first."""
    sample, model = targets[0].frame, targets[0].model
    measure, camera = _distances(model), sample.stored.camera
    estimates = [result.T_cam_obj for result in sorted(results, key=lambda result: -result.score)[: len(targets)]]
    truths, shape = [target.T_cam_obj for target in targets], (len(estimates), len(targets))
    apart = np.array([math.dist(E[:3, 3], G[:3, 3]) for E in estimates for G in truths]).reshape(shape)
    nearest, far = _match(apart, np.array([np.inf]))[0], apart >= measure.diameter

    mssd, mspd, add, adds = np.full((4, *shape), np.inf)
    for i, j in np.ndindex(shape):
        mspd[i, j] = measure.mspd(estimates[i], truths[j], camera.K)
        if not far[i, j] or nearest[j] == i:
            pair = estimates[i], truths[j]
            mssd[i, j], add[i, j], adds[i, j] = measure.mssd(*pair), measure.add(*pair), measure.adds(*pair)
    errors = {"mssd_mm": mssd / MM, "mspd_px": mspd, "add_mm": add / MM, "adds_mm": adds / MM}

    def found(errors: Array, thresholds: Array) -> Array:
        return np.asarray((_match(errors, thresholds) >= 0).mean(axis=0))

    mssd, add, adds = (np.where(far, np.inf, error / measure.diameter) for error in (mssd, add, adds))
    recalls = {"ar_mssd": found(mssd, _SHARES), "ar_mspd": found(mspd * 640 / camera.width, _PIXELS)}
    if sample.stored.depth_member:
        discrepancies = np.ones((len(_SHARES), *shape))
        if estimates and (depth := sample.exact_depth) is not None:
            seen = [Seen.at(model.mesh, T, camera, depth) for T in (*estimates, *truths)]
            for i, j in np.ndindex(shape):
                discrepancies[:, i, j] = vsd(seen[i], seen[len(estimates) + j], _SHARES * measure.diameter)
        recalls["ar_vsd"] = np.mean([found(error, _SHARES) for error in discrepancies], axis=0)
        errors["vsd"] = discrepancies.mean(axis=0)
    recalls["ar"] = np.mean(list(recalls.values()), axis=0)
    recalls |= {"mssd": found(mssd, _TENTH), "add": found(add, _TENTH), "adds": found(adds, _TENTH)}
    recalls["ad"] = recalls["adds" if len(measure.symmetries) > 1 else "add"]
    return [
        TargetResult(
            sample.key,
            target.index,
            target.obj_id,
            target.visib_fract,
            {name: float(values[j]) for name, values in recalls.items()},
            {name: float(values[nearest[j], j]) for name, values in errors.items() if nearest[j] >= 0},
        )
        for j, target in enumerate(targets)
    ]


_distances = lru_cache(64)(Distances)


@kernel
def _match(errors: Array, thresholds: Array) -> Array:
    """For each threshold and target, the estimate that takes it, or -1. Each in turn takes its best free target."""
    taken = np.full((len(thresholds), errors.shape[1]), -1)
    for level in range(len(thresholds)):
        for estimate in range(len(errors)):
            best, least = -1, thresholds[level]
            for target in range(errors.shape[1]):
                if taken[level, target] < 0 and errors[estimate, target] < least:
                    best, least = target, errors[estimate, target]
            if best >= 0:
                taken[level, best] = estimate
    return taken
