"""Fits the shift, turn and stretch between a shipped mesh and the rendered one."""

import itertools
import operator
from collections.abc import Iterator

import numpy as np

from posegen.data.silhouette import Silhouette
from posegen.geometry import icp
from posegen.geometry.arrays import MM, Array
from posegen.geometry.camera import project
from posegen.geometry.masks import Mask
from posegen.geometry.surface import Surface
from posegen.geometry.transforms import pose, rotation_angle, transform
from posegen.validation.checking.comparison import shifted
from posegen.validation.diagnosing.cases import Case, CaseSet
from posegen.validation.diagnosing.faults import masks
from posegen.validation.diagnosing.faults.models import MODEL_FRAME_CLAIM, MODEL_FRAME_FIX, TURNS
from posegen.validation.diagnosing.hypothesis import Hypothesis
from posegen.validation.diagnosing.observations import sightings

_POINTS = 30_000  # in all: enough to average depth in steps of 1 mm down to a few micrometres
_VIEWS = 12  # of each object
_Fit = tuple[float, Array]  # the distance that remains, and the map from the scan to the mesh
_COST = operator.itemgetter(0)
_Label = tuple[Case, int]


def fitted(sample: CaseSet) -> Iterator[Hypothesis]:
    first = sample.failed[0]
    profile = first.standard.profile
    labels: dict[int, list[_Label]] = {
        obj_id: [] for obj_id in sorted(sample.objects if sample.widespread else sample.suspects)
    }
    for case in sample.failed:
        for index in case.drawable:
            labels.get(case.frame.obj_ids[index], []).append((case, index))
    labels = {obj_id: views[:_VIEWS] for obj_id, views in labels.items() if views}
    if not labels or np.median([len(views) for views in labels.values()]) < 2:
        return
    doubt = masks.TOO_COARSE if first.frame.stored_depth is None else ""
    if all(map(_is_one_placement, labels.values())):
        # One wrong pose in the world looks, from every side, like a moved mesh.
        if profile.noisy or set(sample.suspects) != sample.objects:
            return
        doubt = "each object is seen in one place only, where a wrong pose in the world would look the same"
    for offset in (0.0, 0.5) if profile.max_offset_px else (0.0,):
        fit = _to_masks if first.frame.stored_depth is None else _to_depth
        found = {
            obj_id: fit(views, offset, _POINTS // sum(map(len, labels.values()))) for obj_id, views in labels.items()
        }
        fits = {obj_id: result for obj_id, result in found.items() if result is not None}
        if not fits:
            continue
        maps = {obj_id: np.linalg.inv(T) for obj_id, (_, T) in fits.items()}
        moved = {obj_id: T for obj_id, T in maps.items() if not np.array_equal(T, np.eye(4))}
        if not moved:
            continue
        yield Hypothesis(
            "model-frame",
            MODEL_FRAME_CLAIM,
            MODEL_FRAME_FIX,
            model_maps=moved,
            detail=" ".join(_describe(obj_id, T) for obj_id, T in list(moved.items())[:4]),
            doubt=doubt,
            objects=frozenset(moved),
            fitted=True,
            cost=float(np.mean([cost for cost, _ in fits.values()])),
        )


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


def _to_depth(labels: list[_Label], offset: float, points: int) -> _Fit | None:
    """Seen from all its frames, an object's points form a scan in the frame of its labels. The mesh is laid on that."""
    case, index = labels[0]
    cases = list(dict.fromkeys(case for case, _ in labels))
    seen = sightings(cases, _VIEWS, max(points, 100), {case.frame.obj_ids[index]})
    if not seen:
        return None
    shift = np.array([[0, 0, offset], [0, 0, offset], [0, 0, 0]])
    scan = np.concatenate([sighting.in_model(sighting.points(sighting.K - shift)) for sighting in seen])
    limit = 0.004 * case.mesh(index).radius + (case.frame.depth_scale + case.standard.profile.depth_mm) * MM
    return _align(seen[0].surface, np.random.default_rng(0).permutation(scan), limit)


def _to_masks(labels: list[_Label], offset: float, points: int) -> _Fit | None:
    """The shift and stretch that give the drawings the centroids and areas of the masks."""
    mesh = labels[0][0].mesh(labels[0][1])

    def stretch_and_shift(numbers: Array) -> Array:
        return icp.motion(np.array([*numbers[:3], 0, 0, 0, numbers[3]]), mesh.centre, mesh.radius)

    numbers = np.zeros(4)
    for _ in range(6):
        T = stretch_and_shift(numbers)
        slopes, residuals = [], []
        for case, index in labels:
            frame = case.frame
            mask = (frame.amodal_masks or frame.visible_masks or [])[index]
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
            sizes = np.cbrt(np.linalg.det(steps)) / centres[:, 2]
            balls = np.column_stack([project(centres, camera.K), outline[2] * sizes / sizes[0]])
            slopes.append((balls[1:] - balls[0]).T * 1e6)
        if len(residuals) < 2:
            return None
        errors = np.linalg.norm(residuals, axis=1)
        weights = np.repeat(1 / np.hypot(1, errors / (2 * np.median(errors) + 1e-9)) ** 2, 3)
        numbers += np.linalg.lstsq(np.concatenate(slopes) * weights[:, None], np.ravel(residuals) * weights, 1e-3)[0]
    return float(np.median(errors)), np.linalg.inv(stretch_and_shift(numbers))


def _moments(mask: Mask) -> Array:
    """Its centroid, and the radius of a disc of its area."""
    y, x = np.argwhere(mask.crop).mean(axis=0)
    return np.array([x + mask.x0, y + mask.y0, np.sqrt(mask.count / np.pi)])


def _align(surface: Surface, scan: Array, limit: float) -> _Fit | None:
    """The simplest similarity that lays the scan on the mesh, if any leaves less than `limit`."""
    mesh, some = surface.mesh, scan[:600]
    low, high = np.quantile(scan, [0.003, 0.997], axis=0)
    sizes = float(np.linalg.norm(np.ptp(mesh.bounds, axis=0)) / (np.linalg.norm(high - low) + 1e-12))
    scale = 1.0 if 0.9 < sizes < 1.25 else sizes
    starts = [np.eye(4), *(pose(R.T * scale, mesh.centre - R.T @ (low + high) / 2 * scale) for R in TURNS)]
    rough = [_refine(surface, start, scan[:80], 6 + (scale != 1), 4) for start in starts]
    cost, T = min((_refine(surface, T, some, 7, 15) for _, T in sorted(rough, key=_COST)[:3]), key=_COST)
    if cost > limit:
        return None

    # Among equally good answers, as a symmetric object has many, prefer no turn, a quarter turn, no stretch, no shift.
    found, centre = _scale(T), transform(np.linalg.inv(T), mesh.centre)
    promising = [R for R, (left, _) in zip(TURNS, rough[1:], strict=True) if left < 3 * min(rough, key=_COST)[0]]
    turns = [np.eye(3), *promising[:3], min(TURNS, key=lambda R: rotation_angle(R @ T[:3, :3] / found))]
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
