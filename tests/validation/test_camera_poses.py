"""Camera poses that disagree are told from objects that move."""

from dataclasses import replace

import numpy as np
import pytest
from support import as_scenewise, frames_of

import posegen
from posegen.geometry.transforms import pose, rotation
from posegen.validation.checking.camera_poses import WorldView, wrong_cameras
from posegen.validation.checking.profiles import load_profile

OBJECTS = np.array([pose(t=[0.1, 0, 0]), pose(rotation([0, 1, 0], 1), [-0.1, 0.05, 0])])


def views(motion=lambda step: np.eye(4), orbit=0.1):
    cameras = [pose(rotation([0, 0, 1], orbit * step), [0, 0.1, 1]) for step in range(10)]
    return [
        WorldView(f"0_{step}", T, ((1, 0), (2, 0)), T @ motion(step) @ OBJECTS, still=False)
        for step, T in enumerate(cameras)
    ]


@pytest.mark.parametrize("profile", ["synthetic", "sensor"])
@pytest.mark.parametrize(
    "scene",
    [
        views(lambda step: pose(t=[0, 0, -0.005 * step**2])),
        views(lambda step: pose(rotation([0, 0, 1], 0.3 * step)), orbit=0),
        views(lambda step: np.array([pose(t=[0.02 * step, 0, 0]), pose(t=[0, 0.03 * step, 0])])),
        views(lambda step: pose(rotation([1, 0, 0], 0.005 * (step % 2)), [0.004 * (step % 3), 0, 0])),
    ],
    ids=["fall", "turntable", "slide", "imprecise"],
)
def test_real_motion_and_small_errors_pass(scene, profile):
    assert wrong_cameras(scene, load_profile(profile)) == {}


@pytest.mark.parametrize("place", [0, 4, 9])
def test_the_one_view_that_disagrees_is_named(place):
    scene = views()
    scene[place] = replace(scene[place], T_cam_world=pose(t=[0.06, 0, 0]) @ scene[place].T_cam_world)
    ((key, text),) = wrong_cameras(scene, load_profile("sensor")).items()
    assert key == f"0_{place}" and "60 mm and 0.0 degrees" in text


def test_one_wrong_view_in_a_folder_of_several_scenes(dataset, tmp_path):
    bop = as_scenewise(dataset, tmp_path / "bop")
    broken = posegen.inject("camera-pose:shift", bop, tmp_path / "broken", frames=1)
    pairs = zip(frames_of(bop), frames_of(broken), strict=True)
    changed = [a.key for a, b in pairs if not np.allclose(a.T_cam_world, b.T_cam_world)]
    (fault,) = posegen.verify(broken).faults
    assert (fault.id, fault.keys) == ("camera-pose", changed)


def test_one_object_is_enough_where_the_scene_is_known_to_be_still(tmp_path):
    built = posegen.build(objects="bracket", n=5, size="160x120", workers=1, out=tmp_path / "data").path
    (fault,) = posegen.verify(posegen.inject("camera-pose", built, tmp_path / "broken")).faults
    assert (fault.id, fault.frames) == ("camera-pose", 5)
