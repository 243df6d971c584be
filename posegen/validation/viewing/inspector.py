"""Checks and measures single frames, in any order."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

from posegen.data.catalogue import Catalogue
from posegen.data.frame import Frame
from posegen.data.models import Models
from posegen.data.readers.base import Part, Reader
from posegen.data.stored import StoredFrame
from posegen.errors import CorruptData, InputError, PosegenError
from posegen.geometry.arrays import Array
from posegen.runtime.grouping import spread
from posegen.validation.auditing.measure import LabelMeter
from posegen.validation.checking.comparison import CalibratedProfile
from posegen.validation.checking.findings import CORRUPT, Failure, FrameResult
from posegen.validation.checking.frame_checks import check_frame
from posegen.validation.checking.offsets import calibrate
from posegen.validation.scanning.defaults import choose_profile

_OPEN_PARTS = 8
_CALIBRATION_FRAMES = 12
_EXPECTED_MEMBERS = {"rgb", "depth", "gt"}  # A frame that lacks one which others have is damaged.


@dataclass(frozen=True)
class Inspection:
    """A frame, with what checking and measuring it has found."""

    part: Part
    frame: Frame
    calibrated: CalibratedProfile
    result: FrameResult
    rows: Array  # of `auditing.table.ROW`, one for each label


class Inspector:
    """Keeps the open parts, models and tolerances, so that a jump to another part costs little."""

    def __init__(self) -> None:
        self.reader: Callable[[Part], Reader] = lru_cache(_OPEN_PARTS)(Part.open)
        self.warnings: list[str] = []
        self._models: dict[Path, tuple[Models, Catalogue]] = {}
        self._calibrations: dict[object, CalibratedProfile] = {}
        self._default_calibration = lru_cache(None)(self._calibrate)
        self._meter = lru_cache(_OPEN_PARTS)(self._new_meter)

    def frame(self, part: Part, where: int | str) -> Frame:
        """The frame of this index or key. One that its part has lost has no files, which the checks report."""
        reader = self.reader(part)
        if isinstance(where, str):
            stored = StoredFrame.from_fields(where)
            with suppress(ValueError):
                stored = reader.frame(reader.keys.index(where))
        elif where < len(reader.keys):
            stored = reader.frame(where)
        else:
            stored = StoredFrame.from_fields(f"frame {where} of {part.path.name}")
        return Frame(stored, self._models_of(part)[1])

    def inspect(
        self,
        part: Part,
        where: int | str,
        calibrated: CalibratedProfile | None = None,
        result: FrameResult | None = None,
        rows: Array | None = None,
    ) -> Inspection:
        """Check and measure a frame. What `verify` has found already can be given, and is then not found again."""
        frame = self.frame(part, where)
        calibrated = calibrated or self._default_calibration(part)
        if result is None or result.pooled:
            pooled = result.failures if result else []
            result = self._check(part, frame.stored, calibrated)
            result.failures += pooled
        if rows is None:
            rows = self._meter(_source_of_models(part), calibrated).measure(frame.stored, result)
        return Inspection(part, frame, calibrated, result, rows)

    def _check(self, part: Part, frame: StoredFrame, calibrated: CalibratedProfile) -> FrameResult:
        reader = self.reader(part)
        if frame.key not in reader.keys:
            return FrameResult(frame.key, [Failure(CORRUPT, f"{part.path} lacks this frame, which its index lists")])
        result = check_frame(frame, self._models_of(part)[0], calibrated)
        for kind in sorted(_EXPECTED_MEMBERS & reader.kinds - frame.kinds):
            result.failures.append(Failure(CORRUPT, f"its {kind} is missing"))
        try:
            frame.rgb  # noqa: B018 (decoding it is the check)
        except CorruptData as error:
            result.failures.append(Failure(CORRUPT, str(error)))
        return result

    def _models_of(self, part: Part) -> tuple[Models, Catalogue]:
        source = _source_of_models(part)
        if source not in self._models:
            try:
                models = part.models(self.reader(part))
            except CorruptData as error:
                self.warnings.append(f"{part.path}: {error}.")
                models = Models(part.models_folder)
            try:
                models.info  # noqa: B018 (reading it is the check)
            except InputError as error:
                self.warnings.append(str(error))
                models.info = {}
            self._models[source] = models, Catalogue(models)
        return self._models[source]

    def _new_meter(self, source: Path, calibrated: CalibratedProfile) -> LabelMeter:
        return LabelMeter(self._models[source][0], calibrated)

    def _calibrate(self, part: Part) -> CalibratedProfile:
        """Each part chooses its profile. The parts of a split that choose alike share their pixel centres."""
        reader = self.reader(part)
        models = self._models_of(part)[0]
        profile = choose_profile(reader, models).profile
        kin = part.path.parent, part.sensor, profile
        if kin not in self._calibrations:
            frames = map(reader.frame, spread(range(len(reader.keys)), _CALIBRATION_FRAMES))
            self._calibrations[kin] = calibrate(((frame, models) for frame in frames), profile)
        return self._calibrations[kin]


def stated_visibilities(frame: StoredFrame) -> list[float | None]:
    """Each label's `visib_fract` as gt_info gives it, which needs no drawing."""
    with suppress(PosegenError):
        if frame.info and len(frame.info) == len(frame.obj_ids):
            return [record.visib_fract for record in frame.info]
    return [None] * len(frame.obj_ids)


def _source_of_models(part: Part) -> Path:
    return part.models_folder or part.path
