"""Calibrates a camera from labelled frames: first by the objects' outlines, and then by their depth."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from posegen.geometry import icp
from posegen.geometry.arrays import Array, Pixels, Points
from posegen.geometry.camera import STEEP_RAY_Z, Camera
from posegen.geometry.lens import Lens, lens_of
from posegen.geometry.transforms import transform
from posegen.validation.checking.comparison import outline_masks
from posegen.validation.diagnosing.cases import Case
from posegen.validation.diagnosing.locate import locate_nearby
from posegen.validation.diagnosing.observations import Observation

_ANGLES = np.arange(12) * np.pi / 6
_SIDES = np.column_stack([np.cos(_ANGLES), np.sin(_ANGLES)])  # from which an outline is touched
_ROUNDS = 8
_NUDGE = 1e-7  # of a coefficient, in which both models that are fitted are linear
EQUIDISTANT = Lens("fisheye", (0.0,) * 4)
_Label = tuple[Case, int]


@dataclass(frozen=True)
class Unknowns:
    """Which numbers of a camera are fitted."""

    model: str | None  # "opencv" or "fisheye", or `None` to keep the camera's lens
    coefficients: int = 0  # the first so many
    focal: bool = True
    centre: bool = True

    def start(self, camera: Camera) -> Camera:
        """The camera without the distortion that is to be found."""
        if self.model is None:
            return camera
        return replace(camera, lens=lens_of(self.model, []))

    def slopes(self, camera: Camera, points: Points) -> Array:
        """(N, 2, unknowns): how the points' pixels move with each number."""
        columns = []
        if self.focal:
            plane = np.linalg.solve(camera.K[:2, :2], (camera.project(points) - camera.K[:2, 2]).T).T
            columns += [plane * axis for axis in np.eye(2)]
        if self.centre:
            columns += [np.broadcast_to(axis, (len(points), 2)) for axis in np.eye(2)]
        if self.model is not None:
            plain = Lens(self.model, ()).project(points, camera.K)
            for nudge in _NUDGE * np.eye(self.coefficients):
                columns.append((Lens(self.model, tuple(nudge)).project(points, camera.K) - plain) / _NUDGE)
        return np.stack(columns, axis=-1) if columns else np.zeros((len(points), 2, 0))

    def moved(self, camera: Camera, step: Array) -> Camera:
        """The camera after a step of the numbers, in the order of `slopes`."""
        K = camera.K.copy()
        step = np.nan_to_num(step).clip(-1e5, 1e5)
        if self.focal:
            K[[0, 1], [0, 1]] += step[:2]
            step = step[2:]
        if self.centre:
            K[:2, 2] += step[:2]
            step = step[2:]
        if self.model is None:
            return camera.with_K(K)
        coefficients = np.zeros(self.coefficients)
        if camera.lens is not None:
            coefficients += camera.lens.coefficients[: self.coefficients]
        return replace(camera, K=K, lens=lens_of(self.model, (coefficients + step).clip(-1e5, 1e5).tolist()))


@dataclass(frozen=True)
class Contacts:
    """Points in the camera's frame, each known to show on one line of the image."""

    points: Points
    normals: Array  # (N, 2)
    offsets: Array  # the line holds the pixels whose product with its normal is this

    @classmethod
    def at(cls, points: Points, pixels: Pixels) -> Self:
        """Points that show at these pixels."""
        return cls(np.repeat(points, 2, axis=0), np.tile(np.eye(2), (len(points), 1)), pixels.ravel())

    def misses(self, camera: Camera) -> Array:
        """By how many pixels each line lies beyond its point."""
        return np.asarray(self.offsets - (camera.project(self.points) * self.normals).sum(axis=1))

    def cost(self, camera: Camera) -> float:
        """The mean miss with outliers capped, apart from what all share, as where masks are a little too small."""
        misses = self.misses(camera)
        sizes = np.nan_to_num(np.abs(misses - np.median(misses)), nan=1e9)
        return float(np.minimum(sizes, 3 * np.quantile(sizes, 0.8)).mean())

    def fit(self, camera: Camera, unknowns: Unknowns, margin: bool = True) -> Camera:
        """Robust Gauss-Newton. With `margin`, all lines may lie one distance from their points."""
        camera = unknowns.start(camera)
        for _ in range(2):  # It is linear but for the product of a focal length and a coefficient.
            design = np.einsum("ni,nij->nj", self.normals, unknowns.slopes(camera, self.points))
            count = design.shape[1]
            if margin:
                design = np.column_stack([design, np.ones(len(design))])
            camera = unknowns.moved(camera, _robust_solution(design, self.misses(camera))[:count])
        return camera


def outline_contacts(labels: list[_Label], camera: Camera) -> Contacts:
    """From each side, the vertex that `camera` puts outermost shows on the line that touches the object's outline."""
    rows = [np.zeros((0, 6))]
    for case, index in labels:
        offsets = _outline_extent(case, index)
        points = transform(case.frame.poses[index], case.mesh(index).vertices)
        # A camera without a pixel for these points may be a fisheye whose lens was forgotten.
        viewer = camera if camera.in_field(points).all() else replace(camera, lens=EQUIDISTANT)
        outermost = points[(viewer.project(points) @ _SIDES.T).argmax(axis=0)]
        rows.append(np.column_stack([outermost, _SIDES, offsets]))
    table = np.concatenate(rows)
    table = table[np.isfinite(table).all(axis=1)]
    return Contacts(table[:, :3], table[:, 3:5], table[:, 5])


def _outline_extent(case: Case, index: int) -> Array:
    """How far an object reaches to each side, by its mask or else by the depth. NaN where the image cuts it off."""
    frame = case.frame
    unknown = np.full(len(_SIDES), np.nan)
    if masks := outline_masks(frame):
        mask = masks[index]
        if not mask.count:
            return unknown
        padded = np.pad(mask.crop, ((0, 0), (1, 1)))
        rim = mask.crop & ~(padded[:, 2:] & padded[:, :-2])
        pixels = np.argwhere(rim)[:, ::-1] + (mask.x0, mask.y0)
    elif frame.stored_depth is not None and (T_cam_obj := locate_nearby(case, index)) is not None:
        pixels = frame.camera.project(transform(T_cam_obj, case.mesh(index).vertices))
    else:
        return unknown
    reach = pixels @ _SIDES.T
    on_border = ((pixels <= 0) | (pixels >= np.subtract(frame.shape[::-1], 1))).any(axis=1)
    if not on_border.any():
        return np.asarray(reach.max(axis=0))
    # Beyond the border, the outline may reach farther to any side that the cut comes near.
    is_clear = reach[on_border].max(axis=0) < (reach.max(axis=0) + reach.mean(axis=0)) / 2
    return np.where(is_clear, reach.max(axis=0), np.nan)


def _robust_solution(design: Array, wanted: Array) -> Array:
    """Least squares, with little weight on the rows that it misses."""
    design = np.nan_to_num(design, posinf=0, neginf=0)
    wanted = np.nan_to_num(wanted, posinf=0, neginf=0)
    sizes = np.linalg.norm(design, axis=0) + 1e-12
    weights = np.ones(len(wanted))
    for _ in range(_ROUNDS):
        solution = np.linalg.lstsq(design / sizes * weights[:, None], wanted * weights, rcond=1e-7)[0] / sizes
        misses = np.abs(design @ solution - wanted)
        weights = 1 / np.hypot(1, misses / (3 * np.median(misses) + 1e-9)) ** 2
    return np.asarray(solution)


def depth_cost(observations: list[Observation], camera: Camera) -> float:
    """How far a camera puts the depth from the models, as `icp.fit` measures it."""
    points = [seen.in_model(seen.points(camera)) for seen in observations]
    return icp.fit(lambda _: points, [seen.surface for seen in observations], np.zeros(0), rounds=0)[1]


def fit_to_depth(observations: list[Observation], camera: Camera, unknowns: Unknowns) -> Camera:
    """Refine a camera by ICP."""
    for _ in range(2):
        camera = _depth_step(observations, camera, unknowns)
    return camera


def _depth_step(observations: list[Observation], camera: Camera, unknowns: Unknowns) -> Camera:
    """ICP in which the points move linearly with the camera's numbers."""
    points = []
    slopes = []
    for seen in observations:
        usable = camera.directions(seen.u, seen.v)[:, 2] > STEEP_RAY_Z
        u, v, depth = seen.u[usable], seen.v[usable], seen.depth[usable]
        here, right, below = (camera.back_project(u + x, v + y, depth) for x, y in ((0, 0), (0.01, 0), (0, 0.01)))
        per_pixel = np.stack([right - here, below - here], axis=-1) / 0.01
        points.append(seen.in_model(here))
        slopes.append(-seen.T_cam_obj[:3, :3].T @ per_pixel @ unknowns.slopes(camera, here))
    design = np.concatenate(slopes)
    if len(design) < design.shape[2] or not design.size or not np.isfinite(design).all():
        return camera

    # The coefficients have nearly the same effects, so ICP gets combinations that move the points independently.
    design = design.reshape(-1, design.shape[2])
    sizes = np.linalg.norm(design, axis=0) + 1e-12
    _, strengths, axes = np.linalg.svd(design / sizes, full_matrices=False)
    basis = (axes / sizes).T / np.maximum(strengths, 1e-6) * np.sqrt(len(design))

    def place(numbers: Array) -> list[Points]:
        return [start + slope @ (basis @ numbers) for start, slope in zip(points, slopes, strict=True)]

    numbers, _ = icp.fit(place, [seen.surface for seen in observations], np.zeros(len(basis)), _ROUNDS)
    return unknowns.moved(camera, basis @ numbers)
