"""Applies the chosen explanations to the frames of one shard or scene."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from posegen.data.dataset import Dataset
from posegen.data.encoding import encode_frame
from posegen.data.readers.scenewise import SceneFolder
from posegen.data.stored import StoredFrame
from posegen.errors import PosegenError
from posegen.geometry.arrays import Array
from posegen.runtime.grouping import spread
from posegen.validation.checking.comparison import CalibratedProfile
from posegen.validation.checking.findings import BOXES, COLOUR, METADATA, FrameResult
from posegen.validation.checking.offsets import calibrate
from posegen.validation.diagnosing.cases import Case
from posegen.validation.diagnosing.faults.records import with_fresh_info
from posegen.validation.diagnosing.hypothesis import Hypothesis, MovedModels
from posegen.validation.diagnosing.trial import CaseResult, outcome_of
from posegen.validation.rewriting.camera_poses import CameraJudge, scene_of
from posegen.validation.scanning.integrity import damaged_frames
from posegen.validation.scanning.scan import PartResult

_VOUCHED_FOR = ("gt.json", "gt_info.json", "mask.json", "mask_visib.json")  # Verifying the copy checks all they hold.
_CALIBRATION_FRAMES = 12

_Corrected = tuple[StoredFrame, Hypothesis | None]  # with the fault that was undone in it


class Uncorrectable(PosegenError):
    """Why a dataset cannot be repaired."""


@dataclass(frozen=True)
class Correction:
    """A fault to undo, and how far it reaches."""

    hypothesis: Hypothesis
    everywhere: bool  # also in frames that pass by luck, or in which nothing shows

    def suits(self, outcome: CaseResult) -> bool:
        if outcome.explains:
            return True
        spoilt = outcome.before.result.fitting and not outcome.after.result.support
        return self.everywhere and not spoilt and len(outcome.still_off) <= len(outcome.before.failing) // 2


@dataclass(frozen=True)
class PartCorrection:
    """Called with a dataset, it yields the corrected frames of its first part."""

    corrections: list[Correction]
    model_maps: dict[int, Array]
    result: PartResult

    def __call__(self, dataset: Dataset, notes: list[str]) -> Iterator[StoredFrame]:
        moved = MovedModels(self.model_maps)
        standard, corrections = self._reach(dataset, moved)
        frames = replace(self, corrections=corrections)._frames(dataset, moved, standard)
        with_cameras = [each.hypothesis for each in corrections if each.hypothesis.camera_changes]
        if not with_cameras:
            yield from (frame for frame, _ in frames)
            return
        # These faults change records alone, so the corrected frames are small enough to keep.
        held = [(StoredFrame.from_members(f.key, f.members, **f.changes), applied) for f, applied in frames]
        for hypothesis in with_cameras:
            judge = CameraJudge(hypothesis.camera_changes)
            for frame, applied in held:
                judge.add(frame, applied is hypothesis)
            needed, unknown = judge.verdicts()
            if unknown:
                notes.append("kept camera poses whose views do not show whether they have the fault too. Check them.")
            for place, (frame, applied) in enumerate(held):
                if applied is hypothesis and scene_of(frame) in needed and frame.T_cam_world is not None:
                    held[place] = frame.replace(T_cam_world=needed[scene_of(frame)](frame.T_cam_world, frame)), applied
        while held:
            yield held.pop(0)[0]

    def _reach(self, dataset: Dataset, moved: MovedModels) -> tuple[CalibratedProfile, list[Correction]]:
        """A fault that most of this part's frames have holds for all of them. Its pixel centres are estimated anew."""
        tally, standard = self.result.tally, self.result.standard
        corrections: list[Correction] = []
        doubtful = 2 * len(tally.failed.keys() | set(tally.unsupported)) > tally.frames
        if not doubtful and not any(correction.everywhere for correction in self.corrections):
            return standard, self.corrections
        indices = spread(range(tally.frames), _CALIBRATION_FRAMES)
        cases = [Case.at(dataset, 0, index, standard, tally.failed.get(index)) for index in indices]
        for correction in self.corrections:
            hypothesis = correction.hypothesis
            frames = ((hypothesis.undone(case) or case.frame, moved.of(case.models)) for case in cases)
            estimated = calibrate(frames, self.result.profile)
            outcomes = (outcome_of(hypothesis, case, moved, estimated) for case in cases)
            if correction.everywhere or _holds_throughout([outcome for outcome in outcomes if outcome], len(cases)):
                correction = replace(correction, everywhere=True)
                if not any(each.everywhere for each in corrections):
                    standard = estimated
            corrections.append(correction)
        return standard, corrections

    def _frames(self, dataset: Dataset, moved: MovedModels, standard: CalibratedProfile) -> Iterator[_Corrected]:
        reader, tally = dataset.reader(0), self.result.tally
        doubtful = tally.failed.keys() | set(tally.unsupported)
        everywhere = any(correction.everywhere for correction in self.corrections)
        damaged = damaged_frames(self.result)
        partly = False
        for index in range(len(reader.keys)):
            frame, applied = reader.frame(index), None
            if self.corrections and (everywhere or index in doubtful):
                case = Case.at(dataset, 0, index, self.result.standard, tally.failed.get(index))
                frame, applied = self._corrected(replace(case, standard=standard), moved)
                partly |= not everywhere and bool(frame.changes.keys() & {"poses", "K", "depth_scale"})
            if frame.key in damaged:
                self._refuse_unexplained_checksums(frame, reader.frame(index))
            yield frame, applied
        if isinstance(reader, SceneFolder):
            if partly and reader.absent_ids:
                raise Uncorrectable(
                    f"only some frames of {reader.path} have the fault, and others have no images to tell"
                )
            for image_id in reader.absent_ids:
                yield self._without_images(dataset, reader.image(image_id))

    def _corrected(self, case: Case, moved: MovedModels) -> _Corrected:
        frame, applied = case.frame, None
        checks = {failure.check for failure in case.result.failures}
        for correction in (each for each in self.corrections if each.hypothesis.id != "colour"):
            outcome = outcome_of(correction.hypothesis, case, moved, case.standard)
            of_info = correction.hypothesis.id == "metadata" and METADATA in checks and not case.failing
            if outcome is None or not (of_info or correction.suits(outcome)):
                continue
            frame, applied = outcome.after.frame, correction.hypothesis
            if any(failure.check in (METADATA, BOXES) for failure in outcome.after.result.failures):
                frame = with_fresh_info(frame, outcome.after.models, case.standard)
            break
        if COLOUR in checks:
            for correction in (each for each in self.corrections if each.hypothesis.id == "colour"):
                frame = correction.hypothesis.undone(replace(case, frame=frame)) or frame
        return frame, applied

    def _without_images(self, dataset: Dataset, frame: StoredFrame) -> _Corrected:
        """An excerpt keeps the labels of the images that it lacks. They have the faults that all the others have."""
        for correction in self.corrections:
            if correction.everywhere and correction.hypothesis.id != "stale-frame":
                result = FrameResult(frame.key, labels=len(frame.obj_ids))
                case = Case(dataset, (0, 0), frame, dataset.models(0), self.result.standard, result)
                return correction.hypothesis.undone(case) or frame, correction.hypothesis
        return frame, None

    def _refuse_unexplained_checksums(self, frame: StoredFrame, original: StoredFrame) -> None:
        encoded = encode_frame(frame)
        for mismatch in self.result.mismatches:
            key, _, name = mismatch.partition(".")
            if key == frame.key and name not in _VOUCHED_FOR and encoded.get(name) == original.members[name]:
                raise Uncorrectable(f"frame {frame.key} fails its checksum for a reason that is not known")


def _holds_throughout(outcomes: list[CaseResult], frames: int) -> bool:
    return 2 * sum(outcome.explains for outcome in outcomes) > frames and not any(outcome.costs for outcome in outcomes)
