"""Applies every check to a run of frames. `build` and `verify` both go through here."""

from posegen.errors import CorruptData
from posegen.formats.frame import Frame
from posegen.validation.checks import MeshLookup, Standard, check_frame
from posegen.validation.contrast import ContrastMeter
from posegen.validation.findings import CORRUPT, COUNT, Failure, FrameResult, Tally

_MEMBERS = ("depth.png", "gt_info.json", "mask.json", "mask_visib.json", "meta.json")


class Inspector:
    def __init__(self, models: MeshLookup, standard: Standard, complete: bool) -> None:
        """`complete` is for posegen's own frames, where a missing member is damage and not a check to skip."""
        self._models, self._standard, self._complete = models, standard, complete
        self._contrast = ContrastMeter()
        self.tally = Tally(colour=self._contrast.evidence)

    def check(self, frame: Frame) -> FrameResult:
        result = check_frame(frame, self._models, self._standard)
        if not any(failure.check == CORRUPT for failure in result.failures):
            try:
                self._contrast.add(frame)
            except CorruptData as error:
                result.failures.append(Failure(CORRUPT, str(error)))
            if self._complete and not frame.obj_ids:
                result.failures.append(Failure(COUNT, "the frame lists no instance"))
        if frame.colour_member is None:
            result.skipped.add("colour")
        if self._complete:
            missing = [name for name in (frame.colour_member or "rgb.jpg", *_MEMBERS) if name not in frame.members]
            result.failures += [Failure(CORRUPT, f"{name}: it is missing") for name in missing]
        self.tally.add(result)
        return result
