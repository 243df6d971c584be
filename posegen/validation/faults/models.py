"""Faults of the shipped meshes: another unit, origin, up-axis or scale than the rendered ones had."""

from collections.abc import Iterator

import numpy as np

from posegen.geometry import MM, Array, pose, rotation_angle, transform
from posegen.surface import Surface
from posegen.validation.faults import registration
from posegen.validation.faults.hypothesis import Case, Hypothesis
from posegen.validation.faults.poses import AXIS_TURNS, UNIT_FACTORS

_POINTS = 30_000  # in all: enough to average depth in steps of 1 mm down to a few micrometres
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
    seen = [sighting for case in cases for sighting in registration.sightings(case, points=points)]
    for offset in (0.0, 0.5) if cases[0].standard.profile.max_offset_px else (0.0,):
        maps, costs = {}, []
        for obj_id in _failing_objects(cases):
            own = [sighting for sighting in seen if sighting.obj_id == obj_id]
            if own:
                shift = np.array([[0, 0, offset], [0, 0, offset], [0, 0, 0]])
                scan = np.concatenate([sighting.in_model(sighting.points(sighting.K - shift)) for sighting in own])
                maps[obj_id], cost = _align(own[0].surface, np.random.default_rng(0).permutation(scan))
                costs.append(cost)
                if cost > 0.004 * own[0].surface.mesh.radius + cases[0].frame.depth_scale * MM:
                    break  # No placing of this mesh explains the scan.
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


def _align(surface: Surface, scan: Array) -> tuple[Array, float]:
    """The simplest similarity that lays the mesh on the scan, and the distance that remains."""
    mesh = surface.mesh
    low, high = np.quantile(scan, [0.003, 0.997], axis=0)
    sizes = float(np.linalg.norm(np.ptp(mesh.bounds, axis=0)) / (np.linalg.norm(high - low) + 1e-12))

    def refine(start: Array, points: Array, free: list[int], rounds: int) -> tuple[float, Array]:
        """Maps run from the scan to the mesh here. `free` picks from the shift, turn and stretch."""
        moved = transform(start, points)

        def motion(numbers: Array) -> Array:
            return registration.motion(np.bincount(free, numbers, 7), mesh.centre, mesh.radius)

        numbers, cost = registration.fit(
            lambda n: [transform(motion(n), moved)], [surface], np.zeros(len(free)), rounds
        )
        T = motion(numbers) @ start
        return cost / _scale(T), T

    def centred(turn: Array, scale: float) -> Array:
        return pose(turn * scale, mesh.centre - turn @ (low + high) / 2 * scale)

    everything, scale = list(range(7)), 1.0 if 0.9 < sizes < 1.25 else sizes
    starts = [np.eye(4), *(centred(turn.T, scale) for turn in _TURNS)]
    rough = [refine(start, scan[:80], everything[: 6 + (scale != 1)], 4) for start in starts]
    plausible = [T for cost, T in sorted(rough, key=lambda found: found[0])[:3]]
    best = min((refine(T, scan[:400], everything, 12) for T in plausible), key=lambda found: found[0])
    cost, T = refine(best[1], scan, everything, 12)

    # Among equally good answers, as a symmetric object has many, prefer no turn, a quarter turn, no stretch, no shift.
    found = _scale(T)
    nearest = min(_TURNS, key=lambda turn: rotation_angle(turn @ T[:3, :3] / found))
    promising = [turn for turn, (c, _) in zip(_TURNS, rough[1:], strict=True) if c < 3 * min(c for c, _ in rough)]
    for turn in [np.eye(3), *promising[:3], nearest]:
        for scale in dict.fromkeys((1.0 if abs(found - 1) < 0.003 else 1 / float(f"{1 / found:.3g}"), found)):
            for start, free in (
                (pose(turn.T * scale), []),
                (
                    pose(turn.T * scale, mesh.centre - turn.T * scale @ transform(np.linalg.inv(T), mesh.centre)),
                    [0, 1, 2],
                ),
            ):
                if np.median(surface.distance(transform(start, scan[:80]))) / scale < 4 * cost + 0.002 * mesh.radius:
                    simple_cost, simple = (
                        refine(start, scan, free, 12) if free else (_cost(surface, start, scan), start)
                    )
                    if simple_cost < 1.05 * cost:
                        return np.linalg.inv(simple), simple_cost
    return np.linalg.inv(T), cost


def _cost(surface: Surface, T: Array, scan: Array) -> float:
    return registration.fit(lambda _: [transform(T, scan)], [surface], np.zeros(0), 0)[1] / _scale(T)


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
