"""Conventions of the shipped meshes: another unit or up-axis than the rendered ones had."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from posegen.data.stored import StoredFrame
from posegen.geometry.arrays import Array
from posegen.geometry.transforms import pose, rotation_angle
from posegen.validation.checking.plausibility import WorldScale
from posegen.validation.diagnosing.cases import Case, CaseSet
from posegen.validation.diagnosing.faults.conventions import LIKELIEST_TURNS, UNIT_FACTORS, significant
from posegen.validation.diagnosing.faults.poses import linear_change
from posegen.validation.diagnosing.hypothesis import Hypothesis

MODEL_FRAME_CLAIM = "The shipped mesh has another origin, axes or scale than the rendered one"
MODEL_FRAME_FIX = "Ship the mesh as it was rendered. Importers often recentre a mesh or turn its up-axis."


def units(case_set: CaseSet) -> Iterator[Hypothesis]:
    """The models are not in millimetres."""
    for objects in case_set.scopes():
        ids = objects or case_set.failed[0].shipped.ids()
        models = case_set.failed[0].models
        sizes = (WorldScale(2 * models[obj_id].radius, 0) for obj_id in ids if obj_id in models)
        implausible = bool(objects) and not any(size.is_plausible for size in sizes)
        for name, factor in UNIT_FACTORS.items():
            claim = f"The models are in {name}, not millimetres,"
            maps = dict.fromkeys(ids, pose(factor * np.eye(3)))
            fix = f"Multiply their vertices by {factor:g}."
            yield Hypothesis("units", claim, fix, model_maps=maps, lone=implausible)


def up_axis(case_set: CaseSet) -> Iterator[Hypothesis]:
    """The models are turned so that their axes change places."""
    for objects in case_set.scopes():
        ids = objects or case_set.failed[0].shipped.ids()
        for R in LIKELIEST_TURNS[1:]:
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
            return frame.replace(depth_scale=significant(frame.depth_scale * factor, 12))
        return frame

    if depth_too:
        what = "Translations, models and depth are all"
        keys = "cam_t_m2c, depth_scale"
    else:
        what = "Both the translations and the models are"
        keys = "cam_t_m2c"
    return Hypothesis(
        "units",
        f"{what} in {name}, not millimetres,",
        f"Multiply {keys} and the models' vertices by {factor:g}.",
        undo,
        dict.fromkeys(case.shipped.ids(), pose(factor * np.eye(3))),
        camera_changes=(linear_change(on_t=factor * np.eye(3)),),
        kinds_changed=2,
    )


def all_but_the_models(case_set: CaseSet) -> Iterator[Hypothesis]:
    """The translations and the depth are in one unit that is not BOP's."""
    for name, factor in UNIT_FACTORS.items():
        yield replace(
            with_translations(case_set.failed[0], name, depth_too=True),
            claim=f"Translations and depth are in {name}, not millimetres,",
            fix=f"Multiply cam_t_m2c and depth_scale by {factor:g}.",
            model_maps={},
        )


def _axis_name(vector: Array) -> str:
    axis = int(np.abs(vector).argmax())
    sign = "-" if vector[axis] < 0 else ""
    return sign + "xyz"[axis]
