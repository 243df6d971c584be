"""Checks that have no bound for one frame, and judge a part or the whole dataset."""

from posegen.data.dataset import Dataset
from posegen.validation.checking.colour import colour_fault
from posegen.validation.checking.findings import COLOUR, SCALE, UNSEEN, Failure, FrameResult
from posegen.validation.checking.plausibility import WorldScale
from posegen.validation.scanning.scan import PartResult

# Depth errors that are spread evenly over the tolerance use half of it. Those of right labels use about 0.3.
_SUSPICIOUS_SLACK = 0.55


def add_pooled_failures(dataset: Dataset, results: list[PartResult], suspicious: bool = False) -> None:
    """In a `suspicious` dataset, a frame fails also if its labels meet the data only as they might by chance."""
    overall = colour_fault([evidence for result in results for evidence in result.tally.colour])
    tallies = [result.tally for result in results]
    # Labels can be hidden, but not all those of most frames.
    unseen = suspicious or sum(tally.untouched for tally in tallies) > sum(tally.checked for tally in tallies) / 2
    world = WorldScale(max((t.largest for t in tallies), default=0), max((t.farthest for t in tallies), default=0))
    unfounded = _objects_without_support(results) if suspicious else set()
    for part, result in enumerate(results):
        tally, found = result.tally, []
        if what := result.colour_fault or (overall if result.colour_frames < 50 else None):
            found += [(index, Failure(COLOUR, what)) for index in range(tally.frames)]
        if unseen:
            found += [
                (index, Failure(UNSEEN, "few or none of the labels have pixels on their models"))
                for index in tally.unsupported
            ]
        for obj_id in unfounded & tally.doubtful.keys():
            failure = Failure(UNSEEN, f"no label of object {obj_id} has a pixel on its model", obj_id=obj_id)
            found += [(index, failure) for index in tally.doubtful[obj_id]]
        if world.is_microscopic and not result.profile.exact:
            found += [(index, Failure(SCALE, f"As millimetres, they give {world}.")) for index in range(tally.frames)]
        for index, failure in found:
            if index not in tally.failed:
                tally.failed[index] = FrameResult(dataset.reader(part).keys[index], pooled=True)
            tally.failed[index].failures.append(failure)


def lacks_support(results: list[PartResult]) -> bool:
    """Whether frames or objects are borne out so poorly that a fault should be looked for, though nothing fails."""
    # An empty visible mask confirms that a label is hidden.
    without_masks = [result.tally for result in results if result.tally.doubtful]
    return sum(len(tally.unsupported) for tally in without_masks) >= 2 or bool(_objects_without_support(results))


def fits_loosely(results: list[PartResult]) -> bool:
    """Whether noisy depth lies no nearer to the models than chance would put it."""
    tallies = [result.tally for result in results]
    return sum(tally.slack_used for tally in tallies) > _SUSPICIOUS_SLACK * sum(tally.fitting for tally in tallies)


def _objects_without_support(results: list[PartResult]) -> set[int]:
    doubtful = {obj_id for result in results for obj_id in result.tally.doubtful}
    return doubtful.difference(*(result.tally.borne_out for result in results))
