"""The points of each instance that the depth shows, for fitting to its model."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from posegen.formats.masks import Mask
from posegen.geometry import MM, Array, back_project
from posegen.surface import Surface, surface_of
from posegen.validation.faults.hypothesis import Case


@dataclass(frozen=True)
class Sighting:
    """Pixels of one instance, with their depth."""

    obj_id: int
    surface: Surface
    T_cam_obj: Array
    K: Array
    u: Array
    v: Array
    depth: Array

    def points(self, K: Array | None = None) -> Array:
        return back_project(self.u, self.v, self.depth, self.K if K is None else K)

    def in_model(self, points_cam: Array) -> Array:
        return np.asarray((points_cam - self.T_cam_obj[:3, 3]) @ self.T_cam_obj[:3, :3])


def sightings(case: Case, instances: Sequence[int] | None = None, points: int = 250) -> list[Sighting]:
    """With at most so many `points` of each instance."""
    frame, found = case.frame, []
    if frame.stored_depth is None:
        return []
    for index in (index for index in case.drawable if instances is None or index in instances):
        mask: Mask = (
            frame.visible_masks[index] if frame.visible_masks else case.comparisons[index].drawn_mask(frame.shape)
        )
        # Outline pixels may be the background's in data whose masks and depth are sampled apart.
        core = np.zeros_like(mask.crop)
        core[1:-1, 1:-1] = (
            mask.crop[1:-1, 1:-1] & mask.crop[2:, 2:] & mask.crop[:-2, :-2] & mask.crop[2:, :-2] & mask.crop[:-2, 2:]
        )
        v, u = np.nonzero(core & (frame.stored_depth[mask.slices] > 0))
        if len(u) >= 30:
            pick = np.random.default_rng(0).permutation(len(u))[:points]
            u, v = u[pick] + mask.x0, v[pick] + mask.y0
            depth = frame.stored_depth[v, u] * frame.depth_scale * MM
            surface = surface_of(case.models[frame.obj_ids[index]])
            found.append(Sighting(frame.obj_ids[index], surface, frame.poses[index], frame.K, u + 0.0, v + 0.0, depth))
    return found
