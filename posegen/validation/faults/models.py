"""Faults of the shipped meshes: another unit, origin, up-axis or scale than the rendered ones had."""

import itertools
import operator
from collections.abc import Iterator

import numpy as np

from posegen import icp
from posegen.geometry import MM, Array, pose, rotation_angle, transform
from posegen.surface import Surface
from posegen.validation.faults.hypothesis import Case, Hypothesis
from posegen.validation.faults.poses import AXIS_TURNS, UNIT_FACTORS
from posegen.validation.faults.sightings import sightings

_POINTS = 30_000  # in all: enough to average depth in steps of 1 mm down to a few micrometres
_Fit = tuple[float, Array]  # the distance that remains, and the map from the scan to the mesh
_COST = operator.itemgetter(0)
_TURNS = sorted(AXIS_TURNS, key=lambda R: (round(rotation_angle(R), 3) > 1.6, R[0, 0] != 1, -np.trace(R)))


def units(cases: list[Case]) -> Iterator[Hypothesis]:
    failing = _failing_objects(cases)
    for ids in dict.fromkeys((tuple(cases[0].models.ids()), tuple(failing))):
        for name, factor in UNIT_FACTORS.items():
            claim, fix = f"The models are in {name}, not millimetres,", f"Multiply their vertices by {factor:g}."
            yield Hypothesis("units", claim, fix, model_maps=dict.fromkeys(ids, np.diag([factor] * 3 + [1.0])))


def frame(cases: list[Case]) -> Iterator[Hypothesis]:
    """Seen from all its frames, an object's points form a scan in the frame of its labels. The mesh is laid on that."""
    points = max(_POINTS // max(sum(len(case.drawable) for case in cases), 1), 100)
    seen = [sighting for case in cases for sighting in sightings(case, points=points)]
    for offset in (0.0, 0.5) if cases[0].standard.profile.max_offset_px else (0.0,):
        maps, costs = {}, []
        for obj_id in _failing_objects(cases):
            own = [sighting for sighting in seen if sighting.obj_id == obj_id]
            if own:
                shift = np.array([[0, 0, offset], [0, 0, offset], [0, 0, 0]])
                scan = np.concatenate([sighting.in_model(sighting.points(sighting.K - shift)) for sighting in own])
                limit = 0.004 * own[0].surface.mesh.radius + cases[0].frame.depth_scale * MM
                if (found := _align(own[0].surface, np.random.default_rng(0).permutation(scan), limit)) is None:
                    break
                costs.append(found[0])
                maps[obj_id] = np.linalg.inv(found[1])
        else:
            if maps:
                yield Hypothesis(
                    "model-frame",
                    "The shipped mesh has another origin, axes or scale than the rendered one",
                    "Ship the mesh as it was rendered. Importers often recentre a mesh or turn its up-axis.",
                    model_maps=maps,
                    detail=" ".join(_describe(obj_id, T) for obj_id, T in list(maps.items())[:4]),
                    cost=float(np.mean(costs)),
                )


def _failing_objects(cases: list[Case]) -> list[int]:
    return sorted({case.frame.obj_ids[index] for case in cases for index in case.failing})


def _align(surface: Surface, scan: Array, limit: float) -> _Fit | None:
    """The simplest similarity that lays the scan on the mesh, if any leaves less than `limit`."""
    mesh, some = surface.mesh, scan[:600]
    low, high = np.quantile(scan, [0.003, 0.997], axis=0)
    sizes = float(np.linalg.norm(np.ptp(mesh.bounds, axis=0)) / (np.linalg.norm(high - low) + 1e-12))
    scale = 1.0 if 0.9 < sizes < 1.25 else sizes
    starts = [np.eye(4), *(pose(R.T * scale, mesh.centre - R.T @ (low + high) / 2 * scale) for R in _TURNS)]
    rough = [_refine(surface, start, scan[:80], 6 + (scale != 1), 4) for start in starts]
    cost, T = min((_refine(surface, T, some, 7, 15) for _, T in sorted(rough, key=_COST)[:3]), key=_COST)
    if cost > limit:
        return None

    # Among equally good answers, as a symmetric object has many, prefer no turn, a quarter turn, no stretch, no shift.
    found, centre = _scale(T), transform(np.linalg.inv(T), mesh.centre)
    promising = [R for R, (left, _) in zip(_TURNS, rough[1:], strict=True) if left < 3 * min(rough, key=_COST)[0]]
    turns = [np.eye(3), *promising[:3], min(_TURNS, key=lambda R: rotation_angle(R @ T[:3, :3] / found))]
    scales = (1.0 if abs(found - 1) < 0.003 else 1 / float(f"{1 / found:.3g}"), found)
    for R, scale, free in itertools.product(turns, scales, (0, 3)):
        start = pose(R.T * scale, mesh.centre - R.T * scale @ centre if free else 0)
        if np.median(surface.distance(transform(start, scan[:80]))) / scale < 4 * cost + 0.002 * mesh.radius:
            left, simple = _refine(surface, start, some, free, 12)
            if left < 1.08 * cost:
                return _refine(surface, simple, scan, free, 6)
    return _refine(surface, T, scan, 7, 8)


def _refine(surface: Surface, start: Array, points: Array, free: int, rounds: int) -> _Fit:
    """The first `free` of three shifts, three turns and a stretch are fitted."""
    mesh, moved = surface.mesh, transform(start, points)

    def motion(numbers: Array) -> Array:
        return icp.motion(np.concatenate([numbers, np.zeros(7 - free)]), mesh.centre, mesh.radius)

    numbers, cost = icp.fit(lambda n: [transform(motion(n), moved)], [surface], np.zeros(free), rounds * bool(free))
    T = motion(numbers) @ start
    return cost / _scale(T), T


def _scale(T: Array) -> float:
    return float(np.cbrt(np.linalg.det(T[:3, :3])))


def _describe(obj_id: int, T: Array) -> str:
    scale = _scale(T)
    degrees = np.degrees(rotation_angle(T[:3, :3] / scale))
    steps = [f"scaled by {scale:.5g}"] * (abs(scale - 1) > 1e-6) + [f"turned by {degrees:.2f} degrees"] * bool(
        degrees > 0.005
    )
    if np.abs(T[:3, 3]).max() > 1e-6:
        steps.append("moved by ({:.2f}, {:.2f}, {:.2f}) mm".format(*T[:3, 3] / MM))
    return f"Object {obj_id} fits once it is {' and '.join(steps) or 'left as it is'}."
