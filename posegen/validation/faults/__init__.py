"""The candidate faults. Each proposer looks at failed frames and yields hypotheses, which `diagnosis` tests."""

from collections.abc import Callable, Iterator

from posegen.validation.faults import camera, depth, masks, models, pictures, poses, records
from posegen.validation.faults.hypothesis import Case, Hypothesis

Proposer = Callable[[list[Case]], Iterator[Hypothesis]]

# In order of cost, each with whether it fits numbers and so needs several failed frames.
STAGES: list[tuple[list[Proposer], bool]] = [
    ([depth.overflow], False),
    ([poses.conventions, poses.rotations, depth.scale, depth.ray_length, models.units, pictures.flips], False),
    ([records.order, records.identity, records.stale, camera.conventions], False),
    ([camera.pixel_centre, poses.combined], False),
    ([masks.redrawn], False),
    ([camera.fitted, models.frame, poses.common_offset], True),
]
