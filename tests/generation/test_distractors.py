"""No distractor resembles a labelled object."""

import numpy as np
import pytest
import trimesh
from hand_scenes import OFF_CENTRE, models_of
from scipy.spatial.transform import Rotation

from posegen.generation.sampling import distractors
from posegen.generation.sampling.sampler import draw_scene
from posegen.geometry.transforms import pose
from posegen.recipe.loading import load_recipe

TURNED = pose(Rotation.random(random_state=1).as_matrix(), (5, -300, 20))
PARTS = {  # the mesh, the solid that it resembles, and its sides in millimetres
    "tube": (trimesh.creation.annulus(12, 20, 40), "ring", (40, 40, 40)),
    "thin tube": (trimesh.creation.annulus(19, 20, 40), "ring", (40, 40, 40)),
    "turned tube": (trimesh.creation.annulus(14, 20, 30, transform=TURNED), "ring", (40, 40, 30)),
    "turned carton": (trimesh.creation.box((90, 60, 50), TURNED), "box", (90, 60, 50)),
}


def clutter(models, scenes=150):
    """Each scene's distractors, as their solids and sides."""
    recipe = load_recipe(placement={"rest": "upright", "distractors": 6})
    names = {distractors._solid(name)[0]: name for name in distractors.SOLIDS}
    drawn = [draw_scene(recipe, OFF_CENTRE, models, index) for index in range(scenes)]
    bodies = [body for scene in drawn for body in scene.first.bodies if body.obj is None]
    return [(names[body.mesh], (body.half * 2000).tolist()) for body in bodies]


@pytest.mark.parametrize("part", PARTS)
def test_twins_are_replaced_and_other_distractors_stay(part, tmp_path, monkeypatch):
    mesh, solid, sides = PARTS[part]
    mesh.export(tmp_path / "part.stl")
    models = models_of([{"source": str(tmp_path / "part.stl"), "symmetries": "none"}], units="mm")
    after = clutter(models)
    monkeypatch.setattr(distractors, "is_twin", lambda *_: False)
    before = clutter(models)

    def twins(found):
        return [own for name, own in found if name == solid and np.abs(np.log(np.divide(own, sides))).max() < 0.22]

    assert len(twins(before)) > 1 and not twins(after)
    assert {old[0] for old, new in zip(before, after, strict=True) if old != new} == {solid}
    assert any(name == solid for name, _ in after)


def test_an_object_like_no_solid_changes_no_distractor(monkeypatch):
    models = models_of("bracket")
    after = clutter(models, 50)
    monkeypatch.setattr(distractors, "is_twin", lambda *_: False)
    assert clutter(models, 50) == after
