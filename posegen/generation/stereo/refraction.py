"""What an imager sees through clear bodies, from the surface at which each ray enters one and the one behind it."""

import cv2
import numpy as np

from posegen.generation.stereo.passes import ClearLayer
from posegen.geometry.arrays import Array, Depth, Points
from posegen.geometry.camera import Camera

_LEAST_Z = 0.05  # of a unit ray that still leads away from the imager


def through_clear_bodies(camera: Camera, light: Array, depth: Depth, entry: ClearLayer, leaving: ClearLayer) -> Array:
    """The light of the opaque layer, which lies at `depth`, refracted and joined by that of the clear surfaces.

    Light is (H, W, 2): the room's and the projector's. A ray leaves a body through the tangent plane of what
    lies behind its pixel.
    """
    v, u = np.nonzero((entry.depth > 0) & (entry.depth < depth))
    if not len(v):
        return light
    rays = camera.directions(u, v)
    points = camera.back_project(u, v, entry.depth[v, u])
    ior = entry.optics[v, u, 3]
    inside, passed = _refracted(rays, entry.optics[v, u, :3], 1 / ior)
    share = passed * entry.clarity[v, u]
    # A sheet has no second surface, and a body that stands on the floor has its second surface there.
    thick = leaving.depth[v, u] > 0
    far = np.where(thick, np.minimum(leaving.depth[v, u], depth[v, u]), entry.depth[v, u])
    outside, left = _refracted(inside, np.where(thick[:, None], leaving.optics[v, u, :3], entry.optics[v, u, :3]), ior)
    points = _advanced(_advanced(points, inside, far), outside, depth[v, u])

    sources = np.zeros((*depth.shape, 2), np.float32)
    sources[v, u] = camera.project(points)
    behind = cv2.remap(light, sources, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)[v, u]
    seen = light.copy()
    share *= left
    room_light = light[::8, ::8, 0].mean()  # A ray that is scattered or reflected may end anywhere.
    seen[v, u] = behind * share[:, None] + np.column_stack([(1 - share) * room_light, entry.dots[v, u]])
    return seen


def _refracted(rays: Points, normals: Points, ratio: Array) -> tuple[Points, Array]:
    """Snell's law, with the index before the surface over that behind it, and the share that Fresnel's lets pass."""
    cosine = np.abs((rays * normals).sum(axis=1)) + 1e-6
    inner = np.sqrt(np.maximum(1 - ratio**2 * (1 - cosine**2), 0))
    across = (ratio * cosine - inner) / (ratio * cosine + inner)
    along = (cosine - ratio * inner) / (cosine + ratio * inner)
    return rays * ratio[:, None] + normals * (ratio * cosine - inner)[:, None], 1 - (across**2 + along**2) / 2


def _advanced(points: Points, rays: Points, depth: Array) -> Points:
    """Where rays from these points reach a depth."""
    moved = points + rays * ((depth - points[:, 2]) / np.maximum(rays[:, 2], _LEAST_Z))[:, None]
    moved[:, 2] = depth
    return np.asarray(moved)
