"""What a model shows at one pose: points on its edges and its surface, and what the fields should hold there."""

import math
from dataclasses import dataclass

import cv2
import numpy as np

from posegen.geometry import raster
from posegen.geometry.arrays import Array, Pixels, Points, Pose
from posegen.geometry.camera import intrinsics
from posegen.geometry.masks import window
from posegen.geometry.raster import Drawing
from posegen.geometry.transforms import invert, transform
from posegen.runtime.jit import kernel
from posegen.validation.fitting.model import FitModel
from posegen.validation.fitting.window import (
    COLOUR,
    DEPTH_STEP,
    EDGE,
    FIELDS,
    MASK_EDGE,
    PALETTE,
    Window,
    colour_fields,
)

OUTLINE, OVERLAP, CREASE, TEXTURE = range(4)  # the kinds of edge; an overlap is one part of the model before another
_MOST = {OUTLINE: 200, OVERLAP: 50, CREASE: 70, TEXTURE: 120}
_SURFACE_POINTS = 400
_FAINT_TEXTURE = 0.3


@dataclass(frozen=True)
class Edges:
    """Points on the edges of a drawing."""

    kinds: Array
    pixels: Pixels
    points: Points
    directions: Array  # (N, 2) unit vectors across each edge, away from the nearer side
    weights: Array  # (N, FIELDS): a point scores the sum of the fields under it, times these


@dataclass(frozen=True)
class Template:
    """All of it is in the frame and pixels of the window's camera, and only what is not known to be hidden."""

    T_cam_obj: Pose
    visible: Array  # (H, W) bool
    edges: Edges
    surface_points: Points  # where the window has depth
    surface_normals: Points
    depth_tolerance: float  # within which a sensor's depth meets a point
    colours: Array | None  # (M, 3): those of the model's visible side

    @property
    def has_surface(self) -> bool:
        return len(self.surface_points) > 10


def make_template(
    model: FitModel, T_cam_obj: Pose, crop: Window, drawing: Drawing | None = None, earlier: Template | None = None
) -> Template:
    """Draw the model in the window.

    Args:
        drawing: The model at this pose in the whole image, if it is at hand.
        earlier: A template at a pose nearby, whose colours and their edges are taken over.
    """
    camera = crop.camera
    if drawing is not None and crop.step == 1:
        inverse_depth = window(drawing.inverse_depth, drawing.x0, drawing.y0, crop.box)
    else:
        drawing = raster.draw(model.mesh, T_cam_obj, camera)
        inverse_depth = window(drawing.inverse_depth, drawing.x0, drawing.y0, (0, 0, camera.width, camera.height))
    distance = max(float(transform(T_cam_obj, model.mesh.centre)[2]), raster.NEAR)
    shown = crop.inside
    if crop.others is not None:
        shown = shown & _unhidden(inverse_depth, crop.others, distance, 0.1 * model.mesh.radius)
    visible = (inverse_depth > 0) & shown

    rows = _geometric_edges(inverse_depth, shown, float(camera.K[0, 0]))
    parts = [_with_weights(_spread(rows[rows[:, 5] == kind], _MOST[kind])) for kind in (OUTLINE, OVERLAP, CREASE)]
    colours = None
    if earlier is not None:
        colours = earlier.colours
        parts.append(_moved_texture(earlier, T_cam_obj, crop))
    elif crop.rgb is not None and model.coloured_points is not None and visible.any():
        texture, colours = _texture_edges(model, T_cam_obj, crop, inverse_depth, visible)
        parts.append(texture)
    rows = np.concatenate(parts)
    edges = Edges(
        rows[:, 5].astype(np.int64),
        rows[:, :2].copy(),
        camera.back_project(*rows[:, :3].T),
        rows[:, 3:5].copy(),
        rows[:, 6:].astype(np.float32),
    )
    points = normals = np.zeros((0, 3))
    if crop.depth is not None:
        points, normals = _surface(inverse_depth, visible, crop)
    tolerance = max(0.006 * distance, 0.04 * model.mesh.radius)
    return Template(T_cam_obj, visible, edges, points, normals, tolerance, colours)


def _with_weights(rows: Array) -> Array:
    """Rows of `_geometric_edges`, each followed by its weight for every field."""
    directions = rows[:, 3:5]
    nx, ny = directions.T
    weights = np.zeros((len(rows), FIELDS))
    weights[:, EDGE] = nx * nx - ny * ny
    weights[:, EDGE + 1] = 2 * nx * ny
    weights[:, PALETTE : PALETTE + 2] = weights[:, MASK_EDGE : MASK_EDGE + 2] = directions * (rows[:, 5:] == OUTLINE)
    weights[:, DEPTH_STEP : DEPTH_STEP + 2] = directions * (rows[:, 5:] <= OVERLAP)
    return np.hstack([rows, weights])


def _spread(rows: Array, most: int) -> Array:
    """At most so many, evenly spaced."""
    if len(rows) <= most:
        return rows
    return np.asarray(rows[(np.arange(most) * len(rows)) // most])


def _surface(inverse_depth: Array, visible: Array, crop: Window) -> tuple[Points, Points]:
    """Points and their normals, away from the outline, where a sensor's depth is at its worst."""
    interior = cv2.erode(visible.view(np.uint8), np.ones((3, 3), np.uint8))
    interior[[0, -1]] = 0
    interior[:, [0, -1]] = 0
    v, u = np.divmod(_spread(np.flatnonzero(interior), _SURFACE_POINTS), crop.camera.width)
    w = inverse_depth[v, u].astype(float)
    du = (inverse_depth[v, u + 1] - inverse_depth[v, u - 1]) / 2
    dv = (inverse_depth[v + 1, u] - inverse_depth[v - 1, u]) / 2
    # On a plane, 1 / z is linear in the pixel.
    normals = -np.column_stack([du, dv, w - du * u - dv * v]) @ crop.camera.K
    normals /= np.linalg.norm(normals, axis=1, keepdims=True)
    points = crop.camera.back_project(u, v, 1 / w)
    facing = -(normals * points).sum(axis=1) > 0.2 * np.linalg.norm(points, axis=1)
    return points[facing], normals[facing]


def _texture_edges(
    model: FitModel, T_cam_obj: Pose, crop: Window, inverse_depth: Array, visible: Array
) -> tuple[Array, Array]:
    """The sharpest changes of the model's colour, as rows like those of `_with_weights`, and some of its colours."""
    assert model.coloured_points is not None
    x, y, width, height = cv2.boundingRect(visible.view(np.uint8))
    box = np.s_[y : y + height, x : x + width]
    inverse_depth = inverse_depth[box].copy()
    K = crop.camera.warped(intrinsics(1, 1, -x, -y), width, height).K
    sums = _splat(*model.coloured_points, K @ T_cam_obj[:3], inverse_depth, 3 / K[0, 0])
    filled = sums[::2, ::2][sums[::2, ::2, 3] > 0]
    colours = filled[:, :3] / filled[:, 3:]
    # Blurring the sums and the counts alike fills the pixels that no point fell on, and those just outside.
    density = sums[..., 3].sum() / max(np.count_nonzero(inverse_depth), 1)
    sums = cv2.GaussianBlur(sums, (0, 0), min(max(0.7 / math.sqrt(density + 1e-9), 0.6), 3))
    directions, gradients = colour_fields(sums[..., :3] / (sums[..., 3:] + np.float32(1e-12)))

    interior = cv2.erode(visible[box].astype(np.uint8), np.ones((5, 5), np.uint8), borderValue=0)
    strength = (cv2.magnitude(*directions) * interior).ravel()
    strong = np.flatnonzero(strength > _FAINT_TEXTURE)
    strongest = np.sort(strong[np.argsort(-strength[strong])[: 3 * _MOST[TEXTURE]]])
    v, u = np.divmod(_spread(strongest, _MOST[TEXTURE]), width)
    angle = np.arctan2(directions[1, v, u], directions[0, v, u]) / 2
    rows = np.zeros((len(u), 6 + FIELDS))
    rows[:, :5] = np.column_stack([u + x, v + y, 1 / inverse_depth[v, u], np.cos(angle), np.sin(angle)])
    rows[:, 5] = TEXTURE
    rows[:, 6 + COLOUR :] = gradients[:, v, u].T
    return rows, colours


def _moved_texture(earlier: Template, T_cam_obj: Pose, crop: Window) -> Array:
    edges = earlier.edges
    chosen = edges.kinds == TEXTURE
    points = transform(T_cam_obj @ invert(earlier.T_cam_obj), edges.points[chosen])
    columns = crop.camera.project(points), points[:, 2], edges.directions[chosen], edges.kinds[chosen]
    return np.column_stack([*columns, edges.weights[chosen]])


@kernel
def _unhidden(inverse_depth: Array, others: Array, distance: float, slack: float) -> Array:
    """Where no other object lies before the model, or beside it before its centre. Labels may be off by `slack`."""
    height, width = others.shape
    unhidden = np.empty((height, width), np.bool_)
    for y in range(height):
        for x in range(width):
            own = inverse_depth[y, x] if inverse_depth[y, x] > 0 else 1 / distance
            unhidden[y, x] = others[y, x] * (1 - slack * own) <= own
    return unhidden


@kernel
def _splat(points: Array, colours: Array, P: Array, inverse_depth: Array, slack: float) -> Array:
    """The sum of the colours of the visible points in each pixel, and their number."""
    height, width = inverse_depth.shape
    sums = np.zeros((height, width, 4), np.float32)
    for i in range(len(points)):
        x, y, z = points[i, 0], points[i, 1], points[i, 2]
        w = 1 / (P[2, 0] * x + P[2, 1] * y + P[2, 2] * z + P[2, 3])
        u = (P[0, 0] * x + P[0, 1] * y + P[0, 2] * z + P[0, 3]) * w + 0.5
        v = (P[1, 0] * x + P[1, 1] * y + P[1, 2] * z + P[1, 3]) * w + 0.5
        if w > 0 and 0 <= u < width and 0 <= v < height and w * (1 + slack) >= inverse_depth[int(v), int(u)]:
            for channel in range(3):
                sums[int(v), int(u), channel] += colours[i, channel]
            sums[int(v), int(u), 3] += 1
    return sums


@kernel
def _geometric_edges(inverse_depth: Array, shown: Array, focal: float) -> Array:
    """For each pixel on an edge of the drawing: u, v and z of the edge, the direction across it, and its kind."""
    height, width = inverse_depth.shape
    rows = np.empty((height * width // 2, 6))
    count = 0
    for y in range(3, height - 3):
        for x in range(3, width - 3):
            w = inverse_depth[y, x]
            if w <= 0 or count == len(rows):
                continue
            left, right = inverse_depth[y, x - 1], inverse_depth[y, x + 1]
            above, below = inverse_depth[y - 1, x], inverse_depth[y + 1, x]
            farthest = min(left, right, above, below)
            level = w * (1 - 8 / focal)  # What lies farther is beyond a slope of 8.
            if farthest < level:
                nx, ny = _across_outline(inverse_depth, x, y, level)
                # The edge lies half a pixel out from its last pixel along an axis, and less along a diagonal.
                out = 0.5 * max(abs(nx), abs(ny))
                kind = OUTLINE if farthest <= 0 else OVERLAP
            else:
                nx, ny = _across_crease(inverse_depth, x, y, focal)
                out = 0.0
                kind = CREASE
            if (nx != 0 or ny != 0) and shown[y, x] and shown[y + round(2 * ny), x + round(2 * nx)]:
                rows[count, 0], rows[count, 1], rows[count, 2] = x + out * nx, y + out * ny, 1 / w
                rows[count, 3], rows[count, 4], rows[count, 5] = nx, ny, kind
                count += 1
    return rows[:count].copy()


@kernel
def _across_outline(inverse_depth: Array, x: int, y: int, level: float) -> tuple[float, float]:
    """The direction towards the pixels that lie farther than `level`, or zeros if they lie all around."""
    nx = ny = 0.0
    for dy in range(-3, 4):
        for dx in range(-3, 4):
            if inverse_depth[y + dy, x + dx] < level and dx * dx + dy * dy < 12:
                weight = 1 - (dx * dx + dy * dy) / 12
                nx += dx * weight
                ny += dy * weight
    length = math.sqrt(nx * nx + ny * ny)
    if length < 3:
        return 0.0, 0.0
    return nx / length, ny / length


@kernel
def _across_crease(inverse_depth: Array, x: int, y: int, focal: float) -> tuple[float, float]:
    """The direction across a sharp fold at this pixel, or zeros if there is none."""
    w = inverse_depth[y, x]
    scale = focal / w
    best = 0.6  # radians
    nx = ny = 0.0
    for dx, dy in ((1, 0), (0, 1)):
        before, after = inverse_depth[y - dy, x - dx], inverse_depth[y + dy, x + dx]
        bend = abs(before + after - 2 * w)
        if bend * scale < 0.3:
            continue
        first, last = inverse_depth[y - 2 * dy, x - 2 * dx], inverse_depth[y + 2 * dy, x + 2 * dx]
        if first <= 0 or last <= 0 or bend < abs(first + w - 2 * before) or bend <= abs(last + w - 2 * after):
            continue
        angle = abs(math.atan((last - after) * scale) - math.atan((before - first) * scale))
        if angle > best:
            best = angle
            along_x = inverse_depth[y + 2 * dy, x + 2 * dx + 1] - inverse_depth[y + 2 * dy, x + 2 * dx - 1]
            along_x -= inverse_depth[y - 2 * dy, x - 2 * dx + 1] - inverse_depth[y - 2 * dy, x - 2 * dx - 1]
            along_y = inverse_depth[y + 2 * dy + 1, x + 2 * dx] - inverse_depth[y + 2 * dy - 1, x + 2 * dx]
            along_y -= inverse_depth[y - 2 * dy + 1, x - 2 * dx] - inverse_depth[y - 2 * dy - 1, x - 2 * dx]
            length = math.sqrt(along_x * along_x + along_y * along_y) + 1e-30
            nx, ny = along_x / length, along_y / length
    return nx, ny
