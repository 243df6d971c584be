"""The probe's checks of depth and ids, against rays that NumPy casts in double precision.

Each returns what is wrong, or `None`. The camera stands at the world's origin, and looks along z.
"""

import numpy as np

from posegen.generation.rendering.renderer import render, render_geometry
from posegen.generation.scene import Body, Material, Room, Scene, View
from posegen.geometry.arrays import Array, Depth
from posegen.geometry.camera import Camera
from posegen.geometry.mesh import Mesh
from posegen.geometry.transforms import pose, rotation, transform

_SLACK = 1 / 128  # pixels, as in the strict profile. A pixel nearer to an edge may fall on either side.
_DEPTH_SHARE = 1e-5  # of the depth, by which it may err
CRACKS = 3  # Sound drivers lose a rare pixel, whose frame `build` draws again.
_CELL = 8  # pixels
_CELLS = 2400
_GAP = 4e-5  # between close faces, as a share of their depth. A depth buffer of 16 bits cannot order them.
_GREY = Material(np.full(3, 0.5))
_ROOM = Room(np.array([-1.5, -1.2, -1.0]), np.array([1.1, 0.9, 3.0]), _GREY, _GREY, np.array([0, 0, 1e3]))


def slivers(camera: Camera) -> str | None:
    """Small and thin triangles, each in a cell of its own, whose corners and edges just miss pixels' centres."""
    rng = np.random.default_rng(0)
    columns = camera.width // _CELL
    cells = rng.choice(columns * (camera.height // _CELL), _CELLS, replace=False)
    origins = _CELL * np.stack([cells % columns, cells // columns], axis=1)[:, None]
    corners = rng.integers(1, _CELL - 1, (_CELLS, 3, 2)) + rng.uniform(-1.5, 1.5, (_CELLS, 3, 2)) * _SLACK
    # Every fourth is between a fiftieth and a fifth of a pixel wide, along a diagonal of pixels' centres.
    thin = corners[::4]
    thin[:] = thin % 1 + [[1], [3], [5]] - np.round(thin % 1)
    thin[:, 1, 0] += rng.uniform(0.03, 0.3, len(thin)) * rng.choice([-1, 1], len(thin))
    rays = np.stack(camera.rays(*(origins + corners).T)).T
    # Each lies in a plane of its own, which leans by up to 30 degrees.
    leans = rng.uniform(-0.4, 0.4, (_CELLS, 1, 2)) / np.maximum(np.abs(rays[:, :1]), 1)
    depths = rng.uniform(0.1, 0.25, (_CELLS, 1)) / (1 + ((rays - rays[:, :1]) * leans).sum(axis=2))
    triangles = np.dstack([rays * depths[..., None], depths])
    v, u = np.indices((_CELL, _CELL)).reshape(2, -1)
    depth, ids = render_geometry(_scene([_body(triangles, 1)]), View(camera, pose()))
    pixels = origins[..., 0] + u, origins[..., 1] + v
    return _compare("small triangles and slivers", camera, pixels, triangles[:, None], np.array([1]), depth, ids)


def close_faces(camera: Camera) -> str | None:
    """Two pairs of faces a hair apart, one drawn far face first; a face that passes the camera at 2 mm; a far one."""
    leaning = pose(rotation([0.6, 0.8, 0], 0.5), [0, 0, 0.5])
    left = transform(leaning, np.array([[-0.27, -0.17, 0], [-0.01, -0.15, 0], [-0.12, 0.13, 0]]))
    right = transform(leaning, np.array([[0.01, -0.16, 0], [0.23, -0.13, 0], [0.11, 0.14, 0]]))
    past = np.array([[-0.05, 0.0021, -0.03], [0.06, 0.0019, -0.02], [0.002, 0.002, 0.03]])
    far = np.array([[-0.9, -1.1, 2.5], [0.8, -1.0, 2.9], [0.05, -0.2, 2.7]])
    triangles = np.array([left * (1 + _GAP), left, right, right * (1 + _GAP), past, far])
    names = np.array([1, 2, 255, 256, 65535, 3])
    bodies = [_body(triangle[None], int(name)) for triangle, name in zip(triangles, names, strict=True)]
    view = View(camera, pose())
    render(_scene([_body(triangles[1:2] / 2, 7)]), view)  # Nothing of one frame may be left in the next.
    images = render(_scene(bodies), view)
    v, u = np.indices((camera.height, camera.width)).reshape(2, 1, -1)
    return _compare("close faces", camera, (u, v), triangles[None], names, images.depth, images.ids)


def _body(triangles: Array, instance_id: int) -> Body:
    """The triangles, wound to face the camera."""
    averted = np.linalg.det(triangles) > 0
    corners = np.where(averted[:, None, None], triangles[:, ::-1], triangles).reshape(-1, 3)
    mesh = Mesh(corners, np.arange(len(corners)).reshape(-1, 3))
    return Body(mesh, pose(), _GREY, casts_shadow=False, solid=True, fixed_id=instance_id)


def _scene(bodies: list[Body]) -> Scene:
    return Scene(bodies, [], np.ones(3), _ROOM, shadowed=(np.zeros(3), 1.0))


def _compare(
    what: str, camera: Camera, pixels: tuple[Array, Array], triangles: Array, names: Array, depth: Depth, ids: Array
) -> str | None:
    """Compare drawn images with `_cast`. `names` are the ids of each group's triangles."""
    u, v = pixels
    true_depth, nearest, certain = _cast(camera, u, v, triangles)
    wrong_id = certain & (ids[v, u] != np.append(names, 0)[nearest])
    if wrong_id.sum() > CRACKS:
        return f"it draws {what} wrongly, at {wrong_id.sum():,} pixels more than 1/{1 / _SLACK:.0f} pixel from an edge"
    errors = np.abs(depth[v, u] - true_depth)
    wrong_depth = certain & ~wrong_id & ~(errors <= _DEPTH_SHARE * true_depth)
    if wrong_depth.sum() > CRACKS:
        worst = 1000 * errors[wrong_depth].max()
        return f"its depth is wrong at {wrong_depth.sum():,} pixels around {what}, by up to {worst:.3g} mm"
    return None


def _cast(camera: Camera, u: Array, v: Array, triangles: Array) -> tuple[Array, Array, Array]:
    """Cast the rays of (G, P) pixels, in groups, at each group's (T, 3, 3) triangles and at the room.

    Returns each pixel's depth, its nearest triangle or T for the room, and whether it is clear of every outline.
    """
    ray, rightwards, downwards = (camera.back_project(u + du, v + dv, 1.0) for du, dv in ((0, 0), (1, 0), (0, 1)))
    volumes = np.linalg.det(triangles)
    # The normals of the planes through the eye and each edge, pointing inwards.
    edges = np.cross(triangles, np.roll(triangles, -1, axis=2)) * np.sign(volumes)[..., None, None]
    sides, *steps = (edges @ rays[:, None].swapaxes(2, 3) for rays in (ray, rightwards - ray, downwards - ray))
    inside_by = (sides / np.hypot(*steps)).min(axis=2)  # pixels
    with np.errstate(divide="ignore"):
        hits = np.where(inside_by > 0, np.abs(volumes)[..., None] / sides.sum(axis=2), np.inf)
        room = np.abs(np.where(ray > 0, _ROOM.high, _ROOM.low) / ray).min(axis=2)
    depths = np.concatenate([hits, room[:, None]], axis=1)
    return depths.min(axis=1), depths.argmin(axis=1), (np.abs(inside_by) > _SLACK).all(axis=1)
