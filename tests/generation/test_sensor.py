"""The camera model and antialiasing, against supersampling in space and time."""

from dataclasses import replace

import cv2
import numpy as np
import pytest
from hand_scenes import body, looking, models_of, scene_of
from scipy.linalg import expm

import posegen
from posegen.errors import InputError
from posegen.generation.objects import shapes
from posegen.generation.rendering import tone
from posegen.generation.rendering.antialiasing import antialias
from posegen.generation.rendering.colour import Rasteriser
from posegen.generation.rendering.motion_blur import find_streaks
from posegen.generation.rendering.renderer import render
from posegen.generation.rendering.sensor import develop
from posegen.generation.sampling.motion import _logarithm
from posegen.generation.scene import Body, Material, Motion, View
from posegen.geometry.camera import Camera, intrinsics
from posegen.geometry.lens import lens_of
from posegen.geometry.transforms import pose, rotation
from posegen.recipe.loading import load_recipe
from posegen.recipe.schema import Recipe
from posegen.validation.checking.picture_quality import Intent

PINHOLE = Camera(intrinsics(170.0, 165.0, 83.3, 57.8), 160, 120)
BARREL = replace(PINHOLE, lens=lens_of("opencv", [-0.3, 0.1, 0, 0]))
CAMERAS = pytest.mark.parametrize("camera", [PINHOLE, BARREL], ids=["pinhole", "lens"])
SMALL = {"objects": "block", "size": "160x120", "workers": 1, "output": {"rgb": "png"}}
STILL = np.zeros((4, 4))


def rms(picture, true, where=...):
    return np.sqrt(np.mean((picture[..., :3].astype(float) - true[..., :3])[where] ** 2))


def two_blocks():
    """A labelled block, and a bright distractor that hides part of it."""
    (block,) = models_of("block")
    T = pose(rotation([1, 2, 3], 0.7), [0.03, -0.04, 0.04])
    distractor = Body(shapes.box([0.02, 0.015, 0.02]), T, Material(np.array([0.95, 0.9, 0.1])), solid=True)
    return scene_of(body(block, pose(rotation([0, 0, 1], 0.4), [0, 0, 0.03])), distractor)


def watching(camera):
    return looking([0.03, -0.22, 0.16], [0, 0, 0.03], camera)


@CAMERAS
def test_antialiasing_approaches_many_samples_on_labelled_bodies_and_distractors(camera):
    scene, view = two_blocks(), watching(camera)
    images = render(scene, view)
    jagged, depth, ids = images.rgbx.copy(), images.depth.copy(), images.ids.copy()
    true = Rasteriser(Recipe(samples=24)).render(scene, view, images)
    smooth = Rasteriser(Recipe()).render(scene, view, images)
    labelled = cv2.dilate(ids, np.ones((3, 3))) > 0
    for where in (labelled, ~labelled):
        assert rms(smooth, true, where) < 0.75 * rms(jagged, true, where)
    assert np.array_equal(images.depth, depth)
    assert np.array_equal(images.ids, ids)


def test_a_crease_is_placed_where_its_two_planes_meet():
    across = np.tile(np.arange(32.0), (16, 1))
    depth = (1 + np.abs(across - 15.2) / 170).astype(np.float32)
    picture = np.dstack([np.where(across < 15.2, 0, 200).astype(np.uint8)] * 4)
    antialias(picture, depth, np.zeros((16, 32), np.uint16), PINHOLE)
    assert picture[8, 14:17, 0] == pytest.approx([0, 60, 200], abs=1)


def test_an_unlabelled_sheet_on_the_floor_is_antialiased():
    scene = two_blocks()
    sheet = Body(shapes.box([0.1, 0.1, 1e-4]), pose(rotation([0, 0, 1], 0.3), [0, 1, 1e-4]), Material(np.zeros(3)))
    scene, view = replace(scene, bodies=[*scene.bodies, sheet]), looking([0, 0.8, 0.5], [0, 1, 0], PINHOLE)
    true, smooth = (Rasteriser(Recipe(samples=n)).render(scene, view, render(scene, view)) for n in (24, 1))
    assert rms(smooth, true) < 0.6 * rms(render(scene, view).rgbx, true)


@pytest.mark.parametrize("radius", [4.3, 30.7])
def test_antialiasing_keeps_an_outline_in_place(radius):
    v, u = np.indices((120, 160))
    mask = np.hypot(u - 80.3, v - 60.1) < radius
    picture = np.dstack([255 * mask.astype(np.uint8)] * 4)
    antialias(picture, np.where(mask, 1, 2).astype(np.float32), mask.astype(np.uint16), PINHOLE)
    cover = picture[..., 0] / 255
    assert np.count_nonzero(cover % 1) > 3 * radius
    assert abs(cover.sum() - mask.sum()) / (2 * np.pi * radius) < 0.1
    assert [np.average(axis, weights=cover) for axis in (u, v)] == pytest.approx(
        [u[mask].mean(), v[mask].mean()], abs=0.1
    )


@CAMERAS
def test_antialiasing_leaves_the_texture_of_smooth_surfaces_alone(camera):
    images = render(two_blocks(), looking([0, 0.5, 1], [0, 1.2, 0], camera))  # It sees the floor alone.
    texture = np.random.default_rng(0).integers(0, 256, images.rgbx.shape, np.uint8)
    picture = texture.copy()
    antialias(picture, images.depth, images.ids, camera)
    assert np.array_equal(picture, texture)


def test_antialiasing_is_the_default_and_changes_only_colour_at_edges():
    (smooth,), (jagged,) = (posegen.stream(**SMALL, n=1, **keys) for keys in ({}, {"antialias": False}))
    assert 0 < (smooth.rgb != jagged.rgb).any(axis=2).mean() < 0.15
    assert np.array_equal(smooth.depth, jagged.depth)


def test_the_tone_curve_is_undone_exactly():
    levels = np.dstack([np.arange(256, dtype=np.uint8).reshape(16, 16)] * 4)
    assert np.array_equal(tone.encode(tone.decode(levels), np.ones(3))[..., :3], levels[..., :3])
    extremes = np.array([[[np.nan, -1, np.inf]]], np.float32)
    assert tone.encode(extremes, np.ones(3))[0, 0, :3].tolist() == [0, 0, 255]


@pytest.mark.parametrize(
    "settings", [{}, {"vignetting": 0.5, "blur": 1.0, "shot_noise": 0.03, "read_noise": 0.002, "noise": 2.0}]
)
def test_linear_light_and_the_shaders_pixels_give_the_same_picture(settings):
    scene, plain = two_blocks(), watching(PINHOLE)
    view = replace(plain, gain=np.array([1.7, 1.2, 0.5]), **settings)
    # Dim, it stays below the tone curve's shoulder, where the curve is a plain power.
    light = ((render(scene, replace(plain, gain=np.full(3, 0.3))).rgbx[..., :3] / 255) ** 2.2 / 0.3).astype(np.float32)
    pictures = [develop(colour, view, np.random.default_rng(0)) for colour in (light, render(scene, view).rgbx)]
    assert rms(*pictures) < 1


@pytest.mark.parametrize("mono", [False, True])
@pytest.mark.parametrize("light", [0.03, 0.2, 0.8])
def test_noise_has_the_variance_of_shot_and_read_noise_whatever_the_blur(light, mono):
    view = View(PINHOLE, pose(), shot_noise=0.03, read_noise=0.004, blur=2.0, mono=mono)
    picture = develop(np.full((120, 160, 3), light, np.float32), view, np.random.default_rng(0))
    read = tone.light_by_level()[np.atleast_3d(picture)[..., :3]]
    assert read.mean() == pytest.approx(light, rel=0.02)
    assert read.std() == pytest.approx(np.sqrt(0.03**2 * light + 0.004**2), rel=0.05)


def test_vignetting_takes_its_share_from_the_corner_farthest_from_the_principal_point():
    picture = develop(np.full((120, 160, 3), 0.5, np.float32), View(PINHOLE, pose(), vignetting=0.6))
    light = tone.decode(picture)[..., 0]
    assert (light[58, 83], light[-1, 0], light.min()) == pytest.approx((0.5, 0.2, 0.2), abs=0.005)


SLIDE = _logarithm(pose(t=[0.02, 0, 0.005]))
ORBIT = _logarithm(pose(rotation([0, 0, 1], 0.12), [0.006, 0, 0]))


@CAMERAS
@pytest.mark.parametrize(
    "motion",
    [Motion(STILL, [SLIDE, STILL]), Motion(STILL, [STILL, SLIDE]), Motion(ORBIT, [STILL, STILL])],
    ids=["behind", "unlabelled", "camera"],
)
def test_motion_blur_approaches_the_mean_of_many_instants(camera, motion):
    scene = two_blocks()
    scene = replace(scene, bodies=[replace(each, casts_shadow=False) for each in scene.bodies], lights=[])
    view = replace(watching(camera), shutter=1.0)
    instants = []
    for time in (np.arange(12) + 0.5) / 12 - 0.5:
        moved = zip(scene.bodies, motion.bodies, strict=True)
        bodies = [replace(each, T_world_obj=expm(time * twist) @ each.T_world_obj) for each, twist in moved]
        seen = replace(view, T_world_cam=expm(time * motion.camera) @ view.T_world_cam)
        instants.append(tone.decode(render(replace(scene, bodies=bodies), seen).rgbx))
    true = tone.encode(np.mean(instants, axis=0), np.ones(3))
    images = render(scene, view)
    blurred = develop(images.rgbx, view, streaks=find_streaks(scene, view, motion, images.depth, images.ids))
    assert rms(blurred, true) < 0.45 * rms(images.rgbx, true)


@pytest.mark.parametrize("angle", [0, 1e-6, 0.5, 3.1])
def test_a_twist_is_the_logarithm_of_its_transform(angle):
    T = pose(rotation([1, -2, 0.5], angle), [0.3, 0.1, -0.2])
    assert expm(_logarithm(T)) == pytest.approx(T, abs=1e-9)


def test_a_rigs_sequence_is_blurred_from_first_to_last_and_keeps_its_labels():
    first = {"fx": 170, "fy": 170, "cx": 80, "cy": 60, "width": 160, "height": 120}
    second = first | {"distortion": [-0.2, 0.05], "T_rig_cam": pose(t=[0.03, 0, 0]).tolist()}
    settings = SMALL | {"n": 6, "camera": [first, second], "sequence": {"frames": 3, "orbit": 300}}
    sharp, blurred = (list(posegen.stream(**settings, sensor={"shutter": shutter})) for shutter in (0, 0.03))
    for before, after in zip(sharp, blurred, strict=True):
        assert np.array_equal(before.depth, after.depth)
        assert [each.T_cam_obj.tolist() for each in before.instances] == [
            each.T_cam_obj.tolist() for each in after.instances
        ]
        assert cv2.Laplacian(after.rgb, cv2.CV_32F).std() < 0.85 * cv2.Laplacian(before.rgb, cv2.CV_32F).std()
        assert after.meta["sampled"]["sensor"]["shutter"] == 0.03
        assert Intent.of(after.stored).degraded
        assert not Intent.of(before.stored).degraded


def test_a_falling_body_is_blurred_and_the_room_is_not():
    settings = SMALL | {"n": 4, "sequence": {"frames": 30, "orbit": 0, "motion": "fall"}, "views": {"aim": 0}}
    sharp, blurred = (list(posegen.stream(**settings, sensor={"shutter": shutter}))[-1] for shutter in (0, 0.03))
    assert 0.002 < (sharp.rgb != blurred.rgb).any(axis=2).mean() < 0.4


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"sensor": {"shutter": 0.01}}, "only a sequence"),
        ({"sensor": {"shutter": 10}, "scene": "sequence"}, "in seconds"),
        ({"sensor": {"vignetting": 1}}, "vignetting"),
        ({"antialias": False, "samples": 4}, "always smooth"),
    ],
)
def test_keys_that_cannot_act_are_refused(settings, message):
    with pytest.raises(InputError, match=message):
        load_recipe(objects="block", **settings)
