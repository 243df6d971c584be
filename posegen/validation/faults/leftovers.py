"""Names for failures that no hypothesis explains."""

from collections.abc import Iterator

import numpy as np

from posegen import icp
from posegen.geometry import MM, Array, pose, rotation_angle, transform
from posegen.validation.faults.hypothesis import Case, Hypothesis
from posegen.validation.faults.sightings import sightings
from posegen.validation.findings import BLANK, COUNT, ROTATION

_BY_CHECK = {
    ROTATION: ("bad-rotation", "R is not a rotation", "Store a finite, orthonormal R whose determinant is +1."),
    COUNT: (
        "corrupt",
        "The lists of labels, masks and boxes differ in length",
        "Write one entry of each for every instance.",
    ),
    BLANK: ("corrupt", "The depth image is blank", "Render or copy these frames again."),
    "float depth": ("corrupt", "The two depth images disagree", "Render or copy these frames again."),
    "model": ("wrong-object", "An obj_id has no model", "Store the number in the model's file name, or add the model."),
}


def name_by_symptom(cases: list[Case]) -> Iterator[tuple[Hypothesis, list[Case]]]:
    groups: dict[str | None, list[Case]] = {}
    for case in cases:
        checks = {failure.check for failure in case.result.failures}
        groups.setdefault(next((check for check in _BY_CHECK if check in checks), None), []).append(case)
    for check, hit in groups.items():
        result = hit[0].result
        worst = max(result.geometric, key=lambda failure: (failure.check == check, failure.pixels))
        detail = f"In frame {result.key}, {worst}."
        if check is not None:
            yield Hypothesis(*_BY_CHECK[check], detail=detail, repairable=False), hit
            continue
        if worst.instance is not None:
            detail += _size(hit[0], worst.instance)
        fix = "No known convention explains it. --html shows where labels and pixels differ."
        yield Hypothesis("pose-error", "Labels do not fit their pixels", fix, detail=detail, repairable=False), hit


def _size(case: Case, index: int) -> str:
    """How far the label is from the pose that fits the depth."""
    if not (seen := sightings(case, [index])):
        return ""
    surface, points = (
        seen[0].surface,
        seen[0].in_model(seen[0].points(seen[0].K - np.outer([*case.standard.depth_offset, 0], [0, 0, 1]))),
    )
    centre, radius = surface.mesh.centre, surface.mesh.radius

    def refine(start: Array) -> tuple[float, Array]:
        def place(numbers: Array) -> list[Array]:
            return [transform(icp.motion(numbers, centre, radius) @ start, points)]

        numbers, cost = icp.fit(place, [surface], np.zeros(6))
        return cost, icp.motion(numbers, centre, radius) @ start

    far = np.linalg.norm(points.mean(axis=0) - centre) > radius
    cost, T = refine(pose(t=centre - points.mean(axis=0)) if far else np.eye(4))
    shift, turn = (
        np.linalg.norm(transform(np.linalg.inv(T), centre) - centre) / MM,
        np.degrees(rotation_angle(T[:3, :3])),
    )
    if cost > 0.01 * radius + case.frame.depth_scale * MM:
        return f" No pose near the label fits the depth; the best is {shift:.3g} mm and {turn:.3g} degrees away."
    return f" The pose that fits the depth is {shift:.2f} mm and {turn:.2f} degrees from the label."
