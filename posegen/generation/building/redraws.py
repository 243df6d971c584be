"""Validates frames as they are made, and draws again those in which the driver left a crack."""

from dataclasses import replace

from posegen.data.stored import StoredFrame
from posegen.generation.building.crack_limit import Crack
from posegen.generation.building.frames import FrameMaker
from posegen.generation.objects.prepared import PreparedObject
from posegen.geometry.mesh import Mesh
from posegen.validation.checking.comparison import CalibratedProfile
from posegen.validation.checking.cracks import cracked_pixels
from posegen.validation.checking.profiles import load_profile
from posegen.validation.checking.validator import FrameValidator

# In pixels. Together with GL's snapping, each stays within the strict profile's slack of 1/128.
NUDGES = ((0.0021, 0.0013), (-0.0022, 0.0012), (0.0001, -0.0025))


class MeshesById:
    """The validator's `MeshLookup` over prepared objects. Each mesh is read when it is first needed."""

    def __init__(self, objects: list[PreparedObject]) -> None:
        self._objects = {obj.obj_id: obj for obj in objects}

    def __contains__(self, obj_id: int) -> bool:
        return obj_id in self._objects

    def __getitem__(self, obj_id: int) -> Mesh:
        return self._objects[obj_id].mesh

    def may_lack(self, obj_id: int) -> bool:
        return False


class FrameChecker:
    """Applies the strict profile. A cracked frame is replaced only by a drawing of the same labels that passes it.

    Whether a frame is drawn again, and how, depends on that frame alone, so every run writes the same bytes.
    """

    def __init__(self, maker: FrameMaker) -> None:
        self._maker = maker
        self._meshes = MeshesById(maker.job.objects)
        self._profile = CalibratedProfile(load_profile("strict"))
        self._validator = FrameValidator(self._meshes, self._profile)
        self.tally = self._validator.tally
        self.cracks: list[Crack] = []

    def checked(self, frames: list[StoredFrame], indices: range) -> list[StoredFrame]:
        """Check the maker's latest group, and replace its cracked frames. Those that still fail stay in `tally`."""
        first = self.tally.frames
        with self._maker.timed("verify"):
            self._validator.check(frames)
        frames = list(frames)
        for offset, frame in enumerate(frames):
            failed = self.tally.failed.get(first + offset)
            if failed is None:
                continue
            pixels = cracked_pixels(frame, failed.failures, self._meshes, self._profile)
            if not pixels:
                continue
            crack = Crack(indices[first + offset], frame.key, pixels, mended=False)
            redrawn = self._redraw(frame.key)
            if redrawn is not None:
                frames[offset] = redrawn
                del self.tally.failed[first + offset]
                crack = replace(crack, mended=True)
            self.cracks.append(crack)
        return frames

    def _redraw(self, key: str) -> StoredFrame | None:
        for nudge in NUDGES:
            frame = self._maker.redraw(key, nudge)
            validator = FrameValidator(self._meshes, self._profile)
            with self._maker.timed("verify"):
                validator.check([frame])
            if not validator.tally.failed:
                self.tally.depth_mm = max(self.tally.depth_mm, validator.tally.depth_mm)
                self.tally.edge_pixels = max(self.tally.edge_pixels, validator.tally.edge_pixels)
                return frame
        return None
