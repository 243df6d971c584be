"""A placement or a colour renderer is added by one entry in a table, and the build's parent process stays light."""

import numpy as np
import pytest
from hand_scenes import models_of
from support import frames_of, run_process

import posegen
from posegen.generation.building.frames import COLOUR_RENDERERS
from posegen.generation.rendering import drawable
from posegen.generation.sampling.layout import Layout
from posegen.geometry.transforms import pose
from posegen.recipe.loading import load_recipe
from posegen.recipe.placements import PLACEMENTS, Option, Placement, Reach

SMALL = {"objects": "nut", "size": "160x120", "workers": 1}


def in_a_row(request):
    poses = [pose(t=(0.06 * index, 0, 0.008)) for index in range(len(request.labelled))]
    return Layout(request.labelled, np.array([poses]))


def test_a_new_placement_takes_one_entry(tmp_path, monkeypatch):
    row = Placement(
        f"{__name__}:in_a_row", reach=lambda *_: Reach(0.05, 10.0), image_size=(200, 100), copies_look_alike=True
    )
    monkeypatch.setitem(PLACEMENTS, "row", row)
    summary = posegen.build(objects="nut", copies=3, placement={"kind": "row"}, n=3, out=tmp_path, workers=1)

    assert (summary.camera.width, summary.camera.height, summary.depth_scale) == (200, 100, 0.2)
    frame = max(frames_of(tmp_path), key=lambda frame: len(frame.obj_ids))
    instances = frame.meta["instances"]
    positions = (np.linalg.inv(frame.T_cam_world) @ frame.poses)[:, :3, 3]
    assert len(instances) > 1 and all(instance["material"] == instances[0]["material"] for instance in instances)
    assert positions == pytest.approx(np.array([(0.06 * (i["instance_id"] - 1), 0, 0.008) for i in instances]))


def test_a_placement_says_which_options_it_takes(monkeypatch):
    monkeypatch.setitem(PLACEMENTS, "tray", Placement("unused:place", requires={Option.BIN_SIZE}))
    tray = {"kind": "tray", "bin_size": [0.3, 0.2, 0.1]}
    assert load_recipe(placement=tray).placement.kind == "tray"
    with pytest.raises(posegen.InputError, match=r"a tray scene needs placement\.bin_size"):
        load_recipe(placement={"kind": "tray"})
    with pytest.raises(posegen.InputError, match=r"placement\.rest is for"):
        load_recipe(placement=tray | {"rest": "upright"})
    with pytest.raises(
        posegen.InputError, match='"trey" is not one of bin, floating, heap, mjcf, push, python, tabletop, tray'
    ):
        load_recipe(placement={"kind": "trey"})


def test_the_sensor_develops_any_colour_renderers_image(tmp_path, monkeypatch):
    class Fog:
        device = ""

        def __init__(self, recipe):
            pass

        def render(self, scene, view, centres):
            return np.full_like(centres.rgbx, 100)

    monkeypatch.setitem(COLOUR_RENDERERS, "raster", Fog)
    (frame,) = posegen.stream(**SMALL, n=1, sensor={"noise": 5}, output={"rgb": "png"})
    assert (frame.rgb.mean(), frame.rgb.std()) == pytest.approx((100, 5), abs=0.3)


def test_an_objects_layout_for_gl_is_made_once_and_again_if_damaged(tmp_path, monkeypatch):
    monkeypatch.setenv("POSEGEN_CACHE", str(tmp_path / "cache"))
    posegen.build(**SMALL, n=1, out=tmp_path / "d")
    (layout,) = tmp_path.glob("cache/*.gl.npz")
    (nut,) = models_of("nut")
    with monkeypatch.context() as patch:
        patch.delattr(drawable, "_lay_out")
        kept = drawable.cached_drawable(nut)
    layout.write_bytes(b"damaged")
    assert drawable.cached_drawable(nut).vertices.tobytes() == kept.vertices.tobytes()


def test_the_parent_of_a_build_loads_no_physics_gl_or_compiler(tmp_path):
    program = (
        "import sys, posegen\n"
        f"posegen.build(scene='push', n=2, workers=2, out={str(tmp_path / 'd')!r})\n"
        "print([name for name in ('mujoco', 'moderngl', 'numba') if name in sys.modules])"
    )
    assert run_process("-c", program).stdout == "[]\n"
