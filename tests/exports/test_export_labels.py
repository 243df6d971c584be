"""What the exports say of hidden keypoints and instances, and corners of the Python interface."""

import json
import shutil

import h5py
import numpy as np
import pytest
from support import run_process

import posegen
from posegen.exports.keypoints import SurfaceKeypoints
from posegen.geometry.facing import Facing
from posegen.geometry.transforms import invert, transform


@pytest.fixture(scope="module")
def occluded(tmp_path_factory):
    out = tmp_path_factory.mktemp("occluded") / "d"
    return posegen.build(objects="block", copies=3, axis="occlusion=0.9", n=10, size="320x240", out=out, workers=1).path


def faces_the_camera(instance):
    """For each corner of a box, whether one of its three faces does, and whether that is plain to see."""
    T, corners = instance.model.canonical(instance.T_cam_obj), instance.model.keypoints[:8]
    rays = transform(T, corners)
    cosines = -np.sign(corners - corners.mean(axis=0)) * (rays @ T[:3, :3]) / np.linalg.norm(rays, axis=1)[:, None]
    return cosines.max(axis=1) > 0, np.abs(cosines).min(axis=1) > 0.3


@pytest.mark.parametrize("depth", [True, False])
def test_the_far_corner_and_the_centre_of_a_box_are_hidden(dataset, tmp_path, depth):
    source = posegen.export("bop", dataset, tmp_path / "bop", objects="block", workers=1).path
    for folder in [] if depth else source.glob("*/*/depth"):
        shutil.rmtree(folder)
    out = posegen.export("yolo-pose", source, tmp_path / "y", keypoints="box").path
    frames, checked = posegen.load(source), []
    for path in out.glob("labels/*/*.txt"):
        (block,) = frames[path.stem].instances
        if block.visib_fract > 0.999:
            flags = np.loadtxt(path)[7::3]
            facing, plain = faces_the_camera(block)
            assert flags[8] == 1 and (flags[:8] == 1 + facing)[plain].all()
            checked += flags[:8][plain].tolist()
    assert checked.count(1) >= 3 and checked.count(2) >= 20


def test_surface_keypoints_that_face_the_camera_are_hidden_by_other_bodies_alone(occluded):
    seen = []
    for frame in posegen.load(occluded):
        for instance in frame.instances:
            keypoints = SurfaceKeypoints(instance.model)
            T = instance.T_cam_obj @ Facing.of(keypoints.points, instance.model.symmetries).symmetry(instance.T_cam_obj)
            for point, pixel, visible in zip(keypoints.points, *keypoints.observe(instance), strict=True):
                u, v = pixel.round().astype(int)
                normals = np.sign(point) * np.isclose(np.abs(point), instance.model.mesh.bounds[1], atol=1e-6)
                facing = (normals * (invert(T)[:3, 3] - point)).max() > 0.05
                if facing and 0 <= u < 320 and 0 <= v < 240:
                    gap = transform(T, point)[2] - frame.depth[v, u]
                    if gap > 0.03 or gap < 0.001:
                        assert visible == (gap < 0.001)
                        seen.append(visible)
    assert seen.count(False) > 5 and seen.count(True) > 20


def test_keypoints_behind_an_occluder_are_hidden(occluded):
    hidden = 0
    for instance in (instance for frame in posegen.load(occluded) for instance in frame.instances):
        points = transform(instance.model.canonical(instance.T_cam_obj), instance.model.keypoints)
        for point, (u, v), visible in zip(
            points, instance.keypoints().round().astype(int), instance.keypoints_visible(), strict=True
        ):
            if 0 <= u < 320 and 0 <= v < 240:
                seen = instance.frame.camera.back_project(u, v, instance.frame.depth[v, u])
                gap = np.linalg.norm(point) - np.linalg.norm(seen)
                assert not (visible and gap > 0.02) and (visible or gap > 0)
                hidden += gap > 0.08
    assert hidden > 20


@pytest.mark.parametrize("name", ["coco", "yolo-detect"])
def test_detectors_are_not_given_what_nobody_could_see(occluded, tmp_path, name):
    def count(folder, **options):
        out = posegen.export(name, occluded, tmp_path / folder, **options).path
        annotations = sum(len(json.loads(path.read_text())["annotations"]) for path in out.glob("annotations/*"))
        return annotations + sum(len(path.read_text().splitlines()) for path in out.glob("labels/*/*"))

    shown = [i for frame in posegen.load(occluded) for i in frame.instances if i.mask_visib.any()]
    plain = [i for i in shown if i.visib_fract >= 0.1 and i.mask_visib.sum() >= 10]
    assert 0 < count("default") == len(plain) < len(shown) == count("all", min_visibility=0)


def test_hdf5_without_instances_has_the_same_columns(occluded, tmp_path):
    def columns(folder, **options):
        with h5py.File(posegen.export("hdf5", occluded, tmp_path / folder, **options).path / "train.h5") as file:
            return file["instance_start"][-1], {k: (v.dtype, v.shape[1:]) for k, v in file["instances"].items()}

    assert columns("none", objects=[]) == (0, columns("all")[1])


def test_depth_noise_takes_any_float_type(dataset):
    frame, noise = posegen.load(dataset)[0], posegen.DepthNoise()
    expected = noise.apply(frame.depth, frame.K, frame.key)
    for dtype in (np.float32, np.float64):
        assert (noise.apply(frame.depth.astype(dtype), frame.K.astype(dtype), frame.key) == expected).all()


def test_every_name_imports_without_pytorch():
    result = run_process("-c", "import sys; sys.modules['torch'] = None\nfrom posegen import *\nEstimator('m')")
    assert "InputError: the estimator needs PyTorch" in result.stderr
