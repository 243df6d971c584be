"""Applies the chosen explanations to the frames of one shard or scene."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from posegen.errors import PosegenError
from posegen.formats.dataset import Dataset
from posegen.formats.frame import Frame
from posegen.formats.scenewise import SceneFolder
from posegen.geometry import Array
from posegen.validation.comparison import Standard
from posegen.validation.faults.cases import Case
from posegen.validation.faults.hypothesis import Hypothesis, MovedModels
from posegen.validation.faults.records import with_fresh_info
from posegen.validation.findings import BOXES, COLOUR, METADATA, FrameResult
from posegen.validation.integrity import damaged_frames
from posegen.validation.offsets import calibrate
from posegen.validation.scan import PartResult
from posegen.validation.trial import Outcome, outcome_of

_VOUCHED_FOR = ("gt.json", "gt_info.json", "mask.json", "mask_visib.json")  # Verifying the copy checks all they hold.
_CALIBRATION_FRAMES = 12


class UnexplainedChecksum(PosegenError):
    """A member fails its checksum, and the repair would neither replace nor check it."""


@dataclass(frozen=True)
class Correction:
    """A fault to undo, and how far it reaches."""

    hypothesis: Hypothesis
    everywhere: bool  # also in frames that pass by luck, or in which nothing shows
    of_cameras: bool  # also in the camera's pose

    def suits(self, outcome: Outcome) -> bool:
        if outcome.explains:
            return True
        spoilt = outcome.before.result.fitting and not outcome.after.result.support
        return self.everywhere and not spoilt and len(outcome.still_off) <= len(outcome.before.failing) // 2

    def with_camera(self, frame: Frame) -> Frame:
        change = self.hypothesis.camera_change
        if not self.of_cameras or change is None or frame.T_cam_world is None:
            return frame
        return frame.replace(T_cam_world=change(frame.T_cam_world, frame))


@dataclass(frozen=True)
class PartCorrection:
    """Called with a dataset, it yields the corrected frames of its first part."""

    corrections: list[Correction]
    model_maps: dict[int, Array]
    result: PartResult

    def __call__(self, dataset: Dataset) -> Iterator[Frame]:
        reader, tally = dataset.reader(0), self.result.tally
        moved = MovedModels(self.model_maps)
        standard = self._standard(dataset, moved)
        doubtful = tally.failed.keys() | set(tally.unsupported)
        everywhere = any(correction.everywhere for correction in self.corrections)
        damaged = damaged_frames(self.result)
        for index in range(len(reader.keys)):
            frame = reader.frame(index)
            if self.corrections and (everywhere or index in doubtful):
                case = Case.at(dataset, 0, index, self.result.standard, tally.failed.get(index))
                frame = self._corrected(replace(case, standard=standard), moved)
            if frame.key in damaged:
                self._refuse_unexplained_checksums(frame, reader.frame(index))
            yield frame
        if isinstance(reader, SceneFolder):
            for image_id in sorted(reader.records["gt"].keys() - set(reader.image_ids)):
                yield self._without_images(dataset, reader.image(image_id))

    def _standard(self, dataset: Dataset, moved: MovedModels) -> Standard:
        """The pixel centres are estimated again, with the main fault undone."""
        tally = self.result.tally
        main = next((correction.hypothesis for correction in self.corrections if correction.everywhere), None)
        if main is None:
            return self.result.standard
        indices = range(min(tally.frames, _CALIBRATION_FRAMES))
        cases = (Case.at(dataset, 0, index, self.result.standard, tally.failed.get(index)) for index in indices)
        return calibrate(
            ((main.undone(case) or case.frame, moved.of(case.models)) for case in cases), self.result.profile
        )

    def _corrected(self, case: Case, moved: MovedModels) -> Frame:
        frame = case.frame
        checks = {failure.check for failure in case.result.failures}
        for correction in (each for each in self.corrections if each.hypothesis.id != "colour"):
            outcome = outcome_of(correction.hypothesis, case, moved, case.standard)
            of_info = correction.hypothesis.id == "metadata" and METADATA in checks and not case.failing
            if outcome is None or not (of_info or correction.suits(outcome)):
                continue
            frame = correction.with_camera(outcome.after.frame)
            if any(failure.check in (METADATA, BOXES) for failure in outcome.after.result.failures):
                frame = with_fresh_info(frame, outcome.after.models, case.standard)
            break
        if COLOUR in checks:
            for correction in (each for each in self.corrections if each.hypothesis.id == "colour"):
                frame = correction.hypothesis.undone(replace(case, frame=frame)) or frame
        return frame

    def _without_images(self, dataset: Dataset, frame: Frame) -> Frame:
        """An excerpt keeps the labels of the images that it lacks. They have the faults that all the others have."""
        for correction in self.corrections:
            if correction.everywhere and correction.hypothesis.id != "stale-frame":
                result = FrameResult(frame.key, labels=len(frame.obj_ids))
                case = Case(dataset, (0, 0), frame, dataset.models(0), self.result.standard, result)
                frame = correction.with_camera(correction.hypothesis.undone(case) or frame)
        return frame

    def _refuse_unexplained_checksums(self, frame: Frame, original: Frame) -> None:
        encoded = frame.encode()
        for mismatch in self.result.mismatches:
            key, _, name = mismatch.partition(".")
            if key == frame.key and name not in _VOUCHED_FOR and encoded.get(name) == original.members[name]:
                raise UnexplainedChecksum(f"frame {frame.key} fails its checksum for a reason that is not known")
