"""The candidate faults. Each proposer looks at a `CaseSet` and yields hypotheses, which are then tested."""

from collections.abc import Callable, Iterator

from posegen.validation.diagnosing.cases import CaseSet
from posegen.validation.diagnosing.faults import (
    camera,
    depth,
    distortion,
    identity,
    masks,
    model_frame,
    models,
    pictures,
    poses,
    records,
)
from posegen.validation.diagnosing.hypothesis import Hypothesis

Proposer = Callable[[CaseSet], Iterator[Hypothesis]]

# The simplest first. A later stage is tried only if no earlier one explains the frame.
STAGES: list[list[Proposer]] = [
    [poses.conventions, poses.rotations, depth.round_scale, depth.ray_length, models.units, pictures.flips],
    [records.order, identity.wrong_ids, records.stale, camera.conventions, distortion.conventions, models.up_axis],
    [camera.pixel_centre, poses.combined, models.all_but_the_models],
    [masks.redrawn, records.boxes],
]
# These fit numbers to the data. They are slow, and are tried last.
FITTED: list[Proposer] = [depth.fitted_scale, camera.fitted, distortion.fitted, model_frame.fitted, poses.common_offset]
