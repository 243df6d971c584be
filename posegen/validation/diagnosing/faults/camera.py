"""Faults of the camera matrix, and of where in a pixel the images were sampled."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from posegen.data.stored import StoredFrame
from posegen.geometry import icp
from posegen.geometry.arrays import Array, Points, Pose
from posegen.geometry.camera import intrinsics, scale_intrinsics
from posegen.geometry.transforms import transform
from posegen.validation.checking.comparison import Offset, outline_masks, shifted
from posegen.validation.checking.offsets import calibrate
from posegen.validation.checking.profiles import load_profile
from posegen.validation.diagnosing.cases import Case, CaseSet
from posegen.validation.diagnosing.faults import masks
from posegen.validation.diagnosing.hypothesis import Hypothesis
from posegen.validation.diagnosing.locate import locate_nearby
from posegen.validation.diagnosing.observations import observe

_RESIZES = (2, 1 / 2, 4, 1 / 4, 3, 1 / 3, 1.5, 1 / 1.5)
_MIRRORS = {"vertically": (1,), "horizontally": (0,), "on both axes": (0, 1)}  # the rows of K that change
_FITTED_LABELS = 30
_WRONG_K = "K is not the camera that made the images"


def conventions(case_set: CaseSet) -> Iterator[Hypothesis]:
    """K is another camera's, is mirrored, was not resized with the images, or is transposed."""
    first = case_set.failed[0]
    nominal = _with_nominal_camera(first)
    if nominal is not None:
        fix = "Store the K of camera.json, which does fit."
        detail = _describe_fit(nominal.K, first.frame.K)
        yield Hypothesis("intrinsics", _WRONG_K, fix, _with_nominal_camera, detail=detail, kinds_changed=0)
    for how, axes in _MIRRORS.items():
        for edge, formula in ((1, "size - 1 - c"), (0, "size - c")):
            claim = f"The principal point is mirrored {how}"
            fix = f"Replace c by {formula}: OpenCV counts from the top left."
            yield Hypothesis("intrinsics", claim, fix, partial(_mirrored, axes, edge))
    for factor in _RESIZES:
        claim = f"K was not rescaled after the images were resized by {factor:.4g}"
        fix = f"With s = {factor:.4g}, use f' = s f and c' = s (c + 0.5) - 0.5."
        for resize in (scale_intrinsics(np.eye(3), factor, factor), np.diag([factor, factor, 1])):
            yield Hypothesis("intrinsics", claim, fix, partial(_mapped, resize))
    yield Hypothesis("intrinsics", "K is stored transposed", "Write K row by row.", _transposed)


def pixel_centre(case_set: CaseSet) -> Iterator[Hypothesis]:
    """The masks, the depth or both were sampled half a pixel from where K says."""
    cases = case_set.failed
    if cases[0].calibrated.profile.max_offset_px:
        # Such a profile allows for half a pixel. It fails for one only where that was applied twice.
        for half in (-0.5, 0.5):
            claim = "K is half a pixel off, beyond the renderer's own half pixel,"
            fix = f"Add {half:g} to cx and cy."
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
        yield Hypothesis("pixel-centre", claim, fix, partial(_shifted_by, found.mask_offset))
    if found.depth_offset == (0, 0):
        yield Hypothesis("pixel-centre", claim, fix, masks.redraw)
    yield Hypothesis("pixel-centre", claim, fix, repairable=False, profile=tolerant, kinds_changed=2)


def fitted(case_set: CaseSet) -> Iterator[Hypothesis]:
    """Fit one map of the image plane for all frames of a camera: first to the masks' boxes, then to the depth."""
    sensor = case_set.failed[0].sensor
    cases = [case for case in case_set.failed if case.sensor == sensor]
    K = cases[0].frame.K
    focal = K.diagonal()[:2]
    principal_point = K[:2, 2]

    def image_map(numbers: Array) -> Array:
        """The numbers are the logarithms of two stretches about the principal point, and a shift in focal lengths."""
        stretch = np.exp(np.clip(numbers[:2], -5, 5))
        return intrinsics(*stretch, *(principal_point * (1 - stretch) + numbers[2:] * focal))

    numbers = _fit_to_boxes(cases, focal, principal_point)
    observations = observe(cases, _FITTED_LABELS)

    def model_points(numbers: Array) -> list[Points]:
        A = image_map(numbers)
        return [seen.in_model(seen.points(seen.camera.with_K(A @ seen.camera.K))) for seen in observations]

    cost = 1.0
    if observations:
        numbers, cost = icp.fit(model_points, [seen.surface for seen in observations], numbers)
    if not np.isfinite(numbers).all():
        return
    # What is within noise of no change, or within a convention for pixel centres, is left as it is.
    if abs(numbers[0] - numbers[1]) * 2000 < 1 and observations and not cases[0].calibrated.profile.exact:
        numbers[:2] = numbers[:2].mean()
    stretched = np.abs(numbers[:2]) * 2000 > 1
    moved = np.abs(numbers[2:]) * focal > max(cases[0].calibrated.profile.max_offset_px, 0.01)
    significant = np.concatenate([stretched, moved])
    candidates = [numbers * significant, numbers] if significant.any() else [numbers]
    for A in map(image_map, candidates):
        hypothesis = Hypothesis(
            "intrinsics",
            _WRONG_K,
            "Store the K that was rendered with. After a resize by s, f' = s f and c' = s (c + 0.5) - 0.5.",
            partial(_mapped, A),
            detail=_describe_fit(A @ K, K),
            doubt="" if observations else masks.TOO_COARSE,
            fitted=True,
            cost=cost,
        )
        yield hypothesis.limited_to([sensor]) if sensor else hypothesis


def _fit_to_boxes(cases: list[Case], focal: Array, principal_point: Array) -> Array:
    """On each axis, fit a line from where the labels put the objects' ends to where the data has them."""
    pairs: list[list[tuple[float, float]]] = [[], []]
    labels = [(case, index) for case in cases for index in case.drawable]
    for case, index in labels[:_FITTED_LABELS]:
        drawn = _drawn_box(case, index, case.frame.poses[index])
        seen = _seen_box(case, index)
        if not (drawn and seen):
            continue
        for end in range(4):
            if np.isfinite(seen[end]):
                pairs[end % 2].append((drawn[end], seen[end]))
    numbers = np.zeros(4)
    for axis in range(2):
        if len(pairs[axis]) > 3:
            slope, shift = _robust_line(np.array(pairs[axis]) - principal_point[axis])
            numbers[axis] = np.log(max(slope, 1e-3))
            numbers[axis + 2] = shift / focal[axis]
    return numbers


def _robust_line(points: Array) -> tuple[float, float]:
    """The slope and intercept of a line by least squares, dropping outliers between rounds."""
    for _ in range(4):
        x, y = points.T
        slope, intercept = np.linalg.lstsq(np.column_stack([x, np.ones(len(x))]), y)[0]
        error = np.abs(slope * x + intercept - y)
        points = points[error <= 3 * np.median(error) + 0.5]
    return slope, intercept


def _seen_box(case: Case, index: int) -> list[float] | None:
    """The ends of an object in the image, by its mask or else by the depth. Those at the image's border are NaN."""
    frame = case.frame
    if stored := outline_masks(frame):
        if not stored[index].count:
            return None
        height, width = frame.shape
        ends = np.array(stored[index].box, float)
        inside = (ends > 0) & (ends < (width, height, width, height))
        return list(np.where(inside, ends - 0.5, np.nan))
    if frame.stored_depth is None:
        return None
    T_cam_obj = locate_nearby(case, index)
    if T_cam_obj is None:
        return None
    return _drawn_box(case, index, T_cam_obj)


def _drawn_box(case: Case, index: int, T_cam_obj: Pose) -> list[float] | None:
    points = transform(T_cam_obj, case.mesh(index).vertices)
    if not case.frame.camera.in_field(points).all():
        return None
    pixels = case.frame.camera.project(points)
    return [*pixels.min(axis=0), *pixels.max(axis=0)]


def _describe_fit(fitting: Array, stored: Array) -> str:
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


def _shifted_by(offset: Offset, case: Case) -> StoredFrame:
    return case.frame.replace(K=shifted(case.frame.camera, offset).K)


def _transposed(case: Case) -> StoredFrame:
    return case.frame.replace(K=case.frame.K.T)
