"""Gauss-Newton on all six degrees of freedom, over edge points and depth together.

Each edge point looks along a fixed line across its edge, and each surface point at the depth of its pixel. A motion is
that of `icp.motion`: a shift and a turn about the model's centre, in the camera's axes.
"""

from dataclasses import dataclass, field

import numpy as np

from posegen.geometry.arrays import Array, Pose
from posegen.geometry.icp import motion
from posegen.geometry.mesh import Mesh
from posegen.geometry.transforms import invert, transform
from posegen.runtime.jit import kernel
from posegen.validation.fitting.template import CREASE, OUTLINE, OVERLAP, Template
from posegen.validation.fitting.window import COLOUR, DEPTH_STEP, EDGE, FIELDS, MASK_EDGE, PALETTE, Window

_LINE_REACH = 7  # pixels either way
_STEP = 0.5  # pixels between the samples of a line
_SAMPLES = int(2 * _LINE_REACH / _STEP) + 1
_FAINT = 0.25  # A lower score is no edge.
_INDEPENDENT_POINTS = 40.0  # Neighbours err together, so more points than these add no certainty.
_LEAST_NOISE = 0.0005  # of the distance
_FIELD_WEIGHTS = np.zeros(FIELDS, np.float32)
for _first, _weight in {EDGE: 1, PALETTE: 0.9, DEPTH_STEP: 0.3, MASK_EDGE: 2, COLOUR: 0.7}.items():
    _FIELD_WEIGHTS[_first:] = _weight
_INNER_WEIGHT = 0.6
# How far a pose is expected to move, in radii. What the evidence cannot tell, such as a can's spin, then stays.
_EXPECTED_WITH_DEPTH = np.array([0.5, 0.5, 0.5, 0.12, 0.12, 0.12])
_EXPECTED_FROM_COLOUR = np.array([0.5, 0.5, 0.09, 0.09, 0.09, 0.09])


@dataclass
class Refinement:
    """A pose as it is being refined."""

    mesh: Mesh
    T_cam_obj: Pose
    prior: Array | None = None  # the inverse covariance of its whole motion. By default, that of a label.
    depth_noise: float = np.inf  # of the residuals, in metres
    depth_share: float = 0.0  # of the model's points that the depth meets, among those that it does not hide
    information: Array = field(default_factory=lambda: np.zeros((6, 6)))  # the inverse covariance of a motion
    _moved: Array = field(default_factory=lambda: np.zeros(6))

    def run(self, template: Template, crop: Window, widths: tuple[float, ...]) -> None:
        """Take one step for each width, in pixels, within which an edge draws a point to it."""
        edges = template.edges
        radius = self.mesh.radius
        to_template = invert(template.T_cam_obj)
        starts = crop.camera.project(transform(self.T_cam_obj @ to_template, edges.points))
        weights = edges.weights * _FIELD_WEIGHTS
        weights[(edges.kinds == CREASE) | (edges.kinds == OVERLAP), EDGE : EDGE + 2] *= _INNER_WEIGHT
        odds = _line_odds(crop.fields, starts, edges.directions, weights)
        expected = _EXPECTED_WITH_DEPTH if template.has_surface else _EXPECTED_FROM_COLOUR
        prior = np.diag((expected * radius) ** -2) if self.prior is None else self.prior
        for width in widths:
            change = self.T_cam_obj @ to_template
            centre = transform(self.T_cam_obj, self.mesh.centre)
            points = transform(change, edges.points)
            equations = _edge_equations(points, crop.camera.K, centre, radius, starts, edges.directions, odds, width)
            if template.has_surface:
                equations += self._depth_equations(template, crop, change, centre)
            self.information = equations[:, :6]
            step = np.linalg.solve(self.information + prior, equations[:, 6] - prior @ self._moved)
            self._moved += step
            self.T_cam_obj = motion(step, centre, radius) @ self.T_cam_obj

    def outline_contrast(self, template: Template, crop: Window) -> float:
        """How clearly the colour image shows the outline at this pose: about 0.2 in clutter, and 1 or more if well."""
        edges = template.edges
        outline = edges.kinds == OUTLINE
        if crop.rgb is None or not outline.any():
            return 0.0
        points = transform(self.T_cam_obj @ invert(template.T_cam_obj), edges.points[outline])
        u, v = np.round(np.nan_to_num(crop.camera.project(points)).clip(0, 1e6)).astype(int).T
        values = crop.fields[
            EDGE:DEPTH_STEP, np.minimum(v, crop.camera.height - 1), np.minimum(u, crop.camera.width - 1)
        ]
        return float((values.T * edges.weights[outline, EDGE:DEPTH_STEP]).sum(axis=1).mean())

    def _depth_equations(self, template: Template, crop: Window, change: Pose, centre: Array) -> Array:
        assert crop.depth is not None
        tolerance = template.depth_tolerance
        points = transform(change, template.surface_points)
        normals = template.surface_normals @ change[:3, :3].T
        residuals = _depth_residuals(points, normals, crop.camera.K, crop.depth)
        sizes = np.abs(residuals)
        unhidden = int(np.count_nonzero(residuals < 3 * tolerance))
        self.depth_share = int(np.count_nonzero(sizes < 1.5 * tolerance)) / max(unhidden, len(points) / 8)
        noise = min(self.depth_noise, 2 * tolerance)
        near = np.sort(sizes[sizes < max(4 * noise, 2 * tolerance)])
        if len(near) < 10:
            return np.zeros((6, 7))
        self.depth_noise = max(1.5 * float(near[len(near) // 2]), _LEAST_NOISE * centre[2], noise / 2)
        return _plane_equations(points, normals, residuals, centre, self.mesh.radius, self.depth_noise)


@kernel
def _line_odds(fields: Array, pixels: Array, directions: Array, weights: Array) -> Array:
    """The odds that each edge point lies at each sample of its line."""
    count, height, width = fields.shape
    odds = np.zeros((len(pixels), _SAMPLES), np.float32)
    used = np.empty(count, np.uint32)
    for i in range(len(pixels)):
        in_use = 0
        for number in range(count):
            used[in_use] = number
            in_use += weights[i, number] != 0
        for sample in range(_SAMPLES):
            along = sample * _STEP - _LINE_REACH
            u, v = pixels[i, 0] + along * directions[i, 0], pixels[i, 1] + along * directions[i, 1]
            if not (0 <= u < width - 1 and 0 <= v < height - 1):
                continue
            x, y = np.uint32(u), np.uint32(v)
            next_x, next_y = np.uint32(x + 1), np.uint32(y + 1)
            right, down = np.float32(u - x), np.float32(v - y)
            score = np.float32(0)
            for place in range(in_use):
                number = used[place]
                upper = fields[number, y, x] + right * (fields[number, y, next_x] - fields[number, y, x])
                lower = fields[number, next_y, x] + right * (fields[number, next_y, next_x] - fields[number, next_y, x])
                score += weights[i, number] * (upper + down * (lower - upper))
            odds[i, sample] = 2 * max(float(score) - _FAINT, 0.0) ** 2
    return odds


@kernel
def _edge_equations(
    points: Array, K: Array, centre: Array, radius: float, starts: Array, directions: Array, odds: Array, width: float
) -> Array:
    """The normal equations of the edge points, with their right-hand side as a seventh column."""
    equations, row = np.zeros((6, 7)), np.zeros(7)
    bell = np.exp(-0.5 * (np.arange(64) * _STEP / 4 / width) ** 2)  # at quarters of a sample
    span = min(3 * width / _STEP, 14)
    for i in range(len(points)):
        x, y, z = points[i, 0], points[i, 1], points[i, 2]
        u, v = (K[0, 0] * x + K[0, 1] * y) / z, K[1, 1] * y / z
        nx, ny = directions[i, 0], directions[i, 1]
        place = ((u + K[0, 2] - starts[i, 0]) * nx + (v + K[1, 2] - starts[i, 1]) * ny + _LINE_REACH) / _STEP
        if not 0 < place < _SAMPLES:
            continue
        total = moment = 0.0
        for sample in range(max(int(place - span), 0), min(int(place + span) + 1, _SAMPLES)):
            weight = odds[i, sample] * bell[int(abs(sample - place) * 4 + 0.5)]
            total += weight
            moment += weight * (sample - place)
        if total <= 0:
            continue
        row[0] = nx * K[0, 0] / z
        row[1] = (nx * K[0, 1] + ny * K[1, 1]) / z
        row[2] = -(nx * u + ny * v) / z
        row[6] = moment / total * _STEP * (1 + 0.5 / (width * width))  # The mean under a bell falls short of the peak.
        _add(equations, row, x - centre[0], y - centre[1], z - centre[2], radius, total / (total + 1))
    return equations * (_INDEPENDENT_POINTS / max(len(points), _INDEPENDENT_POINTS))


@kernel
def _depth_residuals(points: Array, normals: Array, K: Array, depth: Array) -> Array:
    """How far the measured surface lies in front of each point, along its normal. NaN where there is no depth."""
    height, width = depth.shape
    residuals = np.full(len(points), np.nan)
    for i in range(len(points)):
        x, y, z = points[i, 0], points[i, 1], points[i, 2]
        u, v = (K[0, 0] * x + K[0, 1] * y) / z + K[0, 2] + 0.5, K[1, 1] * y / z + K[1, 2] + 0.5
        if z > 0 and 0 <= u < width and 0 <= v < height and depth[int(v), int(u)] > 0:
            measured = depth[int(v), int(u)]
            ray_y = (int(v) - K[1, 2]) / K[1, 1]
            ray_x = (int(u) - K[0, 2] - K[0, 1] * ray_y) / K[0, 0]
            gap = ray_x * measured - x, ray_y * measured - y, measured - z
            residuals[i] = normals[i, 0] * gap[0] + normals[i, 1] * gap[1] + normals[i, 2] * gap[2]
    return residuals


@kernel
def _plane_equations(
    points: Array, normals: Array, residuals: Array, centre: Array, radius: float, noise: float
) -> Array:
    """Those of the distances to the measured surface, with Tukey's weights."""
    equations, row = np.zeros((6, 7)), np.zeros(7)
    for i in range(len(points)):
        share = residuals[i] / (4.5 * noise)
        if abs(share) < 1:
            row[0], row[1], row[2], row[6] = normals[i, 0], normals[i, 1], normals[i, 2], residuals[i]
            x, y, z = points[i, 0] - centre[0], points[i, 1] - centre[1], points[i, 2] - centre[2]
            _add(equations, row, x, y, z, radius, (1 - share * share) ** 2)
    return equations * (_INDEPENDENT_POINTS / max(len(points), 4 * _INDEPENDENT_POINTS) / (noise * noise))


@kernel
def _add(equations: Array, row: Array, x: float, y: float, z: float, radius: float, weight: float) -> None:
    """Add the residual `row[6]` of a point at x, y and z from the centre. `row` starts with its gradient there."""
    row[3] = (y * row[2] - z * row[1]) / radius
    row[4] = (z * row[0] - x * row[2]) / radius
    row[5] = (x * row[1] - y * row[0]) / radius
    for a in range(6):
        for b in range(7):
            equations[a, b] += weight * row[a] * row[b]
