"""Conventions of the shipped meshes: another unit or up-axis than the rendered ones had."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from posegen.data.stored import StoredFrame
from posegen.geometry.arrays import Array
from posegen.geometry.transforms import pose, rotation_angle
from posegen.validation.checking.plausibility import WorldScale
from posegen.validation.diagnosing.cases import Case, CaseSet
from posegen.validation.diagnosing.faults.poses import AXIS_TURNS, UNIT_FACTORS, linear_change
from posegen.validation.diagnosing.hypothesis import Hypothesis

# The identity, the quarter turns about x that swap y-up and z-up, the other quarter turns, and the rest.
TURNS = sorted(AXIS_TURNS, key=lambda R: (round(rotation_angle(R), 3) > 1.6, R[0, 0] != 1, -np.trace(R)))
MODEL_FRAME_CLAIM = "The shipped mesh has another origin, axes or scale than the rendered one"
MODEL_FRAME_FIX = "Ship the mesh as it was rendered. Importers often recentre a mesh or turn its up-axis."


def units(sample: CaseSet) -> Iterator[Hypothesis]:
    for objects in sample.scopes():
        ids = objects or sample.failed[0].shipped.ids()
        models = sample.failed[0].models
        too_small = bool(objects) and not any(
            WorldScale(2 * models[i].radius, 0).is_plausible for i in ids if i in models
        )
        for name, factor in UNIT_FACTORS.items():
            claim = f"The models are in {name}, not millimetres,"
            maps = dict.fromkeys(ids, pose(factor * np.eye(3)))
            yield Hypothesis("units", claim, f"Multiply their vertices by {factor:g}.", model_maps=maps, lone=too_small)


def up_axis(sample: CaseSet) -> Iterator[Hypothesis]:
    for objects in sample.scopes():
        ids = objects or sample.failed[0].shipped.ids()
        for R in TURNS[1:]:
            degrees = np.degrees(rotation_angle(R))
            images = ", ".join(f"{old} to {_axis_name(new)}" for old, new in zip("xyz", R.T, strict=True))
            detail = f"It fits once it is turned by {degrees:.0f} degrees, which takes {images}."
            maps = dict.fromkeys(ids, pose(R))
            yield Hypothesis(
                "model-frame", MODEL_FRAME_CLAIM, MODEL_FRAME_FIX, model_maps=maps, detail=detail, objects=objects
            )


def with_translations(case: Case, name: str, depth_too: bool = False) -> Hypothesis:
    """The models and the translations are in one unit that is not BOP's."""
    factor = UNIT_FACTORS[name]

    def undo(case: Case) -> StoredFrame:
        poses = case.frame.poses.copy()
        poses[:, :3, 3] *= factor
        frame = case.frame.replace(poses=poses)
        if depth_too and frame.stored_depth is not None:
            return frame.replace(depth_scale=float(f"{frame.depth_scale * factor:.12g}"))
        return frame

    what = "Translations, models and depth are all" if depth_too else "Both the translations and the models are"
    return Hypothesis(
        "units",
        f"{what} in {name}, not millimetres,",
        f"Multiply cam_t_m2c{', depth_scale' * depth_too} and the models' vertices by {factor:g}.",
        undo,
        dict.fromkeys(case.shipped.ids(), pose(factor * np.eye(3))),
        camera_changes=(linear_change(on_t=factor * np.eye(3)),),
        kinds_changed=2,
    )


def all_but_the_models(sample: CaseSet) -> Iterator[Hypothesis]:
    for name, factor in UNIT_FACTORS.items():
        yield replace(
            with_translations(sample.failed[0], name, depth_too=True),
            claim=f"Translations and depth are in {name}, not millimetres,",
            fix=f"Multiply cam_t_m2c and depth_scale by {factor:g}.",
            model_maps={},
        )


def _axis_name(vector: Array) -> str:
    axis = int(np.abs(vector).argmax())
    return f"{'-' if vector[axis] < 0 else ''}{'xyz'[axis]}"
