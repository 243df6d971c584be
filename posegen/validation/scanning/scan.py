"""Checks every frame of a dataset, on all cores."""

import math
import uuid
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import TYPE_CHECKING

from posegen.data.dataset import Dataset
from posegen.data.models import Models
from posegen.data.readers.base import Part, Reader
from posegen.errors import CorruptData, InputError
from posegen.geometry.arrays import Array
from posegen.runtime.progress import bar
from posegen.runtime.workers import Workers, default_count
from posegen.validation.checking.camera_poses import wrong_cameras
from posegen.validation.checking.colour import ColourEvidence, ColourVerdict, judge_colour
from posegen.validation.checking.findings import CheckSummary
from posegen.validation.checking.profiles import Profile
from posegen.validation.scanning.defaults import Choice, choose_profile

if TYPE_CHECKING:
    from posegen.validation.auditing.measure import BareFits
    from posegen.validation.checking.comparison import CalibratedProfile

_BYTES_PER_WORKER = 40 << 20  # Less is checked before a process has started.
_FITTING_COST = 8  # times that of checking a label
_CALIBRATION_FRAMES = 12
_POOLED_FRAMES = 5000  # whose colour evidence is kept, from all parts alike, to judge the short ones by
_OPTIONAL_MEMBERS = ("rgb", "gray", "depth", "depth_sensor", "gt_info", "mask", "mask_visib")


@dataclass(frozen=True)
class _ScanTask:
    """One of the slices of a part."""

    part: Part
    profile: Profile | None
    slice: int
    slices: int
    checks_models: bool  # whether it is the one task that checks its part's models_info.json
    measure: bool | None
    keep_fits: bool
    tightened: bool
    run: str  # tells this scan from earlier ones, whose files may have changed since


@dataclass
class PartResult:
    """What checking a shard or scene has found."""

    profile: Profile
    choice: Choice | None = None  # how the profile was chosen, if by default
    mask_offset: tuple[float, float] = (0.0, 0.0)
    depth_offset: tuple[float, float] = (0.0, 0.0)
    tally: CheckSummary = field(default_factory=CheckSummary)
    damage: list[str] = field(default_factory=list)
    mismatches: dict[str, str] = field(default_factory=dict)  # members that differ from their checksums
    edited_models: list[str] = field(default_factory=list)
    false_info: dict[int, list[str]] = field(default_factory=dict)  # what is wrong in models_info.json, by object
    notes: list[str] = field(default_factory=list)
    sha256: str = ""
    colour: ColourVerdict = field(default_factory=ColourVerdict)  # on its pictures, by themselves
    doubtful_pictures: list[ColourEvidence] = field(default_factory=list)
    wrong_cameras: dict[str, str] = field(default_factory=dict)  # what is wrong with a frame's camera pose, by key
    colour_frames: int = 0  # those whose contrast could be measured
    keys: list[str] = field(default_factory=list)  # of its frames, if its labels were measured
    measured: list[Array] = field(default_factory=list)  # rows of `auditing.table.ROW`, in runs
    fits: "dict[str, BareFits]" = field(default_factory=dict)  # behind those rows, by key, if they were asked for

    @property
    def calibrated(self) -> "CalibratedProfile":
        """The profile with this part's pixel centres."""
        from posegen.validation.checking.comparison import CalibratedProfile

        return CalibratedProfile(self.profile, self.mask_offset, self.depth_offset)


def default_profile(reader: Reader) -> Profile:
    """`strict` for posegen's shards. Otherwise `sensor` or `synthetic`, as the depth itself shows, or else `rgb`."""
    return choose_profile(reader).profile


def scan(
    dataset: Dataset,
    profile: Profile | None,
    pool: Workers,
    progress: bool,
    measure: bool | None = False,
    tightened: bool = False,
    keep_fits: bool = False,
) -> list[PartResult]:
    """Check all frames, and return one result for each part.

    With no profile, each part gets its default one. With `measure`, every label's pose is fitted too; with `None`,
    only where no depth without noise can judge it. `tightened` halves the allowance of profiles for noise.
    """
    slices = _slices_per_part(dataset, pool.count)
    run = uuid.uuid4().hex
    sources = set(dataset.model_sources())
    parts = [
        _ScanTask(part, profile, 0, slices, number in sources, measure, keep_fits, tightened, run)
        for number, part in enumerate(dataset.parts)
    ]
    keep = math.ceil(_POOLED_FRAMES / max(len(parts), 1))
    results = _run(parts, pool, progress, keep)

    # Parts whose depth shows nothing either way go with the others.
    choices = [result.choice for result in results if result.choice and result.choice.firm]
    real = [choice for choice in choices if choice.profile.noisy]
    if 2 * len(real) > sum(choice.profile.name != "rgb" for choice in choices):
        unsure = [number for number, result in enumerate(results) if result.choice and not result.choice.firm]
        again = [replace(parts[number], profile=real[0].profile) for number in unsure]
        for number, result in zip(unsure, _run(again, pool, progress and bool(again), keep), strict=True):
            results[number] = result
    _open_once.cache_clear()
    _note_choices(results)
    return results


def _run(parts: list[_ScanTask], pool: Workers, progress: bool, keep: int) -> list[PartResult]:
    """Check all slices of the parts, each of which is given by the task of its first."""
    tasks = [
        replace(first, slice=index, checks_models=first.checks_models and index == 0)
        for first in parts
        for index in range(first.slices)
    ]
    results: list[PartResult] = []
    running = bar(pool.map(_check_slice, tasks), "verifying", len(tasks), "part", progress)
    for result, task in zip(running, tasks, strict=True):
        if task.slice == 0:
            results.append(result)
        else:
            results[-1].tally.extend(result.tally)
            results[-1].measured += result.measured
            results[-1].fits |= result.fits
        if task.slice == task.slices - 1:
            _judge_part(results[-1], keep)
    return results


def _note_choices(results: list[PartResult]) -> None:
    """Say once for each profile that was taken by default, and has judged some pixels, why it was taken."""
    noted = set()
    for result in results:
        if result.choice and result.choice.reason and result.tally.checked and result.profile.name not in noted:
            noted.add(result.profile.name)
            result.notes.append(f"profile: `{result.profile.name}` was taken, because {result.choice.reason}.")


def _slices_per_part(dataset: Dataset, workers: int) -> int:
    """Enough to give every worker the same number of tasks, where the parts are few."""
    parts = len(dataset.parts)
    if parts > 2 * workers:
        return 1
    slices = workers // math.gcd(workers, parts)
    if parts and dataset.parts[0].layout.is_folder:  # A scene can be long, and the bar should move.
        slices *= min(1 + dataset.parts[0].weight() // (slices * _BYTES_PER_WORKER), 8)
    return slices


def _judge_part(result: PartResult, keep: int) -> None:
    """Judge a whole part's pictures and camera poses. Of the evidence, `keep` frames stay for the whole dataset's."""
    tally = result.tally
    result.colour = judge_colour(tally.colour)
    result.colour_frames = len(tally.colour)
    result.doubtful_pictures = [frame for frame in tally.colour if frame.is_doubtful]
    tally.colour = tally.colour[:keep]
    result.wrong_cameras = wrong_cameras(tally.views, result.profile)
    tally.views = []


def worker_count(dataset: Dataset, measure: bool = False) -> int:
    """As many cores as the data can keep busy. With `measure`, as for real captures, every label is fitted too."""
    weight = sum(part.weight() for part in dataset.parts[:1024])
    for_checks = default_count(1 + weight // _BYTES_PER_WORKER)
    for_fits = default_count(1 + _FITTING_COST * weight // _BYTES_PER_WORKER)
    if for_fits > for_checks and (measure or _looks_real(dataset)):
        return for_fits
    return for_checks


def _looks_real(dataset: Dataset) -> bool:
    if not dataset.parts[0].layout.is_folder:
        return False
    profile = default_profile(dataset.reader(0))
    return profile.noisy or profile.name == "rgb"


@dataclass(frozen=True)
class _OpenPart:
    """What all slices of a part need."""

    reader: Reader
    models: Models
    damage: list[str]
    choice: Choice | None
    calibrated: "CalibratedProfile"


def _open(part: Part, profile: Profile | None, tightened: bool, run: str) -> _OpenPart:
    from posegen.validation.checking.offsets import calibrate

    reader = part.open()
    damage = list(reader.damage)
    try:
        models = part.models(reader)
    except CorruptData as error:
        damage.append(str(error))
        models = Models(part.models_folder)
    choice = None
    if profile is None:
        choice = choose_profile(reader, models)
        profile = choice.profile
    if tightened and profile.noisy:
        profile = profile.tightened()
    count = len(reader.keys)
    spread = (reader.frame(index) for index in range(0, count, max(count // _CALIBRATION_FRAMES, 1)))
    return _OpenPart(reader, models, damage, choice, calibrate(((frame, models) for frame in spread), profile))


_open_once = lru_cache(1)(_open)  # A worker's next task is often another slice of the same part.


def _check_slice(task: _ScanTask) -> PartResult:
    from posegen.validation.checking.hues import HueMeter
    from posegen.validation.checking.validator import POSEGEN_MEMBERS, FrameValidator

    opened = (_open_once if task.slices > 1 else _open)(task.part, task.profile, task.tightened, task.run)
    reader = opened.reader
    models = opened.models
    calibrated = opened.calibrated
    result = PartResult(calibrated.profile, opened.choice, calibrated.mask_offset, calibrated.depth_offset)
    result.damage += opened.damage
    if task.slice == 0:
        _check_integrity(reader, models, result)
    if task.checks_models and not result.damage:
        result.false_info = _false_info(models)

    count = len(reader.keys)
    expected = POSEGEN_MEMBERS if reader.is_posegen else [kind for kind in _OPTIONAL_MEMBERS if kind in reader.kinds]
    start = count * task.slice // task.slices
    stop = count * (task.slice + 1) // task.slices
    measure = task.measure
    if measure is None:
        measure = result.profile.noisy or not (reader.is_posegen or "depth" in reader.kinds)
    recorder = None
    if measure:
        from posegen.validation.auditing.measure import LabelMeter, Recorder

        recorder = Recorder(LabelMeter(models, calibrated), start, result.fits if task.keep_fits else None)
    validator = FrameValidator(
        models, calibrated, expected, None if recorder is None else recorder.add, HueMeter(models)
    )
    if "gt" in reader.kinds or reader.is_posegen:
        validator.check(map(reader.frame, range(start, stop)))
    if recorder is not None:
        result.keys = reader.keys if task.slice == 0 else []
        result.measured = [recorder.rows()]
    result.tally = validator.tally
    return result


def _false_info(models: Models) -> dict[int, list[str]]:
    from posegen.data.model_info import info_problems

    found = {}
    for obj_id, entry in models.info.items():
        with suppress(CorruptData):  # The frames that use the model report that.
            if obj_id not in models:
                continue
            if problems := info_problems(models[obj_id], entry):
                found[obj_id] = problems
    return found


def _check_integrity(reader: Reader, models: Models, result: PartResult) -> None:
    try:
        models.info  # noqa: B018 (reading it is the check)
    except InputError as error:
        result.damage.append(str(error).rstrip("."))
    result.edited_models = models.edited()
    integrity = reader.check_integrity()
    result.damage += integrity.damage
    result.notes += integrity.notes
    result.mismatches = integrity.mismatches
    result.sha256 = integrity.sha256
