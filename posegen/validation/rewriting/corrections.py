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
from posegen.validation.diagnosing.case_result import CaseResult, outcome_of
from posegen.validation.diagnosing.cases import Case
from posegen.validation.diagnosing.faults.records import with_fresh_info
from posegen.validation.diagnosing.hypothesis import Hypothesis, MovedModels
from posegen.validation.rewriting.camera_poses import CameraJudge, scene_of
from posegen.validation.scanning.integrity import damaged_frames
from posegen.validation.scanning.scan import PartResult

_FULLY_CHECKED = ("gt.json", "gt_info.json", "mask.json", "mask_visib.json")  # Verifying the copy checks all they hold.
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
        """Whether to undo the fault in this frame."""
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
        calibrated, corrections = self._adapt_to_part(dataset, moved)
        frames = replace(self, corrections=corrections)._frames(dataset, moved, calibrated)
        with_cameras = [correction.hypothesis for correction in corrections if correction.hypothesis.camera_changes]
        if not with_cameras:
            yield from (frame for frame, _ in frames)
            return
        # These faults change records alone, so the corrected frames are small enough to keep, once nothing is decoded.
        kept = [
            (StoredFrame.from_members(frame.key, frame.members, **frame.changes), undone) for frame, undone in frames
        ]
        for hypothesis in with_cameras:
            _correct_cameras(kept, hypothesis, notes)
        while kept:  # Each frame is let go, with what writing it has decoded.
            frame, _ = kept.pop(0)
            yield frame

    def _adapt_to_part(self, dataset: Dataset, moved: MovedModels) -> tuple[CalibratedProfile, list[Correction]]:
        """A fault that most of this part's frames have holds for all of them. Its pixel centres are estimated anew."""
        tally = self.result.tally
        calibrated = self.result.calibrated
        corrections: list[Correction] = []
        mostly_doubtful = 2 * len(tally.doubtful_frames) > tally.frames
        if not mostly_doubtful and not any(correction.everywhere for correction in self.corrections):
            return calibrated, self.corrections
        indices = spread(range(tally.frames), _CALIBRATION_FRAMES)
        cases = [Case.at(dataset, 0, index, calibrated, tally.failed.get(index)) for index in indices]
        for correction in self.corrections:
            hypothesis = correction.hypothesis
            frames = ((hypothesis.undone(case) or case.frame, moved.of(case.models)) for case in cases)
            estimated = calibrate(frames, self.result.profile)
            outcomes = (outcome_of(hypothesis, case, moved, estimated) for case in cases)
            if correction.everywhere or _holds_throughout([outcome for outcome in outcomes if outcome], len(cases)):
                correction = replace(correction, everywhere=True)
                if not any(each.everywhere for each in corrections):
                    calibrated = estimated
            corrections.append(correction)
        return calibrated, corrections

    def _frames(self, dataset: Dataset, moved: MovedModels, calibrated: CalibratedProfile) -> Iterator[_Corrected]:
        reader = dataset.reader(0)
        tally = self.result.tally
        doubtful = tally.doubtful_frames
        everywhere = any(correction.everywhere for correction in self.corrections)
        damaged = damaged_frames(self.result)
        partly = False
        for index in range(len(reader.keys)):
            frame = reader.frame(index)
            applied = None
            if self.corrections and (everywhere or index in doubtful):
                case = Case.at(dataset, 0, index, self.result.calibrated, tally.failed.get(index))
                frame, applied = self._corrected(replace(case, calibrated=calibrated), moved)
                if not everywhere and frame.changes.keys() & {"poses", "K", "lens", "depth_scale"}:
                    partly = True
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
        """Undo the first fault of geometry or gt_info that suits the frame, and then any of its colour image."""
        frame, applied = self._undo_first_suitable(case, moved)
        if case.result.has_failed(COLOUR):
            for correction in self.corrections:
                if correction.hypothesis.id == "colour":
                    frame = correction.hypothesis.undone(replace(case, frame=frame)) or frame
        return frame, applied

    def _undo_first_suitable(self, case: Case, moved: MovedModels) -> _Corrected:
        only_info_failed = case.result.has_failed(METADATA) and not case.failing
        for correction in self.corrections:
            hypothesis = correction.hypothesis
            if hypothesis.id == "colour":
                continue
            outcome = outcome_of(hypothesis, case, moved, case.calibrated)
            if outcome is None:
                continue
            if (hypothesis.id == "metadata" and only_info_failed) or correction.suits(outcome):
                after = outcome.after
                if after.result.has_failed(METADATA, BOXES):
                    return with_fresh_info(after.frame, after.models, case.calibrated), hypothesis
                return after.frame, hypothesis
        return case.frame, None

    def _without_images(self, dataset: Dataset, frame: StoredFrame) -> _Corrected:
        """An excerpt keeps the labels of the images that it lacks. They have the faults that all the others have."""
        for correction in self.corrections:
            if correction.everywhere and correction.hypothesis.id != "stale-frame":
                result = FrameResult(frame.key, labels=len(frame.obj_ids))
                case = Case(dataset, (0, 0), frame, dataset.models(0), self.result.calibrated, result)
                return correction.hypothesis.undone(case) or frame, correction.hypothesis
        return frame, None

    def _refuse_unexplained_checksums(self, frame: StoredFrame, original: StoredFrame) -> None:
        encoded = encode_frame(frame)
        for mismatch in self.result.mismatches:
            key, _, name = mismatch.partition(".")
            if key == frame.key and name not in _FULLY_CHECKED and encoded.get(name) == original.members[name]:
                raise Uncorrectable(f"frame {frame.key} fails its checksum for a reason that is not known")


def _holds_throughout(outcomes: list[CaseResult], frames: int) -> bool:
    """Whether undoing a fault explains most of these frames, and harms none."""
    explained = sum(outcome.explains for outcome in outcomes)
    return 2 * explained > frames and not any(outcome.costs for outcome in outcomes)


def _correct_cameras(frames: list[_Corrected], hypothesis: Hypothesis, notes: list[str]) -> None:
    """Undo a fault, in place, also in the camera poses of the scenes whose views show that they have it."""
    judge = CameraJudge(hypothesis.camera_changes)
    for frame, applied in frames:
        judge.add(frame, corrected=applied is hypothesis)
    needed, unknown = judge.verdicts()
    if unknown:
        notes.append("kept camera poses whose views do not show whether they have the fault too. Check them.")
    for place, (frame, applied) in enumerate(frames):
        change = needed.get(scene_of(frame))
        if applied is hypothesis and change and frame.T_cam_world is not None:
            frames[place] = frame.replace(T_cam_world=change(frame.T_cam_world, frame)), applied
