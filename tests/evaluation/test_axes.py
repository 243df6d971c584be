import json

import cv2
import numpy as np
import pytest
from browser import inspect_page
from support import run
from test_score import results_of

import posegen
from posegen.conditions import ESTIMATOR_AXES, expand
from posegen.geometry.transforms import invert

SETTINGS = {"objects": "bracket,puck", "n": 10, "size": "200x150", "workers": 1, "placement": {"distractors": 1}}


@pytest.fixture(scope="module")
def nominal():
    return list(posegen.stream(**SETTINGS))


def world_poses(frame):
    return {i.instance_id: invert(frame.T_cam_world) @ i.T_cam_obj for i in frame.instances}


@pytest.mark.parametrize("condition", {c.axis: c for c in expand([], ESTIMATOR_AXES)}.values(), ids=str)
def test_each_axis_is_valid_paired_and_changes_only_its_own_members(condition, nominal):
    changed = set()
    for before, after in zip(nominal, posegen.stream(axis=str(condition), **SETTINGS), strict=True):
        assert after.meta["axis"] == condition.as_meta()
        assert all(np.allclose(T, world_poses(after)[name]) for name, T in world_poses(before).items())
        changed |= {name for name, data in before.stored.members.items() if data != after.stored.members[name]}
    if condition.axis in ("tilt", "pan", "roll", "focal", "depth-noise"):
        assert changed == {"meta.json"}
    elif condition.axis in ("colour", "material", "lighting", "noise", "blur"):
        assert changed == {"meta.json", "rgb.jpg"}
    else:
        assert "mask_visib.json" in changed and ("camera.json" in changed) != (condition.family == "embodiment")


def test_the_axes_do_what_their_values_say(nominal):
    def measured(axis, value):
        frames = nominal if axis is None else posegen.stream(axis=axis, **SETTINGS)
        return np.median([value(frame) for frame in frames])

    def distance(frame):
        return np.linalg.norm(frame.stored.poses[:, :3, 3].mean(axis=0))

    def hue(frame):
        (puck,) = (instance for instance in frame.instances if instance.name == "puck")
        return np.median(cv2.cvtColor(frame.rgb, cv2.COLOR_RGB2HSV)[..., 0][puck.mask]) * 2

    def least_visible(frame):
        return min(instance.visib_fract for instance in frame.instances)

    def column(frame):
        return np.mean([instance.keypoints()[-1, 0] for instance in frame.instances])

    assert measured("distance=10", distance) == pytest.approx(10 * measured(None, distance), rel=0.05)
    assert measured("colour=120", hue) - measured(None, hue) == pytest.approx(120, abs=12)
    assert measured("position=0.3", column) - measured(None, column) == pytest.approx(60, abs=6)
    assert (
        measured("elevation=20", lambda frame: frame.T_cam_world[2, 2])
        < measured(None, lambda f: f.T_cam_world[2, 2]) - 0.1
    )
    assert measured(None, least_visible) > 0.9
    assert all(0.35 < measured(axis, least_visible) < 0.6 for axis in ("occlusion=0.5", "arm=0.5"))


def test_your_own_results_by_axis(dataset, tmp_path):
    common = ["axes", dataset, "--out", tmp_path / "sets", "--axis", "blur=3", "--n", 10, "--workers", 1]
    assert "write blur=3.csv" in run(*common).stdout
    test, training = posegen.load(tmp_path / "sets/nominal")[0], posegen.load(dataset)[0]
    assert np.array_equal(test.K, training.K) and not np.array_equal(test.rgb, training.rgb)
    results_of(tmp_path / "sets/nominal", tmp_path / "nominal.csv")
    assert "lacks blur=3.csv" in run(*common, "--results", tmp_path).stderr
    results_of(tmp_path / "sets/blur=3", tmp_path / "blur=3.csv", lambda i: None if i.name == "puck" else i.T_cam_obj)
    assert (
        run(*common, "--results", tmp_path, "--json", tmp_path / "a.json", "--html", tmp_path / "a.html").exit_code == 0
    )
    rows = {(row["object"], row["axis"]): row for row in json.loads((tmp_path / "a.json").read_text())["rows"]}
    assert (rows["puck", "blur"]["change"], rows["block", "blur"]["change"], rows["all", "nominal"]["ar"]) == (-1, 0, 1)
    page = inspect_page(tmp_path / "a.html", tmp_path)
    assert "an estimator reads no text" in page["text"] and "polyline" in page["tags"] and page["fetched"] == 0
    assert "seed was 1000000 and is 5" in run(*common, "--seed", 5).stderr


def test_a_dataset_stands_in_for_its_mesh_files(tmp_path):
    import trimesh

    trimesh.creation.box((3, 2, 1)).export(tmp_path / "part.stl")
    data = posegen.build(
        objects=["puck", tmp_path / "part.stl"], units="in", n=1, size="160x120", out=tmp_path / "d"
    ).path
    (tmp_path / "part.stl").unlink()
    posegen.axes(data, out=tmp_path / "sets", axis="nominal", n=1)
    sizes = [
        [(m.obj_id, m.name, round(m.diameter, 6)) for m in posegen.load(d).models()]
        for d in (data, tmp_path / "sets/nominal")
    ]
    assert sizes[0] == sizes[1]
