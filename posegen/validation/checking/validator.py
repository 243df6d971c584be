"""Applies every check to a run of frames. `build` and `verify` both go through here."""

import itertools
import math
import sys
from collections.abc import Callable, Collection, Iterable
from contextlib import suppress

from posegen.data.stored import StoredFrame
from posegen.errors import CorruptData
from posegen.geometry.masks import Mask
from posegen.runtime.grouping import grouped
from posegen.validation.checking.camera_poses import WorldView
from posegen.validation.checking.comparison import CalibratedProfile, MeshLookup
from posegen.validation.checking.contrast import ContrastMeter
from posegen.validation.checking.findings import CORRUPT, COUNT, CheckSummary, Failure, FrameResult
from posegen.validation.checking.frame_checks import check_frame
from posegen.validation.checking.hues import HueMeter

POSEGEN_MEMBERS = ("rgb", "depth", "gt_info", "mask", "mask_visib", "meta")
_DECODED_AHEAD = ("stored_depth", "K", "lens", "T_cam_world", "poses", "info", "meta", "visible_masks", "amodal_masks")


class FrameValidator:
    """Checks frames in order, and sums up the results in `tally`."""

    def __init__(
        self,
        models: MeshLookup,
        calibrated: CalibratedProfile,
        expected: Collection[str] = POSEGEN_MEMBERS,
        on_checked: Callable[[StoredFrame, FrameResult], object] | None = None,
        hues: HueMeter | None = None,
    ) -> None:
        """A frame that lacks one of the `expected` kinds of member is damaged. Without another, a check is skipped.

        `on_checked` is given each frame and its result, while the images are still decoded. With `hues`, some
        pictures are also compared with the models' colours.
        """
        self._on_checked = on_checked
        self._models = models
        self._calibrated = calibrated
        self._expected = expected
        self._contrast = ContrastMeter(rendered=not calibrated.profile.noisy, hues=hues)
        self.tally = CheckSummary(colour=self._contrast.evidence)

    def check(self, frames: Iterable[StoredFrame]) -> None:
        """Check these frames, which follow those of earlier calls."""
        for group in grouped(frames, _size):
            for field, frame in itertools.product(_DECODED_AHEAD, group):
                with suppress(CorruptData):  # It is raised again, and reported, when the frame is checked.
                    getattr(frame, field)
            outlines: list[list[Mask]] = [[] for _ in group]
            results = [
                check_frame(frame, self._models, self._calibrated, outlines=drawn)
                for frame, drawn in zip(group, outlines, strict=True)
            ]
            for frame, result, drawn in zip(group, results, outlines, strict=True):
                if self._on_checked is not None:
                    self._on_checked(frame, result)
                self._check_members(frame, result, drawn)
                self.tally.add(result)

    def _check_members(self, frame: StoredFrame, result: FrameResult, drawn: list[Mask]) -> None:
        if not result.has_failed(CORRUPT):
            try:
                self._contrast.add(frame, drawn, fits=not result.geometric)
            except CorruptData as error:
                result.failures.append(Failure(CORRUPT, str(error)))
            if self._expected is POSEGEN_MEMBERS and not frame.obj_ids:
                if "empty" in frame.meta:
                    self.tally.empty += 1
                elif "rig" not in frame.meta:
                    result.failures.append(Failure(COUNT, "the frame lists no instance"))
        borne_out = 2 * len(result.support) >= result.checked
        if not result.failures and (view := WorldView.of(frame, borne_out)):
            self.tally.views.append(view)
        if frame.colour_member is None:
            result.skipped.add("colour")
        present = frame.kinds
        for kind in self._expected:
            if kind in present:
                continue
            if kind.startswith("mask") and not result.failures and not frame.obj_ids:
                continue  # A frame without instances has no mask files.
            result.failures.append(Failure(CORRUPT, f"its {kind} is missing"))


def _size(frame: StoredFrame) -> tuple[int, int]:
    """The frame's pixels and instances. One that cannot be read counts as too large to share a group."""
    try:
        return math.prod(frame.shape), len(frame.obj_ids)
    except CorruptData:
        return sys.maxsize, 0
