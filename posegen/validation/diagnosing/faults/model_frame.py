"""Fits the shift, turn and stretch between a shipped mesh and the rendered one."""

import itertools
import operator
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from posegen.data.silhouette import Silhouette
from posegen.geometry import icp
from posegen.geometry.arrays import MM, Array, Points
from posegen.geometry.masks import Mask
from posegen.geometry.surface import Surface
from posegen.geometry.transforms import pose, rotation_angle, transform
from posegen.validation.checking.comparison import outline_masks, shifted
from posegen.validation.diagnosing.cases import Case, CaseSet
from posegen.validation.diagnosing.faults import masks
from posegen.validation.diagnosing.faults.conventions import LIKELIEST_TURNS, significant
from posegen.validation.diagnosing.faults.models import MODEL_FRAME_CLAIM, MODEL_FRAME_FIX
from posegen.validation.diagnosing.hypothesis import Hypothesis
from posegen.validation.diagnosing.observations import observe
from posegen.validation.optics import distance_of

_POINTS = 30_000  # in all: enough to average depth in steps of 1 mm down to a few micrometres
_VIEWS = 12  # of each object
# How many of three shifts, three turns and a stretch are fitted.
_FIXED = 0
_SHIFT = 3
_RIGID = 6
_SIMILARITY = 7
_COST = operator.attrgetter("cost")

_Label = tuple[Case, int]


class _Fit(NamedTuple):
    """A similarity from an object's scan to its mesh, and the distance that remains."""

    cost: float
    T_mesh_scan: Array


def fitted(case_set: CaseSet) -> Iterator[Hypothesis]:
    """Each object fits in all its frames once its mesh is moved by one similarity."""
    first = case_set.failed[0]
    profile = first.calibrated.profile
    labels = _labels_by_object(case_set)
    if not labels or np.median([len(views) for views in labels.values()]) < 2:
        return
    has_depth = first.frame.stored_depth is not None
    doubt = "" if has_depth else masks.TOO_COARSE
    if all(map(_is_one_placement, labels.values())):
        # One wrong pose in the world looks, from every side, like a moved mesh.
        if profile.noisy or set(case_set.suspects) != case_set.objects:
            return
        doubt = "each object is seen in one place only, where a wrong pose in the world would look the same"
    points = _POINTS // sum(map(len, labels.values()))
    offsets = (0.0, 0.5) if profile.max_offset_px else (0.0,)
    for offset in offsets:
        costs = []
        maps = {}
        for obj_id, views in labels.items():
            fit = _fit_to_depth(views, offset, points) if has_depth else _fit_to_masks(views, offset)
            if fit is None:
                continue
            costs.append(fit.cost)
            T_scan_mesh = np.linalg.inv(fit.T_mesh_scan)
            if not np.array_equal(T_scan_mesh, np.eye(4)):
                maps[obj_id] = T_scan_mesh
        if maps:
            yield Hypothesis(
                "model-frame",
                MODEL_FRAME_CLAIM,
                MODEL_FRAME_FIX,
                model_maps=maps,
                detail=" ".join(_describe(obj_id, T) for obj_id, T in list(maps.items())[:4]),
                doubt=doubt,
                objects=frozenset(maps),
                fitted=True,
                cost=float(np.mean(costs)),
            )


def _labels_by_object(case_set: CaseSet) -> dict[int, list[_Label]]:
    """The first labels, in failed frames, of each object that may have the fault."""
    labels = [(case, index) for case in case_set.failed for index in case.drawable]
    by_object = {}
    for obj_id in sorted(case_set.objects if case_set.widespread else case_set.suspects):
        views = [(case, index) for case, index in labels if case.frame.obj_ids[index] == obj_id]
        if views:
            by_object[obj_id] = views[:_VIEWS]
    return by_object


def _is_one_placement(labels: list[_Label]) -> bool:
    """Whether the camera poses put all of an object's labels in one place in the world."""
    places = []
    for case, index in labels:
        T_cam_world = case.frame.T_cam_world
        T_world_obj = case.frame.poses[index]
        if T_cam_world is not None and abs(np.linalg.det(T_cam_world)) > 0.5:
            T_world_obj = np.linalg.solve(T_cam_world, T_world_obj)
        places.append(transform(T_world_obj, case.mesh(index).bounds))
    return bool(np.ptp(places, axis=0).max() < 0.1 * case.mesh(index).radius)


def _fit_to_depth(labels: list[_Label], offset: float, points: int) -> _Fit | None:
    """Seen from all its frames, an object's points form a scan in the frame of its labels. The mesh is laid on that."""
    case, index = labels[0]
    cases = list(dict.fromkeys(case for case, _ in labels))
    observations = observe(cases, _VIEWS, max(points, 100), {case.frame.obj_ids[index]})
    if not observations:
        return None
    scan = np.concatenate([seen.in_model(seen.points(shifted(seen.camera, (offset, offset)))) for seen in observations])
    limit = 0.004 * case.mesh(index).radius + (case.frame.depth_scale + case.calibrated.profile.depth_mm) * MM
    return _align(observations[0].surface, np.random.default_rng(0).permutation(scan), limit)


def _fit_to_masks(labels: list[_Label], offset: float) -> _Fit | None:
    """The shift and stretch that give the drawings the centroids and areas of the masks."""
    case, index = labels[0]
    mesh = case.mesh(index)

    def stretch_and_shift(numbers: Array) -> Array:
        return icp.motion(np.array([*numbers[:3], 0, 0, 0, numbers[3]]), mesh.centre, mesh.radius)

    numbers = np.zeros(4)
    for _ in range(6):
        T = stretch_and_shift(numbers)
        slopes = []
        residuals = []
        for case, index in labels:
            frame = case.frame
            mask = outline_masks(frame)[index]
            camera = shifted(frame.camera, (offset, offset))
            drawn = Silhouette.at(mesh, frame.poses[index] @ T, camera)
            whole = np.count_nonzero(drawn.inverse_depth) == drawn.drawing.count
            if not whole or min(mask.count, drawn.drawing.count) < 30:
                continue
            outline = _moments(drawn.amodal_mask())
            residuals.append(_moments(mask) - outline)
            # A ball in the model's place tells how its centroid and size change with each number.
            steps = [frame.poses[index] @ stretch_and_shift(numbers + step) for step in 1e-6 * np.eye(5, 4, -1)]
            centres = np.array([transform(step, mesh.centre) for step in steps])
            sizes = np.cbrt(np.linalg.det(steps)) / [distance_of(centre, camera) for centre in centres]
            balls = np.column_stack([camera.project(centres), outline[2] * sizes / sizes[0]])
            slopes.append((balls[1:] - balls[0]).T * 1e6)
        if len(residuals) < 2:
            return None
        errors = np.linalg.norm(residuals, axis=1)
        weights = np.repeat(1 / np.hypot(1, errors / (2 * np.median(errors) + 1e-9)) ** 2, 3)
        numbers += np.linalg.lstsq(np.concatenate(slopes) * weights[:, None], np.ravel(residuals) * weights, 1e-3)[0]
    return _Fit(float(np.median(errors)), np.linalg.inv(stretch_and_shift(numbers)))


def _moments(mask: Mask) -> Array:
    """Its centroid, and the radius of a disc of its area."""
    y, x = np.argwhere(mask.crop).mean(axis=0)
    return np.array([x + mask.x0, y + mask.y0, np.sqrt(mask.count / np.pi)])


def _align(surface: Surface, scan: Points, limit: float) -> _Fit | None:
    """Find the simplest similarity that lays the scan on the mesh, if any leaves less than `limit`."""
    mesh = surface.mesh
    low, high = np.quantile(scan, [0.003, 0.997], axis=0)
    size_ratio = float(np.linalg.norm(np.ptp(mesh.bounds, axis=0)) / (np.linalg.norm(high - low) + 1e-12))
    scale = 1.0 if 0.9 < size_ratio < 1.25 else size_ratio
    free = _RIGID if scale == 1 else _SIMILARITY
    turned = [pose(R.T * scale, mesh.centre - R.T @ (low + high) / 2 * scale) for R in LIKELIEST_TURNS]
    rough = [_refine(surface, start, scan[:80], free, 4) for start in [np.eye(4), *turned]]
    finalists = sorted(rough, key=_COST)[:3]
    best = min((_refine(surface, fit.T_mesh_scan, scan[:600], _SIMILARITY, 15) for fit in finalists), key=_COST)
    if best.cost > limit:
        return None
    least = min(fit.cost for fit in rough)
    promising = [R for R, fit in zip(LIKELIEST_TURNS, rough[1:], strict=True) if fit.cost < 3 * least]
    return _simplified(surface, scan, best, promising[:3])


def _simplified(surface: Surface, scan: Points, best: _Fit, promising_turns: list[Array]) -> _Fit:
    """A symmetric object has many equal answers. Prefer no turn, a quarter turn, no stretch and no shift."""
    mesh = surface.mesh
    T = best.T_mesh_scan
    best_scale = _scale(T)
    centre = transform(np.linalg.inv(T), mesh.centre)
    nearest_turn = min(LIKELIEST_TURNS, key=lambda R: rotation_angle(R @ T[:3, :3] / best_scale))
    round_scale = 1.0 if abs(best_scale - 1) < 0.003 else 1 / significant(1 / best_scale, 3)
    turns = [np.eye(3), *promising_turns, nearest_turn]
    for R, scale, free in itertools.product(turns, (round_scale, best_scale), (_FIXED, _SHIFT)):
        shift = mesh.centre - R.T * scale @ centre if free else 0
        start = pose(R.T * scale, shift)
        if np.median(surface.distance(transform(start, scan[:80]))) / scale < 4 * best.cost + 0.002 * mesh.radius:
            simple = _refine(surface, start, scan[:600], free, 12)
            if simple.cost < 1.08 * best.cost:
                return _refine(surface, simple.T_mesh_scan, scan, free, 6)
    return _refine(surface, T, scan, _SIMILARITY, 8)


def _refine(surface: Surface, start: Array, points: Points, free: int, rounds: int) -> _Fit:
    """Fit the first `free` of three shifts, three turns and a stretch by ICP."""
    mesh = surface.mesh
    moved = transform(start, points)

    def motion(numbers: Array) -> Array:
        return icp.motion(np.concatenate([numbers, np.zeros(_SIMILARITY - free)]), mesh.centre, mesh.radius)

    if free == _FIXED:
        rounds = 0
    numbers, cost = icp.fit(lambda numbers: [transform(motion(numbers), moved)], [surface], np.zeros(free), rounds)
    T = motion(numbers) @ start
    return _Fit(cost / _scale(T), T)


def _scale(T: Array) -> float:
    return float(np.cbrt(np.linalg.det(T[:3, :3])))


def _describe(obj_id: int, T: Array) -> str:
    scale = _scale(T)
    degrees = np.degrees(rotation_angle(T[:3, :3] / scale))
    steps = []
    if abs(scale - 1) > 1e-6:
        steps.append(f"scaled by {scale:.5g}")
    if degrees > 0.005:
        steps.append(f"turned by {degrees:.2f} degrees")
    if np.abs(T[:3, 3]).max() > 1e-6:
        steps.append("moved by ({:.2f}, {:.2f}, {:.2f}) mm".format(*T[:3, 3] / MM))
    return f"Object {obj_id} fits once it is {' and '.join(steps) or 'left as it is'}."
