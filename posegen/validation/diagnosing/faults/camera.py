"""Faults of the camera matrix, and of where in a pixel the images were sampled."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from posegen.data.stored import StoredFrame
from posegen.geometry import icp
from posegen.geometry.arrays import Array
from posegen.geometry.camera import intrinsics, project, scale_intrinsics
from posegen.geometry.transforms import transform
from posegen.validation.checking.comparison import shifted
from posegen.validation.checking.offsets import calibrate
from posegen.validation.checking.profiles import load_profile
from posegen.validation.diagnosing.cases import Case, CaseSet
from posegen.validation.diagnosing.faults import masks
from posegen.validation.diagnosing.hypothesis import Hypothesis
from posegen.validation.diagnosing.locate import locate_nearby
from posegen.validation.diagnosing.observations import sightings

_RESIZES = (2, 1 / 2, 4, 1 / 4, 3, 1 / 3, 1.5, 1 / 1.5)
_WRONG_K = "K is not the camera that made the images"


def conventions(sample: CaseSet) -> Iterator[Hypothesis]:
    if (nominal := _with_nominal_camera(sample.failed[0])) is not None:
        fix = "Store the K of camera.json, which does fit."
        detail = _comparison(nominal.K, sample.failed[0].frame.K)
        yield Hypothesis("intrinsics", _WRONG_K, fix, _with_nominal_camera, detail=detail, kinds_changed=0)
    for axes, name in (((1,), "vertically"), ((0,), "horizontally"), ((0, 1), "on both axes")):
        for edge in (1, 0):
            claim = f"The principal point is mirrored {name}"
            fix = f"Replace c by {'size - 1 - c' if edge else 'size - c'}: OpenCV counts from the top left."
            yield Hypothesis("intrinsics", claim, fix, partial(_mirrored, axes, edge))
    for factor in _RESIZES:
        claim = f"K was not rescaled after the images were resized by {factor:.4g}"
        fix = f"With s = {factor:.4g}, use f' = s f and c' = s (c + 0.5) - 0.5."
        for resize in (scale_intrinsics(np.eye(3), factor, factor), np.diag([factor, factor, 1])):
            yield Hypothesis("intrinsics", claim, fix, partial(_mapped, resize))
    claim, fix = "K is stored transposed", "Write K row by row."
    yield Hypothesis("intrinsics", claim, fix, lambda case: case.frame.replace(K=case.frame.K.T))


def pixel_centre(sample: CaseSet) -> Iterator[Hypothesis]:
    cases = sample.failed
    if cases[0].standard.profile.max_offset_px:
        # Such a profile allows for half a pixel. It fails for one only where that was applied twice.
        for half in (-0.5, 0.5):
            claim, fix = "K is half a pixel off, beyond the renderer's own half pixel,", f"Add {half:g} to cx and cy."
            yield Hypothesis("pixel-centre", claim, fix, partial(_mapped, intrinsics(1, 1, half, half)))
        return
    tolerant = load_profile("synthetic")
    found = calibrate(((case.frame, case.models) for case in cases), tolerant)
    offsets = {"masks": found.mask_offset, "depth": found.depth_offset}
    if not any(abs(x) == abs(y) == 0.5 for x, y in offsets.values()):
        return
    claim = "The " + " and the ".join(f"{name} at ({x:+g}, {y:+g})" for name, (x, y) in offsets.items())
    claim += " pixels from OpenCV's pixel centres: half a pixel is off"
    fix = "Pixel centres are integers, so the middle is (W - 1) / 2. Give an OpenGL renderer cx + 0.5 and cy + 0.5."
    if found.mask_offset == found.depth_offset:
        yield Hypothesis(
            "pixel-centre", claim, fix, lambda c: c.frame.replace(K=shifted(c.frame.camera, found.mask_offset).K)
        )
    if found.depth_offset == (0, 0):
        yield Hypothesis("pixel-centre", claim, fix, masks.redraw)
    yield Hypothesis("pixel-centre", claim, fix, repairable=False, profile=tolerant, kinds_changed=2)


def fitted(sample: CaseSet) -> Iterator[Hypothesis]:
    """One map of the image plane for all frames: first from the masks' boxes, then from the depth."""
    cases = sample.failed
    K = cases[0].frame.K
    focal, middle = K.diagonal()[:2], K[:2, 2]

    def correction(numbers: Array) -> Array:
        """Stretches and shifts about the principal point, both in focal lengths."""
        stretch = np.exp(np.clip(numbers[:2], -5, 5))
        return intrinsics(*stretch, *(middle * (1 - stretch) + numbers[2:] * focal))

    numbers, cost = _from_boxes(cases, focal, middle), 1.0
    if seen := sightings(cases, 30):
        numbers, cost = icp.fit(
            lambda numbers: [sighting.in_model(sighting.points(correction(numbers) @ sighting.K)) for sighting in seen],
            [sighting.surface for sighting in seen],
            numbers,
        )
    if not np.isfinite(numbers).all():
        return
    # What is within noise of no change, or within a convention for pixel centres, is left as it is.
    kept = np.abs(numbers) * np.append([2000, 2000], focal) > [
        1,
        1,
        *[max(cases[0].standard.profile.max_offset_px, 0.01)] * 2,
    ]
    for chosen in ([numbers * kept] if kept.any() else []) + [numbers]:
        yield Hypothesis(
            "intrinsics",
            _WRONG_K,
            "Store the K that was rendered with. After a resize by s, f' = s f and c' = s (c + 0.5) - 0.5.",
            partial(_mapped, correction(chosen)),
            detail=_comparison(correction(chosen) @ K, K),
            doubt="" if seen else masks.TOO_COARSE,
            fitted=True,
            cost=cost,
        )


def _from_boxes(cases: list[Case], focal: Array, middle: Array) -> Array:
    """On each axis, the line from where the labels put the objects' ends to where the data has them."""
    pairs: list[list[tuple[float, float]]] = [[], []]
    labels = [(case, index) for case in cases for index in case.drawable]
    for case, index in labels[:30]:
        drawn, seen = _drawn_box(case, index, case.frame.poses[index]), _seen_box(case, index)
        for end in range(4):
            if drawn and seen and np.isfinite(seen[end]):
                pairs[end % 2].append((drawn[end], seen[end]))
    numbers = np.zeros(4)
    for axis, rows in enumerate(np.array(found) - middle[axis] for axis, found in enumerate(pairs)):
        for _ in range(4 if len(rows) > 3 else 0):
            slope, shift = np.linalg.lstsq(np.column_stack([rows[:, 0], np.ones(len(rows))]), rows[:, 1])[0]
            error = np.abs(slope * rows[:, 0] + shift - rows[:, 1])
            rows = rows[error <= 3 * np.median(error) + 0.5]
            numbers[[axis, axis + 2]] = np.log(max(slope, 1e-3)), shift / focal[axis]
    return numbers


def _seen_box(case: Case, index: int) -> list[float] | None:
    """The ends of an object in the image, by its mask or else by the depth. Those at the image's border are NaN."""
    frame = case.frame
    if found := frame.amodal_masks or frame.visible_masks:
        ends = np.array(found[index].box, float) if found[index].count else np.full(4, np.nan)
        return list(np.where((ends > 0) & (ends < frame.shape[::-1] * 2), ends - 0.5, np.nan))
    T = locate_nearby(case, index) if frame.stored_depth is not None else None
    return None if T is None else _drawn_box(case, index, T)


def _drawn_box(case: Case, index: int, T_cam_obj: Array) -> list[float] | None:
    points = transform(T_cam_obj, case.mesh(index).vertices)
    if points[:, 2].min() <= 0:
        return None
    pixels = project(points, case.frame.K)
    return [*pixels.min(axis=0), *pixels.max(axis=0)]


def _comparison(fitting: Array, stored: Array) -> str:
    (fx, _, cx), (_, fy, cy), _ = fitting.tolist()
    was = ", ".join(f"{value:.2f}" for value in stored[[0, 1, 0, 1], [0, 1, 2, 2]])
    return f"The images fit fx {fx:.2f}, fy {fy:.2f}, cx {cx:.2f}, cy {cy:.2f}; stored are {was}."


def _with_nominal_camera(case: Case) -> StoredFrame | None:
    """With the K of the dataset's camera.json, if that is another."""
    K = case.dataset.reader(case.place[0]).nominal_K
    if K is None or np.allclose(K, case.frame.K):
        return None
    return case.frame.replace(K=K)


def _mapped(image_map: Array, case: Case) -> StoredFrame:
    return case.frame.replace(K=image_map @ case.frame.K)


def _mirrored(axes: tuple[int, ...], edge: int, case: Case) -> StoredFrame:
    K = case.frame.K.copy()
    for axis in axes:
        K[axis, 2] = case.frame.shape[1 - axis] - edge - K[axis, 2]
    return case.frame.replace(K=K)
