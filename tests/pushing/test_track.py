import json

import numpy as np
import pytest
from support import run

import posegen
from posegen.geometry.transforms import invert, pose, rotation, rotation_angle
from posegen.pushing.tracking.fit import Fit
from posegen.pushing.tracking.tracker import Reading


@pytest.fixture(scope="module")
def pushes(tmp_path_factory):
    folder = tmp_path_factory.mktemp("pushes")
    for axis in ("nominal", "pan=2", "camera-tilt=4", "depth-noise=1.5"):
        posegen.build(
            scene="push", axis=axis, n=60, sequence={"frames": 30}, shard_size=25, out=folder / axis, workers=1
        )
    return folder


def test_pushes_are_ordinary_shards_and_axes_are_paired(pushes):
    assert posegen.verify(pushes / "pan=2", workers=1).verdict == "verified"
    nominal, panned, tilted = (posegen.load(pushes / axis)[29] for axis in ("nominal", "pan=2", "camera-tilt=4"))
    assert nominal.meta["axis"] is None and panned.meta["axis"] == {"name": "pan", "value": 2}
    assert all(panned.stored.members[name] == nominal.stored.members[name] for name in ("camera.json", "rgb.jpg"))
    for turned in (panned.stored.believed, tilted):
        angle = np.degrees(rotation_angle((turned.T_cam_world @ invert(nominal.T_cam_world))[:3, :3]))
        assert angle == pytest.approx(4 if turned is tilted else 2)
    assert tilted.instances[0].bbox[1] > nominal.instances[0].bbox[1] + 15  # It looks higher.
    places = [invert(frame.T_cam_world) @ frame.instances[0].T_cam_obj for frame in (nominal, tilted)]
    assert (
        np.allclose(*places)
        and nominal.meta["joint_angles"] != posegen.load(pushes / "nominal")[0].meta["joint_angles"]
    )


@pytest.mark.parametrize("mask", ["segmentation", "colour"])
def test_track_reports_each_axis(pushes, tmp_path, mask):
    arguments = ["track", *map(str, sorted(pushes.iterdir())), "--mask", mask, "--json", str(tmp_path / "out.json")]
    result = run(*arguments, "--html", tmp_path / "out.html")
    assert result.exit_code == 0 and mask in result.stdout
    rows = {(row["tracker"], row["axis"]): row for row in json.loads((tmp_path / "out.json").read_text())["rows"]}
    assert len(rows) == 12 and all((row["n_scenes"], row["misses"]) == (2, 0) for row in rows.values())
    x, y, _ = rows["centroid", "nominal"]["bias_mm"]
    assert x > 4 and y < -4  # towards the camera
    assert rows["fit", "nominal"]["p95_error_mm"] < 0.5 and rows["fit", "camera-tilt"]["mean_error_mm"] < 0.5
    assert rows["fit", "pan"]["mean_error_mm"] > 40 and rows["calibrated", "pan"]["mean_error_mm"] < 0.5
    assert 0.3 < rows["fit", "depth-noise"]["mean_error_mm"] < 3


def test_track_follows_any_mesh_in_any_scene(dataset, tmp_path):
    errors = {row.subject: row.data for row in posegen.track(dataset, workers=1).rows}
    assert errors["fit"]["mean_error_3d_mm"] < 1.5 < 8 < errors["centroid"]["mean_error_3d_mm"]
    out = posegen.build(
        objects="bracket",
        n=10,
        size="320x240",
        axis="tilt=3",
        views={"roll": 0, "aim": 0},
        out=tmp_path / "tilted",
        workers=1,
    ).path
    errors = {row.subject: row.data["mean_error_3d_mm"] for row in posegen.track(out, workers=1).rows}
    assert errors["calibrated"] < 1 < 10 < errors["fit"]


def test_fit_finds_the_rotation_too(dataset):
    frame = posegen.load(dataset)[0]
    (bracket,) = (instance for instance in frame.instances if instance.name == "bracket")
    tracker = Fit(bracket.model.mesh, bracket.T_cam_obj @ pose(rotation([1, 2, 3], 0.2), [0.01, -0.005, 0.005]))
    assert tracker.update(Reading(frame.depth, bracket.mask_visib, frame.camera, np.eye(4)))
    left = invert(tracker.T_world_obj) @ bracket.T_cam_obj
    assert np.degrees(rotation_angle(left[:3, :3])) < 0.5 and np.linalg.norm(left[:3, 3]) < 0.001


def test_other_objects_are_pushed_in_drawn_rooms(tmp_path):
    settings = {"scene": "push", "n": 12, "sequence": {"frames": 2}, "workers": 1}
    frames = posegen.load(
        posegen.build(objects="block,nut", placement={"task_look": False}, out=tmp_path / "a", **settings).path
    )
    assert {frame.instances[0].name for frame in frames} == {"block", "nut"}
    assert np.ptp([frame.rgb.mean() for frame in frames]) > 20
    assert (
        posegen.load(posegen.build(axis="shape=cone", out=tmp_path / "b", **settings).path)[0].instances[0].name
        == "cone"
    )


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"objects": "puck", "axis": "mass=1"}, "does not apply here"),
        ({"scene": "push", "axis": "instruction=paraphrase"}, "does not apply here"),
        ({"scene": "push", "copies": 2}, "one object"),
        ({"scene": "push", "lighting": {"count": 2}}, "task_look = false"),
    ],
)
def test_recipes_that_would_be_ignored_are_refused(settings, message, tmp_path):
    with pytest.raises(posegen.InputError, match=message):
        posegen.build(n=1, out=tmp_path / "out", **settings)
