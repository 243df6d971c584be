"""A trained estimator. It sees images, intrinsics and perhaps boxes, and nothing else."""

import itertools
import math
from collections import ChainMap
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import TypeVar

import numpy as np

from posegen.data.dataset import PathArg
from posegen.errors import InputError
from posegen.estimator import MIN_CONFIDENCE, crops
from posegen.estimator.arguments import checked_boxes, checked_camera, checked_depth, checked_image, require_confidence
from posegen.estimator.device import side_by_side, start_torch
from posegen.estimator.estimates import EXACT_BOXES, GIVEN_BOXES, OWN_BOXES, Estimate, Trust, estimate_pose
from posegen.estimator.findings import Finding, Posed, distinct_findings, worth_a_look, worth_a_second_look
from posegen.estimator.pyramid import Candidate, Cells, candidates
from posegen.estimator.query import Query
from posegen.estimator.solve import Correspondences, solve_pnp
from posegen.geometry.arrays import Array, Depth, Image, Pose
from posegen.geometry.camera import Camera
from posegen.geometry.transforms import transform

_BATCH = 32
_THREADS = 2  # One solves poses, which holds the interpreter, while the other runs the network.
_MOST_BOXES = 200  # in an image
# The zoom and the turn, in degrees, of each crop of the second pass.
_TEST_TIME_AUGMENTATIONS = ((1.04, -12.0), (0.96, 12.0))

T = TypeVar("T")
U = TypeVar("U")
_FirstLook = tuple[Query, Correspondences]  # The query faces its box.
_Choice = Callable[[dict[int, float]], list[int]]  # of queries by their places, given the first pass's errors in radii
ScoredPose = tuple[Pose, float]  # T_cam_obj, and a confidence


class Estimator:
    """A checkpoint that `train` wrote, loaded. `find` takes an image alone, and a call an image and boxes.

    Args:
        checkpoint: The file.
        device: A PyTorch device. By default "cuda" if there is one, else "cpu".

    Attributes:
        needs_depth: Whether it was trained with depth.
        objects: The objects that it was trained on, by id.
    """

    def __init__(self, checkpoint: PathArg, device: str | None = None) -> None:
        # PyTorch is imported only here, so that the class can be imported without it.
        self._device = start_torch(device)
        import torch

        from posegen.estimator.checkpoint import Checkpoint

        loaded = Checkpoint.read(Path(checkpoint))
        self.needs_depth = loaded.state.depth
        self.objects = {obj.obj_id: obj for obj in loaded.objects if obj.obj_id in loaded.state.examples}
        if not self.objects:
            raise InputError(f"{checkpoint} has not seen any of its objects yet. Train it for longer.")
        self._slots = loaded.slots
        self._network = loaded.network.to(self._device, memory_format=torch.channels_last).eval()
        self._detector = loaded.detector and loaded.detector.to(self._device, memory_format=torch.channels_last).eval()
        self._smallest = min((sizes.smallest for sizes in loaded.state.sizes.values()), default=1.0)
        self._path = checkpoint

    @property
    def detects(self) -> bool:
        """Whether it has a detector, which `find` needs."""
        return self._detector is not None

    def find(
        self, rgb: Image, K: Array | Camera, depth: Depth | None = None, min_confidence: float = MIN_CONFIDENCE
    ) -> list[Finding]:
        """Find the objects in one image, with no boxes given.

        Args:
            rgb: (H, W, 3) uint8.
            K: The 3x3 matrix of a pinhole's intrinsics, or a `Camera`, which may have a lens.
            depth: (H, W) in metres, with 0 for none. It refines the poses, and is needed if it was trained with.
            min_confidence: What is less sure is left out.

        Returns:
            What was found, the surest first.
        """
        rgb = checked_image(rgb)
        camera = checked_camera(K, rgb)
        require_confidence(min_confidence, "min_confidence")
        boxes = list(itertools.islice(worth_a_look(self.candidates(rgb, camera), min_confidence), _MOST_BOXES))
        queries = self.queries(rgb, camera, [box.obj_id for box in boxes], [box.box.tolist() for box in boxes], depth)

        estimates = self._estimates(queries, OWN_BOXES, partial(worth_a_second_look, boxes, min_confidence))
        triples = zip(queries, boxes, estimates, strict=True)
        posed = [Posed(query.obj, box, estimate) for query, box, estimate in triples if estimate is not None]
        return list(distinct_findings([one for one in posed if one.confidence >= min_confidence], camera))

    def candidates(self, rgb: Image, camera: Camera) -> list[Candidate]:
        """The detector's own boxes, before any pose has borne them out."""
        import torch

        from posegen.estimator.backbone import image_batch

        detector = self._detector
        if detector is None:
            raise InputError(f"{self._path} has no detector. Give it boxes, or train a new checkpoint.")

        slots = [self._slots[obj_id] for obj_id in self.objects]

        def run(level: Image) -> Cells:
            with torch.inference_mode():
                logits, reaches = detector(image_batch([level], self._device))
                return logits[0, ..., slots].sigmoid().cpu().numpy(), reaches[0].cpu().numpy()

        return candidates(rgb, camera, list(self.objects), self._smallest, run)

    def __call__(
        self,
        rgb: Image,
        K: Array | Camera,
        obj_ids: Sequence[int],
        boxes: Sequence[Sequence[float]],
        depth: Depth | None = None,
        exact_boxes: bool = False,
    ) -> list[ScoredPose | None]:
        """Estimate the pose of the object in each box of one image.

        Args:
            rgb: (H, W, 3) uint8.
            K: The 3x3 matrix of a pinhole's intrinsics, or a `Camera`, which may have a lens.
            obj_ids: The object in each box.
            boxes: (x0, y0, x1, y1) about the visible part of each object, with the ends excluded.
            depth: As for `find`.
            exact_boxes: Trust the boxes' edges more than a detector's.

        Returns:
            For each box, `T_cam_obj` and a confidence from 0 to 1, or `None` if no pose fits.
        """
        rgb = checked_image(rgb)
        obj_ids, boxes = checked_boxes(obj_ids, boxes)
        return self.estimate(self.queries(rgb, checked_camera(K, rgb), obj_ids, boxes, depth), exact_boxes)

    def queries(
        self, rgb: Image, camera: Camera, obj_ids: Sequence[int], boxes: Sequence[Sequence[float]], depth: Depth | None
    ) -> list[Query]:
        """Check one image's boxes, and prepare them for `estimate`."""
        if self.needs_depth and depth is None:
            raise InputError(
                "this estimator was trained with depth, and the image has none. Train one without --depth."
            )
        if depth is not None:
            depth = checked_depth(depth, rgb, max(obj.mesh.radius for obj in self.objects.values()))
        if unknown := set(obj_ids) - self.objects.keys():
            raise InputError(f"this estimator was not trained on object {min(unknown)}. It knows {list(self.objects)}.")
        pairs = zip(obj_ids, boxes, strict=True)
        return [Query(rgb, depth, camera, self.objects[obj_id], box) for obj_id, box in pairs]

    def estimate(self, queries: list[Query], exact_boxes: bool) -> list[ScoredPose | None]:
        """Estimate a pose for each query. They may be of several images, which fills the network's batches."""
        estimates = self._estimates(queries, EXACT_BOXES if exact_boxes else GIVEN_BOXES, list)
        return [(one.T_cam_obj, math.exp(-2 * one.error)) if one else None for one in estimates]

    def _estimates(self, queries: list[Query], trust: Trust, choose: _Choice) -> list[Estimate | None]:
        """`choose` says which go on to the second pass. It sees all, so that the batches have no say in the result."""
        first = _in_batches(self._first_pass, dict(enumerate(queries)))
        errors = {index: own.median_error / query.obj.mesh.radius for index, (query, own) in first.items()}
        chosen = {index: first[index] for index in sorted(choose(errors))}
        estimates = _in_batches(partial(self._second_pass, trust), chosen)
        return [estimates.get(index) for index in range(len(queries))]

    def _first_pass(self, batch: dict[int, Query]) -> dict[int, _FirstLook]:
        """Find how far each object reaches beyond what shows of it."""
        faced = {index: query for index, given in batch.items() if (query := given.facing())}
        found = self._correspondences([(query, crops.window(query.corners.ravel())) for query in faced.values()])
        return {index: (query, own) for (index, query), own in zip(faced.items(), found, strict=True)}

    def _second_pass(self, trust: Trust, batch: dict[int, _FirstLook]) -> dict[int, Estimate | None]:
        """Frame all of each object, and solve for its pose."""
        found = {index: [own] for index, (_, own) in batch.items()}
        windows = [(index, query, A) for index, (query, own) in batch.items() for A in _windows_about(own, query)]
        second_pass = self._correspondences([(query, A) for _, query, A in windows])
        for (index, _, _), correspondences in zip(windows, second_pass, strict=True):
            found[index].append(correspondences)
        return {index: estimate_pose(found[index], query, trust) for index, (query, _) in batch.items()}

    def _correspondences(self, windows: list[tuple[Query, Array]]) -> list[Correspondences]:
        """Run the network on each query's crop."""
        inputs = [
            crops.cut(query.rgb, query.depth if self.needs_depth else None, query.camera, A, query.outline)
            for query, A in windows
        ]
        outputs = self._run(inputs, [self._slots[query.obj.obj_id] for query, _ in windows])
        pairs = zip(outputs, windows, strict=True)
        return [Correspondences.from_output(output, A, query.obj) for output, (query, A) in pairs]

    def _run(self, inputs: list[crops.NetworkInput], slots: list[int]) -> list[Array]:
        import torch

        from posegen.estimator.network import decode, stack

        outputs: list[Array] = []
        with torch.inference_mode():
            for start in range(0, len(inputs), _BATCH):
                batch = slice(start, start + _BATCH)
                logits = self._network(*stack(inputs[batch], self._device), torch.tensor(slots[batch]).to(self._device))
                outputs.extend(decode(logits).cpu().numpy())
        if any(np.isnan(output).any() for output in outputs):
            raise InputError(f"the weights in {self._path} are damaged. Copy the file again, or train a new one.")
        return outputs


def _in_batches(work: Callable[[dict[int, T]], dict[int, U]], items: dict[int, T]) -> dict[int, U]:
    """Deal the items into batches for the threads, and return their results in the order of their keys."""
    count = max(math.ceil(len(items) / _BATCH), min(len(items), _THREADS))
    batches = [dict(itertools.islice(items.items(), first, None, count)) for first in range(count)]
    with side_by_side(min(count, _THREADS)) as threads:
        results = ChainMap(*threads.map(work, batches))
    return {index: results[index] for index in sorted(results)}


def _windows_about(correspondences: Correspondences, query: Query) -> list[Array]:
    """Crops of the whole object, or only of its box where the pose is missing or too near to be trusted."""
    outline = query.outline
    T_cam_obj = solve_pnp(correspondences, query.camera)
    if T_cam_obj is not None:
        hull = transform(T_cam_obj, query.obj.hull)
        if hull[:, 2].min() > query.obj.mesh.radius / 4:
            outline = np.vstack([outline, query.camera.project(hull)])
    return [crops.rotated_window(outline, math.radians(degrees), zoom) for zoom, degrees in _TEST_TIME_AUGMENTATIONS]
