"""The simulated stereo camera, against the geometry that it should obey, and its depth's way through a dataset."""

import logging
from dataclasses import replace

import cv2
import numpy as np
import pytest
from hand_scenes import GREY, looking, obstacle, scene_of
from support import files, frames_of, members_of, run, write_tar

import posegen
from posegen.generation.objects import shapes
from posegen.generation.rendering.renderer import render_geometry
from posegen.generation.sampling.rig import Rig
from posegen.generation.scene import Body, Material
from posegen.generation.stereo.device import StereoCamera
from posegen.generation.stereo.sensor import measure
from posegen.geometry.camera import Camera
from posegen.geometry.transforms import pose, rotation
from posegen.recipe.schema import DepthSensor

CAMERA = Camera.from_fov(24, 200, 150)
SMALL = {"width": 288, "height": 192, "fov": 28, "dots": 700, "disparities": 80}
OBJECTS = ["puck", {"source": "block", "material": "glass"}]
RECIPE = {"objects": OBJECTS, "size": "160x120", "n": 2, "workers": 1, "views": {"fov": 24, "distance": 0.6}}
MEMBER = "000000_000000.depth_sensor.png"


def from_above(height, *bodies, **keys):
    """The measured and the exact depth."""
    device = StereoCamera.of(DepthSensor(**SMALL | keys), Rig([]))
    scene = replace(scene_of(*bodies), shadowed=(np.zeros(3), 0.5))
    view = looking([0, 0, height], [0, 0, 0], CAMERA, up=(0, 1, 0))
    measured = measure(scene, view, device, pose(t=[device.offset, 0, 0]), np.random.default_rng(0))
    return measured, render_geometry(scene, view)[0]


def error_of(frame):
    known = frame.sensor_depth > 0
    assert known.mean() > 0.5
    return np.median(np.abs(frame.sensor_depth[known] / frame.exact_depth[known] - 1))


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    return posegen.build(**RECIPE, depth_sensor=SMALL, out=tmp_path_factory.mktemp("stereo") / "built").path


@pytest.mark.parametrize("baseline", [0.04, 0.08])
def test_the_shadow_is_as_wide_as_the_baseline_implies(baseline):
    measured, _ = from_above(1.0, obstacle([0.03, 0.1, 1e-4], [0.05, 0, 0.5]), baseline=baseline, offset=0)
    implied = CAMERA.K[0, 0] * baseline * (1 / 0.5 - 1 / 1.0)
    assert (measured[40:110, 45:135] == 0).sum(axis=1).mean() == pytest.approx(implied, abs=4)
    assert (measured[40:110, 135:] == 0).sum(axis=1).mean() < 5


def test_noise_grows_with_the_square_of_the_range():
    ranges = [0.5, 0.8, 1.3, 2.0]
    middles = [from_above(height)[0][20:-20, 60:-20] for height in ranges]
    errors = [middle[middle > 0] - height for middle, height in zip(middles, ranges, strict=True)]
    assert np.polyfit(np.log(ranges), np.log(list(map(np.std, errors))), 1)[0] == pytest.approx(2, abs=0.35)
    assert abs(errors[0].mean()) < 0.001


def test_polished_metal_and_black_have_more_holes_than_matt_parts():
    def holes(material):
        turns = {-0.04: rotation([1, 0.3, 0], 0.5), 0.07: rotation([0.2, 1, 0], -0.6)}
        block = shapes.box([0.04, 0.07, 0.015])
        measured, exact = from_above(0.7, *(Body(block, pose(R, [x, 0, 0.04]), material) for x, R in turns.items()))
        return np.mean(measured[exact < 0.699] == 0)

    matt = holes(GREY)
    assert holes(Material(np.full(3, 0.8), roughness=0.1, metallic=1)) > max(3 * matt, 0.3)
    assert holes(Material(np.full(3, 0.05), roughness=0.3)) > 2 * matt


def test_the_floor_seems_raised_through_glass_as_refraction_has_it():
    glass = Material(np.ones(3), roughness=0, transmission=1, ior=1.5)
    measured, _ = from_above(0.6, Body(shapes.box([0.1, 0.1, 0.03]), pose(t=[0, 0, 0.04]), glass))
    assert np.median(measured[30:120, 60:160]) == pytest.approx(0.6 - 0.06 * (1 - 1 / 1.5), abs=0.002)


def test_without_a_projector_a_plain_floor_has_no_depth():
    assert np.mean(from_above(0.6, dots=0)[0] > 0) < 0.05


def test_it_adds_one_member_that_any_order_of_frames_repeats(built):
    plain = list(posegen.stream(**RECIPE))
    for frame, without in zip(posegen.load(built), plain, strict=True):
        members = dict(frame.stored.members)
        del members["depth_sensor.png"]
        assert members == dict(without.stored.members) and without.sensor_depth is None
        assert error_of(frame) < 0.01 and frame.depth is frame.exact_depth
    (second,) = posegen.stream(**RECIPE | {"n": 1}, start=1, depth_sensor=SMALL, sensor_depth=True)
    assert np.array_equal(second.depth, frame.sensor_depth)
    assert np.array_equal(posegen.load(built, sensor_depth=True)[1].depth, frame.sensor_depth)


def test_a_rig_has_its_depth_cameras_depth_through_every_lens():
    common = {"fx": 300, "fy": 300, "cx": 99.5, "cy": 74.5, "width": 200, "height": 150}
    beside = pose(rotation([0, 0, 1], 0.3), [0.02, 0.01, 0])
    rig = [common | {"distortion": [-0.4, 0.1, 0, 0]}, common | {"kind": "depth", "T_rig_cam": beside}]
    settings = {"objects": "block", "views": {"distance": 0.6}, "n": 2, "workers": 1, "sensor_depth": True}
    colour, depth = posegen.stream(**settings, camera=rig, depth_sensor={"dots": 500, "disparities": 48})
    assert max(map(error_of, (colour, depth, colour.rectified()))) < 0.01
    registered = colour.registered_depth()
    both = (registered > 0) & (colour.depth > 0)
    assert np.median(np.abs(registered - colour.depth)[both]) < 1e-4
    with pytest.raises(posegen.InputError, match=r"Remove depth_sensor\.fov"):
        posegen.stream(**settings, camera=rig, depth_sensor={"fov": 50})


def test_what_cannot_give_sensor_depth_says_so(built, dataset, tmp_path, caplog):
    for call, words in [
        (lambda: posegen.load(dataset, sensor_depth=True), "holds no sensor depth"),
        (lambda: posegen.export("bop", dataset, tmp_path / "a", sensor_depth=True), "holds no sensor depth"),
        (lambda: posegen.export("coco", built, tmp_path / "a", sensor_depth=True), "holds no depth"),
        (lambda: posegen.load(built, sensor_depth=True, depth_noise=True), "not both"),
        (lambda: posegen.stream(**RECIPE, sensor_depth=True), "needs a stereo camera"),
        (lambda: posegen.stream(**RECIPE, depth_sensor="d455"), "d405, d415, d435"),
    ]:
        with pytest.raises(posegen.InputError, match=words):
            call()
    with caplog.at_level(logging.WARNING, "posegen"):
        next(posegen.stream(**RECIPE, depth_sensor=SMALL | {"disparities": 16}))
    assert "nothing nearer than 1.38 m" in caplog.text


@pytest.mark.parametrize("image", [None, np.ones((12, 16), np.uint16), np.ones((120, 160), np.uint8)])
def test_a_damaged_member_is_reported_without_checksums(built, tmp_path, image):
    members = dict(members_of(built / "shard-000000.tar"))
    members[MEMBER] = members[MEMBER][:500] if image is None else cv2.imencode(".png", image)[1].tobytes()
    write_tar(tmp_path / "shard.tar", [(name, data) for name, data in members.items() if "." in name])
    (fault,) = posegen.verify(tmp_path / "shard.tar", models=built / "models", workers=1).faults
    assert fault.id == "corrupt" and "depth_sensor.png" in fault.message


@pytest.mark.parametrize("layout", ["bop", "foundationpose"])
def test_an_export_holds_it_and_verifies_though_a_part_is_glass(built, tmp_path, layout):
    out = tmp_path / layout
    assert run("export", layout, built, out, "--sensor-depth", "--workers", 1).exit_code == 0
    expected = posegen.load(built)[0].sensor_depth
    steps = 1e4 if layout == "bop" else 1e3
    assert np.abs(cv2.imread(str(min(out.rglob("depth/000000.png"))), -1) / steps - expected).max() < 0.6 / steps
    assert np.abs(posegen.load(out)[0].depth - expected).max() < 0.6 / steps
    assert posegen.verify(out, profile="sensor", workers=1).ok


def test_the_viewer_shows_it(built, tmp_path):
    page = posegen.view(built, tmp_path / "page.html", frames=1)
    assert '"sensor_depth":{"picture"' in page.read_text().replace(" ", "")
    cell = cv2.imread(str(page.with_suffix(".png")))[:, 160:]
    assert np.array_equal(cell.any(axis=2), posegen.load(built, sensor_depth=True)[0].depth > 0)


def test_a_repair_keeps_it(built, tmp_path):
    assert run("inject", "image-flip", built, tmp_path / "flipped", "--workers", 1).exit_code == 0
    assert files(tmp_path / "flipped") != files(built)
    assert run("repair", tmp_path / "flipped", tmp_path / "mended", "--workers", 1).exit_code == 0
    for mended, frame in zip(frames_of(tmp_path / "mended"), frames_of(built), strict=True):
        assert np.array_equal(mended.sensor_depth, frame.sensor_depth)
