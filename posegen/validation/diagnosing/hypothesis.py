"""A guess at what is wrong with a dataset, which can be undone and so tested."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from posegen.data.stored import StoredFrame
from posegen.errors import CorruptData
from posegen.geometry.arrays import Array, Pose
from posegen.geometry.mesh import Mesh
from posegen.validation.checking.comparison import MeshLookup
from posegen.validation.checking.profiles import Profile
from posegen.validation.diagnosing.cases import Case

PoseChange = Callable[[Pose, StoredFrame], Pose | None]  # None: the frame lacks what the change needs


@dataclass(frozen=True)
class Hypothesis:
    """A candidate fault."""

    id: str
    claim: str  # a sentence that goes on with "in 200 of 200 frames"
    fix: str
    undo: Callable[[Case], StoredFrame | None] = lambda case: case.frame  # None: this frame cannot have the fault
    model_maps: Mapping[int, Array] = field(default_factory=dict)  # from a shipped model to the rendered one
    detail: str = ""
    repairable: bool = True  # whether `undo` gives the right data, and not only something to test
    doubt: str = ""  # why the evidence does not settle the correction, so that the user must ask for it
    objects: frozenset[int] | None = None  # the only objects that it concerns
    of_camera: bool = False  # It holds for all frames of one camera, and `undo` gives `None` for the others.
    camera_changes: tuple[PoseChange, ...] = ()  # undo the same mistake, or a part of it, in a camera's pose
    lone: bool = False  # The evidence is so direct that one label is enough.
    fitted: bool = False  # It has numbers that were fitted to the data.
    kinds_changed: int = 1  # poses, models, depth, masks ...; among equals, the fewest win
    cost: float = 0.0  # what a fit left unexplained
    lossy: bool = False  # The fault rounded the depth a second time.
    profile: Profile | None = None  # to test it with, where the dataset's own cannot

    def undone(self, case: Case) -> StoredFrame | None:
        """The frame with the fault undone, or `None` if it cannot have this fault."""
        try:
            with np.errstate(all="ignore"):
                return self.undo(case)
        except (CorruptData, np.linalg.LinAlgError):
            return None

    def limited_to(self, sensors: Collection[str]) -> "Hypothesis":
        """The same fault in some cameras of a rig alone."""
        names = " and ".join(f'"{name}"' for name in sorted(sensors))
        return replace(
            self,
            claim=f"{self.claim} for camera {names}",
            undo=lambda case: self.undo(case) if case.sensor in sensors else None,
            of_camera=True,
        )


class MovedModels:
    """Applies a hypothesis's maps to models, each mesh once."""

    def __init__(self, maps: Mapping[int, Array]) -> None:
        self._maps = maps
        self._moved: dict[Mesh, Mesh] = {}

    def of(self, shipped: MeshLookup) -> MeshLookup:
        """The shipped models, each moved when it is looked up."""
        if not self._maps:
            return shipped
        return _MovedLookup(shipped, self)

    def move(self, obj_id: int, mesh: Mesh) -> Mesh:
        """The mesh under its object's map, if that has one."""
        if obj_id in self._maps and mesh not in self._moved:
            self._moved[mesh] = mesh.transformed(self._maps[obj_id])
        return self._moved.get(mesh, mesh)


@dataclass(frozen=True)
class _MovedLookup:
    """The moved models of one part."""

    shipped: MeshLookup
    moved: MovedModels

    def __contains__(self, obj_id: int) -> bool:
        return obj_id in self.shipped

    def __getitem__(self, obj_id: int) -> Mesh:
        return self.moved.move(obj_id, self.shipped[obj_id])

    def may_lack(self, obj_id: int) -> bool:
        return self.shipped.may_lack(obj_id)
