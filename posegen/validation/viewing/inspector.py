"""Checks and measures single frames, in any order."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache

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
from posegen.validation.viewing.listing import damage_warnings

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
        self.warnings: list[str] = []  # about the parts and models that have been opened
        self.reader: Callable[[Part], Reader] = lru_cache(_OPEN_PARTS)(self._open)
        self._indices = lru_cache(_OPEN_PARTS)(self._index_keys)
        self._models = lru_cache(_OPEN_PARTS)(self._read_models)
        self._meter = lru_cache(_OPEN_PARTS)(self._new_meter)
        self._default_calibration = lru_cache(None)(self._calibrate)
        self._first_users: dict[object, Part] = {}  # of each models folder
        self._calibrations: dict[object, CalibratedProfile] = {}

    def frame(self, part: Part, where: int | str) -> Frame:
        """The frame of this index or key. One that its part has lost has no files."""
        reader = self.reader(part)
        if isinstance(where, str):
            index = self._indices(part).get(where, len(reader.keys))
            name = where
        else:
            index = where
            name = f"frame {where} of {part.path.name}"
        stored = reader.frame(index) if index < len(reader.keys) else StoredFrame.from_fields(name)
        return Frame(stored, self._models(self._owner_of_models(part))[1])

    def models(self, part: Part) -> Models:
        return self._models(self._owner_of_models(part))[0]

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
            rows = self._meter(self._owner_of_models(part), calibrated).measure(frame.stored, result)
        return Inspection(part, frame, calibrated, result, rows)

    def _check(self, part: Part, frame: StoredFrame, calibrated: CalibratedProfile) -> FrameResult:
        reader = self.reader(part)
        if frame.key not in self._indices(part):
            return FrameResult(frame.key, [Failure(CORRUPT, f"{part.path} lacks this frame, which its index lists")])
        try:
            result = check_frame(frame, self.models(part), calibrated)
        except InputError as error:  # models_info.json cannot say whether an id without a model is valid.
            return FrameResult(frame.key, obstacles={str(error)}, labels=len(frame.obj_ids))
        for kind in sorted(_EXPECTED_MEMBERS & reader.kinds - frame.kinds):
            result.failures.append(Failure(CORRUPT, f"its {kind} is missing"))
        try:
            frame.rgb  # noqa: B018 (decoding it is the check)
        except CorruptData as error:
            result.failures.append(Failure(CORRUPT, str(error)))
        return result

    def _open(self, part: Part) -> Reader:
        reader = part.open()
        self.warnings += damage_warnings(part, reader.damage)
        return reader

    def _index_keys(self, part: Part) -> dict[str, int]:
        return {key: index for index, key in enumerate(self.reader(part).keys)}

    def _owner_of_models(self, part: Part) -> Part:
        """One part stands for all that share a models folder, so that jumping between them reloads no mesh."""
        if part.models_folder is None:
            return part
        return self._first_users.setdefault((part.layout, part.models_folder), part)

    def _read_models(self, part: Part) -> tuple[Models, Catalogue]:
        try:
            models = part.models(self.reader(part))
        except CorruptData as error:
            self.warnings.append(f"{part.path}: {error}.")
            models = Models(part.models_folder)
        try:
            models.info  # noqa: B018 (reading it is the check)
        except InputError as error:
            self.warnings.append(str(error))
            models.info = {}  # The meshes still serve.
        return models, Catalogue(models)

    def _new_meter(self, owner: Part, calibrated: CalibratedProfile) -> LabelMeter:
        return LabelMeter(self.models(owner), calibrated)

    def _calibrate(self, part: Part) -> CalibratedProfile:
        """Each part chooses its profile. The parts of a split that choose alike share their pixel centres."""
        reader = self.reader(part)
        models = self.models(part)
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
