"""A failed frame, and a guess at what is wrong with it that can be undone and so tested."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Self

import numpy as np

from posegen.formats.dataset import Dataset
from posegen.formats.frame import Frame
from posegen.formats.masks import box_slices
from posegen.formats.models import Models
from posegen.geometry import Array
from posegen.mesh import Mesh
from posegen.validation.checks import Comparison, MeshLookup, Standard, compare_instance, held_pixels
from posegen.validation.findings import COUNT, ROTATION, FrameResult
from posegen.validation.profiles import Profile


@dataclass(frozen=True, eq=False)
class Case:
    dataset: Dataset
    place: tuple[int, int]
    frame: Frame
    models: Models
    standard: Standard
    result: FrameResult

    @classmethod
    def at(cls, dataset: Dataset, part: int, index: int, standard: Standard, result: FrameResult | None) -> Self:
        frame = dataset.reader(part).frame(index)
        return cls(dataset, (part, index), frame, dataset.models(part), standard, result or FrameResult(frame.key))

    def neighbour(self, step: int) -> Frame:
        return self.dataset.neighbour(*self.place, step)

    @cached_property
    def failing(self) -> list[int]:
        """The instances whose geometry fails."""
        return sorted({failure.instance for failure in self.result.geometric if failure.instance is not None})

    @cached_property
    def drawable(self) -> list[int]:
        """The instances that have a model, a rotation, and masks that go with them."""
        if any(failure.check == COUNT for failure in self.result.failures):
            return []
        broken = {failure.instance for failure in self.result.failures if failure.check == ROTATION}
        return [i for i, obj_id in enumerate(self.frame.obj_ids) if obj_id in self.models and i not in broken]

    @cached_property
    def comparisons(self) -> dict[int, Comparison]:
        frame, held = self.frame, held_pixels(self.frame)
        return {
            i: compare_instance(frame, i, self.models[frame.obj_ids[i]], self.standard, held) for i in self.drawable
        }

    def depth_pairs(self) -> tuple[Array, Array]:
        """The stored value and the model's depth in metres, at the visible pixels that lie on the model."""
        stored, drawn = [np.zeros(0)], [np.zeros(0)]
        for index, comparison in self.comparisons.items() if self.frame.stored_depth is not None else ():
            assert self.frame.stored_depth is not None
            both = comparison.inverse_depth > 0
            if self.frame.visible_masks:
                both &= self.frame.visible_masks[index].window(comparison.box)
            stored.append(self.frame.stored_depth[box_slices(comparison.box)][both])
            drawn.append(1 / comparison.inverse_depth[both].astype(float))
        return np.concatenate(stored), np.concatenate(drawn)


@dataclass(frozen=True)
class Hypothesis:
    id: str
    claim: str  # a sentence that goes on with "in 200 of 200 frames"
    fix: str
    undo: Callable[[Case], Frame | None] = lambda case: case.frame  # None: this frame cannot have the fault
    model_maps: Mapping[int, Array] = field(default_factory=dict)  # from a shipped model to the rendered one
    detail: str = ""
    repairable: bool = True
    kinds_changed: int = 1  # poses, models, depth, masks ...; among equals, the fewest win
    cost: float = 0.0  # what a fit left unexplained; 0 if nothing was fitted
    lossy: bool = False  # The fault rounded the depth a second time.
    profile: Profile | None = None  # to test it with, where the dataset's own cannot
    _moved: dict[Mesh, Mesh] = field(default_factory=dict, repr=False)

    def models(self, shipped: Models) -> MeshLookup:
        return _Moved(shipped, self) if self.model_maps else shipped

    def move(self, obj_id: int, mesh: Mesh) -> Mesh:
        if obj_id in self.model_maps and mesh not in self._moved:
            self._moved[mesh] = mesh.transformed(self.model_maps[obj_id])
        return self._moved.get(mesh, mesh)


@dataclass(frozen=True)
class _Moved:
    shipped: Models
    hypothesis: Hypothesis

    def __contains__(self, obj_id: int) -> bool:
        return obj_id in self.shipped

    def __getitem__(self, obj_id: int) -> Mesh:
        return self.hypothesis.move(obj_id, self.shipped[obj_id])

    def may_lack(self, obj_id: int) -> bool:
        return self.shipped.may_lack(obj_id)


def all_or_failing(cases: list[Case]) -> Iterator[Callable[[Case], list[int]]]:
    """The instances that a fault of the labels may have hit: all of a frame's, or only those that fail."""
    yield lambda case: list(range(len(case.frame.obj_ids)))
    if len(cases[0].failing) < len(cases[0].frame.obj_ids):
        yield lambda case: case.failing
