"""Checks that have no bound for one frame, and judge a part or the whole dataset."""

from collections.abc import Iterable
from functools import partial

from posegen.data.dataset import Dataset
from posegen.validation.checking.colour import ColourVerdict, judge_colour
from posegen.validation.checking.findings import CAMERA, COLOUR, SCALE, UNSEEN, CheckSummary, Failure, FrameResult
from posegen.validation.checking.plausibility import WorldScale
from posegen.validation.scanning.scan import PartResult

# Depth errors that are spread evenly over the tolerance use half of it. Those of right labels use about 0.3.
_SUSPICIOUS_SLACK = 0.55
_ENOUGH_COLOUR_FRAMES = 50  # A part with fewer is also judged by the whole dataset's colour images.


def add_pooled_failures(dataset: Dataset, results: list[PartResult], suspicious: bool = False) -> None:
    """Fail the frames that the checks of colour, camera poses, inliers and scale reject.

    In a `suspicious` dataset, a frame fails also if its labels meet the data only as they might by chance.
    """
    summaries = [result.tally for result in results]
    overall = judge_colour([evidence for summary in summaries for evidence in summary.colour])
    # Labels can be hidden, but not all those of most frames.
    untouched = sum(summary.untouched for summary in summaries)
    unseen = suspicious or untouched > sum(summary.checked for summary in summaries) / 2
    world = WorldScale(
        size=max((summary.largest for summary in summaries), default=0),
        distance=max((summary.farthest for summary in summaries), default=0),
    )
    unconfirmed = _objects_without_support(results) if suspicious else set()
    for part, result in enumerate(results):
        summary = result.tally
        fail = partial(_fail, dataset, part, summary)
        verdicts = [result.colour, overall] if result.colour_frames < _ENOUGH_COLOUR_FRAMES else [result.colour]
        if everywhere := next((verdict.everywhere for verdict in verdicts if verdict.everywhere), None):
            fail(range(summary.frames), Failure(COLOUR, everywhere))
        else:
            _fail_by_key(dataset, part, summary, COLOUR, _wrong_pictures(result, verdicts))
        if unseen:
            fail(summary.unsupported, Failure(UNSEEN, "few or none of the labels have pixels on their models"))
        for obj_id in unconfirmed & summary.unconfirmed_objects.keys():
            failure = Failure(UNSEEN, f"no label of object {obj_id} has a pixel on its model", obj_id=obj_id)
            fail(summary.unconfirmed_objects[obj_id], failure)
        if world.is_microscopic and not result.profile.exact:
            fail(range(summary.frames), Failure(SCALE, f"As millimetres, they give {world}."))
        else:
            _fail_by_key(dataset, part, summary, CAMERA, result.wrong_cameras)


def _wrong_pictures(result: PartResult, verdicts: list[ColourVerdict]) -> dict[str, str]:
    """What each wrong picture is, by key. The verdict on more frames comes later, and wins."""
    found = ((frame.key, verdict.fault_of(frame)) for verdict in verdicts for frame in result.doubtful_pictures)
    return {key: what for key, what in found if what}


def _fail_by_key(dataset: Dataset, part: int, summary: CheckSummary, check: str, sizes: dict[str, str]) -> None:
    if not sizes:
        return
    for index, key in enumerate(dataset.reader(part).keys):
        if key in sizes:
            _fail(dataset, part, summary, [index], Failure(check, sizes[key]))


def _fail(dataset: Dataset, part: int, summary: CheckSummary, indices: Iterable[int], failure: Failure) -> None:
    for index in indices:
        if index not in summary.failed:
            summary.failed[index] = FrameResult(dataset.reader(part).keys[index], pooled=True)
        summary.failed[index].failures.append(failure)


def lacks_support(results: list[PartResult]) -> bool:
    """Whether frames or objects are borne out so poorly that a fault should be looked for, though nothing fails."""
    # An empty visible mask confirms that a label is hidden.
    without_masks = [result.tally for result in results if result.tally.unconfirmed_objects]
    return sum(len(tally.unsupported) for tally in without_masks) >= 2 or bool(_objects_without_support(results))


def fits_loosely(results: list[PartResult]) -> bool:
    """Whether noisy depth lies no nearer to the models than chance would put it."""
    slack_used = sum(result.tally.slack_used for result in results)
    return slack_used > _SUSPICIOUS_SLACK * sum(result.tally.fitting for result in results if result.profile.noisy)


def _objects_without_support(results: list[PartResult]) -> set[int]:
    unconfirmed = {obj_id for result in results for obj_id in result.tally.unconfirmed_objects}
    return unconfirmed.difference(*(result.tally.confirmed_objects for result in results))
