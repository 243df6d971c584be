"""The frames that a diagnosis looks at, each with what checking it found."""

from collections import Counter
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Self, TypeVar

import numpy as np

from posegen.data.dataset import Dataset
from posegen.data.models import Models
from posegen.data.stored import StoredFrame
from posegen.geometry.arrays import Array
from posegen.geometry.masks import box_slices
from posegen.geometry.mesh import Mesh
from posegen.validation.checking.comparison import (
    CalibratedProfile,
    Comparison,
    MeshLookup,
    compare_instance,
    visible_union,
)
from posegen.validation.checking.findings import COUNT, ROTATION, FrameResult
from posegen.validation.checking.frame_checks import check_frame
from posegen.validation.optics import rig_camera, rig_size

FIRM_SUPPORT = 0.4  # Less may be a face that a wrong model shares with the right one.

K = TypeVar("K")
V = TypeVar("V")
Place = tuple[int, int]  # a part, and a frame's index in it


@dataclass(frozen=True, eq=False)
class Case:
    """A frame in its dataset, with the result of checking it."""

    dataset: Dataset
    place: Place
    frame: StoredFrame
    models: MeshLookup
    calibrated: CalibratedProfile
    result: FrameResult
    memo: dict[object, Any] = field(default_factory=dict, init=False)  # what searching this frame has found

    @classmethod
    def at(
        cls, dataset: Dataset, part: int, index: int, calibrated: CalibratedProfile, result: FrameResult | None
    ) -> Self:
        """Open a frame of the dataset, and check it unless its own checks' `result` is given."""
        frame = dataset.reader(part).frame(index)
        models = dataset.models(part)
        if result is None or result.pooled:
            failures = result.failures if result else []
            result = check_frame(frame, models, calibrated)
            result.failures += failures
        return cls(dataset, (part, index), frame, models, calibrated, result)

    @property
    def shipped(self) -> Models:
        """The dataset's own models, which no hypothesis has moved."""
        return self.dataset.models(self.place[0])

    def mesh(self, index: int) -> Mesh:
        """The model of a label."""
        return self.models[self.frame.obj_ids[index]]

    def neighbour(self, step: int) -> StoredFrame:
        """The same camera's frame that lies `step` places later in the dataset."""
        return self.dataset.neighbour(*self.place, step * rig_size(self.frame))

    @cached_property
    def sensor(self) -> str:
        """The name of its camera in a rig, or nothing."""
        return sensor_of(self.dataset, self.place[0], rig_camera(self.frame))

    @cached_property
    def failing(self) -> list[int]:
        """The labels that are off."""
        return sorted(self.result.off)

    @property
    def not_fitting(self) -> list[int]:
        """The labels that are off, and then those that are unchecked."""
        return self.failing + self.result.unchecked

    @cached_property
    def drawable(self) -> list[int]:
        """The labels that have a model, a rotation, and masks that go with them."""
        if self.result.obstacles or self.result.has_failed(COUNT):
            return []
        broken = {failure.instance for failure in self.result.failures if failure.check == ROTATION}
        return [i for i, obj_id in enumerate(self.frame.obj_ids) if obj_id in self.models and i not in broken]

    @cached_property
    def comparisons(self) -> dict[int, Comparison]:
        """The comparison of each drawable label with the frame."""
        held = visible_union(self.frame)
        return {i: compare_instance(self.frame, i, self.mesh(i), self.calibrated, held) for i in self.drawable}

    def depth_pairs(self, index: int) -> tuple[Array, Array]:
        """The stored value and the model's depth in metres, where a label's model may show and the depth is known."""
        frame = self.frame
        comparison = self.comparisons[index]
        if frame.stored_depth is None:
            return np.zeros(0), np.zeros(0)
        stored = frame.stored_depth[box_slices(comparison.box)]
        both = (comparison.for_depth > 0) & (stored > 0)
        if frame.visible_masks:
            both &= frame.visible_masks[index].window(comparison.box)
        return stored[both].astype(float), 1 / comparison.for_depth[both].astype(float)


@dataclass(frozen=True)
class CaseSet:
    """Failed frames to explain, and others that an explanation must not harm."""

    failed: list[Case]
    controls: list[Case]
    widespread: bool  # whether most of the dataset's frames failed

    @cached_property
    def suspects(self) -> list[int]:
        """The objects whose labels fit rarely or never. A fault of an object spares few of its labels."""
        fitting = Counter[int]()
        others = Counter[int]()
        for case in self.failed + self.controls:
            firm = (index for index in case.result.fitting if case.result.support[index] > FIRM_SUPPORT)
            fitting.update(case.frame.obj_ids[index] for index in firm)
        for case in self.failed:
            others.update(case.frame.obj_ids[index] for index in case.not_fitting)
        return sorted(obj_id for obj_id, count in others.items() if count > 2 * fitting[obj_id])

    @cached_property
    def objects(self) -> set[int]:
        """The ids of all objects in these frames."""
        return {obj_id for case in self.failed + self.controls for obj_id in case.frame.obj_ids}

    @property
    def has_many_wrong_labels(self) -> bool:
        """Whether most frames failed, and by more labels than could be wrong by accident."""
        return self.widespread and sum(len(case.failing) for case in self.failed) > 3

    def scopes(self) -> list[frozenset[int] | None]:
        """What a convention may belong to: all objects, or else the suspects alone."""
        if self.suspects and set(self.suspects) != self.objects:
            return [None, frozenset(self.suspects)]
        return [None]


def sensor_of(dataset: Dataset, part: int, recorded: str) -> str:
    """A camera's name: as its frame records it, or else as BOP's multi-sensor layout names its part."""
    return recorded or dataset.parts[part].sensor.lstrip("_")


def majority(votes: Counter[tuple[K, V]]) -> dict[K, V]:
    """For each key, the value that has most votes with it. Among equals, the first to get a vote wins."""
    return dict(pair for pair, _ in reversed(votes.most_common()))
