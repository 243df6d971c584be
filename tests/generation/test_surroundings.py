"""Procedural workshops, HDR panoramas and the built-in floors."""

import math
import subprocess
import sys
from dataclasses import replace

import cv2
import numpy as np
import pytest
from hand_scenes import looking, obstacle, scene_of
from support import frames_of, run

import posegen
from posegen.formats.float_images import library, read_resized
from posegen.generation.rendering.renderer import render
from posegen.generation.sampling import floors, workshops
from posegen.generation.sampling.hdri import find_hdris, load_hdri
from posegen.generation.sampling.lighting import draw_workshop, under_hdri
from posegen.geometry.camera import Camera, intrinsics
from posegen.geometry.lens import Lens
from posegen.recipe.schema import Lighting

CAMERA = Camera(intrinsics(40.0, 40.0, 31.5, 31.5), 64, 64)
SMALL = {"objects": "block", "n": 2, "size": "96x72", "workers": 1}


def save(path, image, compression="zip", tile=0):
    spec = library().ImageSpec(image.shape[1], image.shape[0], image.shape[2], "float")
    spec.attribute("compression", compression)
    spec.tile_width = spec.tile_height = tile
    file = library().ImageOutput.create(str(path))
    assert file.open(str(path), spec) and file.write_image(image.astype(np.float32)) and file.close()
    return path


def sunny(elevation=45, sun=3000.0):
    """A grey sky with a sun a quarter of the way along."""
    image = np.full((90, 180, 3), 0.2, np.float32)
    image[(90 - elevation) // 2, 45] = sun
    return image


def on_floor(radiance):
    polar = (np.arange(len(radiance)) + 0.5) * math.pi / len(radiance)
    return (np.sin(2 * polar).clip(0) * math.pi / len(radiance)) @ radiance.mean(axis=1)


def lit_by(path, *bodies):
    scene = replace(scene_of(*bodies), shadowed=(np.zeros(3), 1.0))
    return under_hdri(np.random.default_rng(1), scene, find_hdris(str(path), path.parent), Lighting(tint=0))


def test_a_workshop_gives_the_floor_the_environment_and_is_made_only_when_read():
    environment = np.array([0.3, 0.25, 0.2])
    before = workshops._radiance.cache_info()
    around = draw_workshop(np.random.default_rng(0), 123, environment)
    assert workshops._radiance.cache_info() == before
    radiance = around.panorama.radiance
    assert on_floor(radiance) * around.gain == pytest.approx(environment, rel=0.01)
    assert 2 < radiance.max() < 15 and 0 <= radiance.min() < 0.3


@pytest.mark.parametrize(
    "name, options", [("a.HDR", ()), ("piz.exr", ("piz",)), ("dwab.exr", ("dwab",)), ("tiles.exr", ("dwaa", 32))]
)
def test_shrinking_in_bands_is_shrinking_whole(name, options, tmp_path):
    image = cv2.resize(np.random.default_rng(0).uniform(1, 2, (9, 18, 3)), (600, 300))
    whole = cv2.resize(image, (70, 35), interpolation=cv2.INTER_AREA)
    assert np.abs(read_resized(save(tmp_path / name, image, *options), 70, 35) - whole).max() < 0.03


@pytest.mark.parametrize("scale", [1e-4, 1e4])
def test_the_lamp_is_the_sun_at_any_exposure(scale, tmp_path):
    image = sunny()
    image[:3, :2] = np.array([np.nan, -5, -np.inf])[:, None, None]
    image[70, 0] = np.inf
    hdri = load_hdri(*find_hdris(str(save(tmp_path / "a.exr", image * scale)), tmp_path))
    (lamp,) = hdri.lamps
    assert lamp.direction @ [0, -(0.5**0.5), 0.5**0.5] > math.cos(math.radians(2)) and lamp.softness < 0.2
    assert on_floor(hdri.panorama.radiance) == pytest.approx(1, rel=0.01)
    assert hdri.environment + lamp.colour * lamp.direction[2] == pytest.approx(1, rel=0.01)
    assert hdri.environment == pytest.approx(0.2 / on_floor(sunny()), rel=0.05)


def test_a_setting_sun_burns_nothing_out_and_an_even_sky_has_no_lamp(tmp_path):
    save(tmp_path / "a.hdr", sunny(elevation=3, sun=1e5))
    save(tmp_path / "b.hdr", sunny(sun=0.2))
    low, even = map(load_hdri, find_hdris(str(tmp_path), tmp_path))
    assert low.lamps[0].colour.max() < 2.1 and low.lamps[0].direction[2] > 0.17
    assert not even.lamps and even.environment == pytest.approx(1, rel=0.01)


@pytest.mark.parametrize("lens", [None, Lens("fisheye", (0.02, 0, 0, 0))])
def test_the_panorama_is_not_mirrored_and_its_sun_is_the_lamp(lens, tmp_path):
    image = sunny()
    image[20:25, 54:60] = 1, 0, 0  # right of the sun
    image[8:12, 40:50] = 0, 0, 1  # above it
    scene = lit_by(save(tmp_path / "a.exr", image), obstacle([0.1] * 3, [0, 0, 0.1]))
    eye = np.array([0, 0, 1.0])
    rgb = render(scene, looking(eye, eye + scene.lights[0].direction, replace(CAMERA, lens=lens)), 1e-4).rgbx.astype(
        int
    )
    sun, red, blue = (
        np.argwhere(found).mean(axis=0) - 31.5
        for found in (rgb[..., 1] > 240, rgb[..., 0] > rgb[..., 1] + 80, rgb[..., 2] > rgb[..., 1] + 80)
    )
    assert np.abs(sun).max() < 1.5 and red[1] > 8 and blue[0] < -8


def test_both_renderers_cast_the_suns_shadow_alike(tmp_path):
    from posegen.generation.tracing import device

    device.start()
    from posegen.generation.tracing.quality import QUALITIES
    from posegen.generation.tracing.tracer import PathTracer

    scene = lit_by(save(tmp_path / "a.exr", sunny()), obstacle([0.15, 0.15, 0.01], [0, 0, 0.7]))
    view = looking([0, 0, 2], [0, 0, 0], CAMERA, up=(0, 1, 0))
    quality = replace(QUALITIES["reference"], matt=16, edge=16, bounces=1)
    traced = PathTracer(scene, quality).radiance(view)[..., 1]
    rasterised = (render(scene, view, 1e-4).rgbx[..., 1] / 255) ** 2.2
    x, y, z = scene.lights[0].direction
    expected = 31.5 + np.array([y, -x]) / z * 0.7 * 40 / 2
    for image in (traced, rasterised):
        assert np.median(image) == pytest.approx(0.6**2.2, rel=0.1)
        assert np.argwhere(image < 0.5 * np.median(image)).mean(axis=0) == pytest.approx(expected, abs=1)


def test_hdri_changes_colour_alone_and_is_an_input_of_the_build(tmp_path, caplog):
    (skies := tmp_path / "skies").mkdir()
    save(skies / "sun.hdr", sunny())
    save(skies / "probe.exr", sunny()[:, :90])
    (skies / "._sun.hdr").write_bytes(b"resource fork")
    posegen.build(out=tmp_path / "plain", **SMALL)
    posegen.build(out=tmp_path / "lit", hdri=skies, **SMALL)
    assert "probe.exr is 90x90" in caplog.text
    assert str(tmp_path) not in (tmp_path / "lit" / "manifest.json").read_text()
    for a, b in zip(frames_of(tmp_path / "plain"), frames_of(tmp_path / "lit"), strict=True):
        assert {name for name in a.members if a.members[name] != b.members[name]} == {"meta.json", "rgb.jpg"}
    save(skies / "sun.hdr", sunny(elevation=30))
    with pytest.raises(posegen.InputError, match="panoramas changed"):
        posegen.build(out=tmp_path / "lit", hdri=skies, **SMALL | {"n": 3})


@pytest.mark.parametrize(
    "name, words",
    [
        ("missing", "does not exist"),
        ("folder", "holds no .hdr"),
        ("square.exr", "twice as wide"),
        ("photo.jpg", "no high dynamic range"),
        ("text.hdr", "not an image"),
        ("cut.exr", "truncated"),
        ("cut.hdr", "truncated"),
        ("huge.hdr", "the limit is 32768"),
        ("black.exr", "black above the horizon"),
    ],
)
def test_unusable_panoramas_are_named(name, words, tmp_path):
    path = tmp_path / name
    if name == "folder":
        path.mkdir()
    elif name == "photo.jpg":
        cv2.imwrite(str(path), np.zeros((8, 16), np.uint8))
    elif name == "text.hdr":
        path.write_text("<html>")
    elif name == "huge.hdr":
        path.write_bytes(b"#?RADIANCE\nFORMAT=32-bit_rle_rgbe\n\n-Y 20000 +X 40000\n" + bytes(1 << 20))
    elif name.startswith("cut"):
        path.write_bytes(save(path, sunny()).read_bytes()[:-50])
    elif name != "missing":
        save(path, {"square.exr": np.ones((8, 8, 3)), "black.exr": np.zeros((8, 16, 1))}[name])
    result = run("build", "--objects", "block", "--n", 1, "--workers", 1, "--hdri", path, "--out", tmp_path / "out")
    assert result.exit_code and name in result.output and words in result.output


@pytest.mark.parametrize("suffix", [".hdr", ".exr"])
def test_a_truncated_panorama_is_refused_before_any_scene_draws_it(suffix, tmp_path):
    path = save(tmp_path / f"a{suffix}", sunny())
    whole = path.read_bytes()
    path.write_bytes(whole + b"\n")
    assert len(find_hdris(str(path), tmp_path)) == 1
    for cut in (whole[:-1], whole[: len(whole) * 2 // 3 + 1]):
        path.write_bytes(cut)
        with pytest.raises(posegen.InputError, match="truncated"):
            find_hdris(str(path), tmp_path)


def test_a_command_that_has_read_a_panorama_ends_in_silence(tmp_path):
    path = save(tmp_path / "sun.hdr", sunny())
    options = "--objects", "block", "--n", "1", "--size", "32x24", "--workers", "1", "--out", tmp_path / "out"
    result = subprocess.run([sys.executable, "-m", "posegen", "build", "--hdri", path, *options], capture_output=True)
    assert result.returncode == 0 and b"leaked" not in result.stderr


def test_every_floor_is_drawn_and_stays_in_gamut():
    rng = np.random.default_rng(0)
    materials = [floors.draw_floor(rng, 0, np.eye(2, 4)) for _ in range(100)]
    assert len({material.texture.pattern for material in materials}) == len(floors.FLOORS)
    for material in materials:
        texels = material.texture.pattern.texels[::3, ::3, :3] / 255
        colours = material.base_colour + texels @ material.texture.palette.T
        assert colours.min() > -0.05 and np.quantile(colours, 0.99) < 1
        assert material.mean_colour() == pytest.approx(colours.mean(axis=(0, 1)), abs=0.06)
        assert material.relief.pattern.texels[::3, ::3, :2].mean() == pytest.approx(127.5, abs=2)
