"""A trained estimator. It sees images, K and boxes, and nothing else."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from posegen.data.dataset import PathArg
from posegen.errors import InputError
from posegen.estimator import crops
from posegen.estimator.runtime import start_torch
from posegen.estimator.solve import Edges, Matches, refine, solve, with_depth
from posegen.geometry.arrays import Array
from posegen.geometry.camera import project
from posegen.geometry.transforms import transform

if TYPE_CHECKING:
    from posegen.estimator.checkpoint import TrainedObject

_BATCH = 32
_EXACT_EDGE, _DETECTED_EDGE = 0.04, 0.1  # the error of a box's edge, in radii
_LOOKS = ((1.0, 0.0), (1.06, -15.0), (0.94, 15.0))  # the zoom and the turn, in degrees, of each crop of the second pass


Pose = tuple[Array, float]  # T_cam_obj, and a confidence


@dataclass(frozen=True)
class Query:
    """One box of one image."""

    rgb: Array
    depth: Array | None
    K: Array
    known: "TrainedObject"
    box: Sequence[float]

    @property
    def corners(self) -> Array:
        return np.asarray(np.array(self.box, float).reshape(2, 2) - [[0], [1]])


class Estimator:
    """A loaded checkpoint. PyTorch is imported only when one is made, so that the name can be imported without it."""

    def __init__(self, checkpoint: PathArg, device: str | None = None) -> None:
        self._device = start_torch(device)
        import torch

        from posegen.estimator.checkpoint import Checkpoint

        read = Checkpoint.read(Path(checkpoint))
        self.needs_depth = read.state.depth
        self.objects = {known.obj_id: known for known in read.objects if known.obj_id in read.state.examples}
        self._slots = {known.obj_id: slot for slot, known in enumerate(read.objects)}
        self._network = read.network.to(self._device, memory_format=torch.channels_last).eval()

    def __call__(
        self,
        rgb: Array,
        K: Array,
        obj_ids: Sequence[int],
        boxes: Sequence[Sequence[float]],
        depth: Array | None = None,
        exact_boxes: bool = False,
    ) -> list[Pose | None]:
        """For each box, `T_cam_obj` and a confidence from 0 to 1, or `None` if no pose fits.

        A box is (x0, y0, x1, y1) about the visible part, with the ends excluded. Depth is in metres. Exact boxes
        are trusted more than a detector's.
        """
        return self.answer(self.queries(rgb, K, obj_ids, boxes, depth), exact_boxes)

    def queries(
        self, rgb: Array, K: Array, obj_ids: Sequence[int], boxes: Sequence[Sequence[float]], depth: Array | None
    ) -> list[Query]:
        if self.needs_depth and depth is None:
            raise InputError(
                "this estimator was trained with depth, and the image has none. Train one without --depth."
            )
        if unknown := set(obj_ids) - self.objects.keys():
            raise InputError(f"this estimator was not trained on object {min(unknown)}. It knows {list(self.objects)}.")
        depth = depth if self.needs_depth else None
        return [Query(rgb, depth, K, self.objects[obj_id], box) for obj_id, box in zip(obj_ids, boxes, strict=True)]

    def answer(self, queries: list[Query], exact_boxes: bool) -> list[Pose | None]:
        """They may be of several images, which fills the network's batches."""
        # The first pass finds how far each object reaches beyond what shows of it, and the second frames all of it.
        first = self._look([(query, crops.window(query.corners.ravel())) for query in queries])
        outlines = [(query, _reach(solve(found, query.K), query)) for query, found in zip(queries, first, strict=True)]
        turns = [(zoom, crops.turned(math.radians(degrees))) for zoom, degrees in _LOOKS]
        second = self._look([(q, crops.window(crops.bounds(o, R), zoom) @ R) for q, o in outlines for zoom, R in turns])
        share, count = _EXACT_EDGE if exact_boxes else _DETECTED_EDGE, len(turns)
        return [_agreed(second[i * count : (i + 1) * count], query, share) for i, query in enumerate(queries)]

    def _look(self, windows: list[tuple[Query, Array]]) -> list[Matches]:
        cut = [crops.cut(query.rgb, query.depth, query.K, A, _outline(query.corners)) for query, A in windows]
        outputs = self._run(cut, [query.known for query, _ in windows])
        return [Matches.read(output, A, query.known) for output, (query, A) in zip(outputs, windows, strict=True)]

    def _run(self, cut: list[crops.NetworkInput], objects: list["TrainedObject"]) -> list[Array]:
        import torch

        from posegen.estimator.network import decode, stack

        outputs: list[Array] = []
        with torch.inference_mode():
            for start in range(0, len(cut), _BATCH):
                slots = torch.tensor([self._slots[known.obj_id] for known in objects[start : start + _BATCH]])
                batch = stack(cut[start : start + _BATCH], self._device)
                outputs.extend(decode(self._network(*batch, slots.to(self._device))).cpu().numpy())
        return outputs


def _outline(corners: Array) -> Array:
    """The ellipse within a box, which spans a turned crop much as an object would."""
    angles = np.arange(16) * math.pi / 8
    return np.asarray(
        corners.mean(axis=0) + np.column_stack([np.cos(angles), np.sin(angles)]) * np.ptp(corners, axis=0) / 2
    )


def _reach(T_cam_obj: Array | None, query: Query) -> Array:
    """Pixels that span the whole object."""
    visible, known, K = _outline(query.corners), query.known, query.K
    if T_cam_obj is None:
        return visible
    moved = transform(T_cam_obj, known.hull)
    return np.vstack([visible, project(moved, K)]) if moved[:, 2].min() > known.mesh.radius / 4 else visible


def _agreed(looks: list[Matches], query: Query, edge_error: float) -> Pose | None:
    """The surest look gives a pose, and those that agree with it refine it. A symmetric object's may not agree."""
    known, K, depth = query.known, query.K, query.depth
    edges = Edges(np.subtract(query.box, 0.5), np.full(4, edge_error * known.mesh.radius), known.hull)
    looks = sorted(looks, key=lambda look: float(np.median(look.errors)))
    for index, matches in enumerate(looks):
        if (T_cam_obj := solve(matches, K)) is None:
            continue
        for other in looks[index + 1 :]:
            if np.median(np.linalg.norm(other.misses(T_cam_obj, K), axis=1)) < 0.2 * known.mesh.radius:
                matches = matches.joined(other)
        if (refined := refine(T_cam_obj, matches, K, edges)) is not None:
            T_cam_obj = refined if depth is None else with_depth(refined, matches, depth, K, known)
            return T_cam_obj, math.exp(-2 * float(np.median(matches.errors)) / known.mesh.radius)
    return None
