"""Validates frames as they are made, and draws again those in which the driver left a crack."""

from dataclasses import replace

from posegen.data.stored import StoredFrame
from posegen.generation.building.crack_limit import Crack
from posegen.generation.building.frames import FrameMaker
from posegen.validation.checking.comparison import CalibratedProfile
from posegen.validation.checking.cracks import cracked_pixels
from posegen.validation.checking.profiles import load_profile
from posegen.validation.checking.validator import FrameValidator

# In pixels. Together with GL's snapping, each stays within the strict profile's slack of 1/128.
NUDGES = ((0.0021, 0.0013), (-0.0022, 0.0012), (0.0001, -0.0025))


class FrameChecker:
    """Applies the strict profile. A cracked frame is replaced only by a drawing of the same labels that passes it.

    Whether a frame is drawn again, and how, depends on that frame alone, so every run writes the same bytes.
    """

    def __init__(self, maker: FrameMaker) -> None:
        self._maker = maker
        self._models = maker.job.shipped_meshes()
        self._standard = CalibratedProfile(load_profile("strict"))
        self._inspector = FrameValidator(self._models, self._standard)
        self.tally = self._inspector.tally
        self.cracks: list[Crack] = []

    def checked(self, frames: list[StoredFrame], indices: range) -> list[StoredFrame]:
        """The maker's latest group, with cracked frames replaced. Frames that still fail are listed in `tally`."""
        first = self.tally.frames
        with self._maker.timed("verify"):
            self._inspector.check(frames)
        frames = list(frames)
        for offset, frame in enumerate(frames):
            failed = self.tally.failed.get(first + offset)
            if failed is None:
                continue
            pixels = cracked_pixels(frame, failed.failures, self._models, self._standard)
            if not pixels:
                continue
            crack = Crack(indices[first + offset], frame.key, pixels, mended=False)
            if (redrawn := self._redraw(frame.key)) is not None:
                frames[offset] = redrawn
                del self.tally.failed[first + offset]
                crack = replace(crack, mended=True)
            self.cracks.append(crack)
        return frames

    def _redraw(self, key: str) -> StoredFrame | None:
        for nudge in NUDGES:
            frame = self._maker.redraw(key, nudge)
            inspector = FrameValidator(self._models, self._standard)
            with self._maker.timed("verify"):
                inspector.check([frame])
            if not inspector.tally.failed:
                self.tally.depth_mm = max(self.tally.depth_mm, inspector.tally.depth_mm)
                self.tally.edge_pixels = max(self.tally.edge_pixels, inspector.tally.edge_pixels)
                return frame
        return None
