"""The room's colour, which the CPU paints, against the same picture worked out plainly."""

from dataclasses import replace

import numpy as np
import pytest
from hand_scenes import looking, obstacle, scene_of
from scipy import ndimage

from posegen.generation.rendering import tone
from posegen.generation.rendering.antialiasing import antialias
from posegen.generation.rendering.renderer import render
from posegen.generation.scene import Material, Pattern, Texture
from posegen.geometry.camera import Camera, intrinsics
from posegen.geometry.lens import Lens

ODD = Camera(intrinsics(150.0, 140.0, 61.3, 44.8), 131, 97)  # Neither side is a whole number of tiles.
FISHEYE = Camera(intrinsics(24.0, 24.0, 65.0, 48.0), 131, 97, Lens("fisheye", (0.0, 0.0, 0.0, 0.0)))
PALETTE = np.array([[0.5, 0.1, 0.0], [0.0, 0.6, 0.1], [0.2, 0.0, 0.4]])


def floored(texels, tiles_a_metre, *bodies):
    scene = scene_of(*bodies, lights=[])
    texture = Texture(Pattern(texels), np.eye(2, 4) * tiles_a_metre, PALETTE)
    room = replace(scene.room, floor=Material(np.full(3, 0.1), texture=texture))
    return replace(scene, room=room, environment=np.ones(3), shadowed=(np.zeros(3), 0.2))


def rays_of(view):
    v, u = np.indices((view.camera.height, view.camera.width))
    return view.camera.directions(u, v) @ view.T_world_cam[:3, :3].T


def filtered(texels, u, v):
    places = [v * texels.shape[0] - 0.5, u * texels.shape[1] - 0.5]
    layers = [ndimage.map_coordinates(texels[..., i] / 255, places, order=1, mode="grid-wrap") for i in range(3)]
    return np.dstack(layers)


def noise(height, width):
    return np.random.default_rng(0).integers(0, 256, (height, width, 4), np.uint8)


@pytest.mark.parametrize("shape", [(16, 16), (7, 13), (1, 1)])
def test_a_near_floor_shows_its_texture_in_place(shape):
    view = replace(looking((0.2, -0.4, 0.9), (0, 0, 0), ODD), gain=np.array([1.4, 1.0, 0.6]))
    rays = rays_of(view)
    x, y, _ = np.moveaxis(view.eye - rays * view.eye[2] / rays[..., 2:], -1, 0)
    albedo = 0.1 + filtered(noise(*shape), 3 * x, 3 * y) @ PALETTE.T
    picture = render(floored(noise(*shape), 3), view).rgbx[..., :3]
    assert np.abs(picture - tone.levels_of(albedo**2.2 * view.gain)).max() < 1.2


def test_a_distant_floor_fades_to_its_mean_without_moire():
    checks = np.dstack([np.indices((64, 64)).sum(axis=0) % 2 * 255] * 4).astype(np.uint8)
    picture = render(floored(checks, 8), looking((0, -2.5, 1), (0, -1, 0), ODD)).rgbx[30:, :, :3]
    assert np.abs(picture - tone.levels_of((0.1 + PALETTE.sum(axis=1) / 2) ** 2.2)).max() < 2


def test_a_fine_pattern_fades_by_degrees():
    checks = np.dstack([np.indices((64, 64)).sum(axis=0) % 2 * 255] * 4).astype(np.uint8)
    view = looking((0, 0, 1), (0, 0, 0), Camera(intrinsics(128.0, 128.0, 32.0, 32.0), 64, 64), up=(0, 1, 0))
    contrasts = [render(floored(checks, 2 * texels), view).rgbx[..., 1].std() for texels in (1.21, 1.36, 1.47, 1.63)]
    assert np.diff(contrasts).max() < -4 and contrasts[-1] < 1


def test_a_fisheye_is_painted_to_the_rim_of_its_field_and_no_further():
    view = looking((0, 0, 1), (0.1, 0, 0), FISHEYE)
    picture = render(floored(noise(16, 16), 3), view).rgbx[..., :3]
    beyond = np.isnan(rays_of(view)[..., 0])
    assert beyond.any()
    assert np.array_equal(picture.max(axis=2) == 0, beyond)


def test_a_backdrop_is_read_by_direction():
    scene = floored(noise(1, 1), 1)
    scene = replace(scene, room=replace(scene.room, backdrop=Texture(Pattern(noise(16, 32)), np.eye(2, 4), np.eye(3))))
    for target in ((1, 0.1, 2), (-1, 0, 2), (0, -1, 4)):
        view = looking((0, 0, 1.5), target, ODD)
        x, y, z = np.moveaxis(rays_of(view), -1, 0)
        polar = np.arccos(z).clip(0.004)
        expected = tone.levels_of(filtered(noise(16, 32), -np.arctan2(y, x) / (2 * np.pi), polar / np.pi) ** 2.2)
        assert np.abs(render(scene, view).rgbx[..., :3] - expected).max() < 1


def test_antialiasing_misses_no_edge_by_skipping_plain_tiles():
    view = looking((0.5, -1, 0.5), (0, 0, 0.3), ODD)
    images = render(floored(noise(16, 16), 3, obstacle([0.1, 0.01, 0.2], [0, 0, 0.2])), view)
    everywhere, skipping = images.rgbx.copy(), images.rgbx.copy()
    antialias(everywhere, images.depth, images.ids, ODD)
    antialias(skipping, images.depth, images.ids, ODD, images.planes)
    assert np.count_nonzero(images.planes) > images.planes.size / 2
    assert (everywhere != images.rgbx).any(axis=2).sum() > 100
    assert np.array_equal(everywhere, skipping)
