"""Seeded properties of masks, the rasteriser, nearest points and the diameter."""

import numpy as np
import pytest
import trimesh
from scipy.spatial.distance import pdist
from scipy.spatial.transform import Rotation
from support import decode_rle

from posegen.geometry import raster
from posegen.geometry.camera import Camera
from posegen.geometry.extent import measure
from posegen.geometry.masks import Mask, window
from posegen.geometry.mesh import Mesh
from posegen.geometry.surface import Surface
from posegen.geometry.transforms import pose, transform


@pytest.mark.parametrize("seed", range(30))
def test_run_length_code(seed):
    rng = np.random.default_rng(seed)
    pixels = rng.random(rng.integers(1, 9, 2)) < [0, 0.1, 0.5, 0.9, 1][seed % 5]
    rle = Mask.from_array(pixels).as_rle()
    assert (decode_rle(rle) == pixels).all() and 0 not in rle["counts"][1:]
    assert (Mask.from_rle(rle["counts"], pixels.shape).as_array() == pixels).all()


def test_the_documented_run_lengths_and_their_compressed_form():
    pixels = np.array([[1, 0, 0], [1, 1, 0]], bool)
    assert Mask.from_array(pixels).as_rle()["counts"] == [0, 2, 1, 1, 2]
    assert (Mask.from_rle("021O1", (2, 3)).as_array() == pixels).all()
    for damaged, cause in (("021O1o", "cut short"), ("021Oq", "not a character")):
        with pytest.raises(ValueError, match=cause):
            Mask.from_rle(damaged, (2, 3))


@pytest.mark.parametrize("seed", range(6))
def test_the_rasteriser_agrees_with_ray_casting_even_across_the_camera_plane(seed):
    rng = np.random.default_rng(seed)
    mesh, camera = Mesh(rng.normal(size=(24, 3)), np.arange(24).reshape(8, 3)), Camera.from_fov(70, 40, 30)
    T = pose(Rotation.random(random_state=seed).as_matrix(), (0, 0, 1 + seed))
    rays = camera.back_project(np.arange(40), np.arange(30)[:, None], 1.0)
    expected = np.zeros((30, 40))
    for triangle in transform(T, mesh.vertices)[mesh.faces]:
        weights = rays @ np.linalg.inv(triangle)
        expected = np.maximum(expected, weights.sum(axis=-1) * (weights > 0).all(axis=-1))
    drawing = raster.draw(mesh, T, camera)
    assert expected.any()
    assert window(drawing.inverse_depth, drawing.x0, drawing.y0, (0, 0, 40, 30)) == pytest.approx(expected, rel=1e-5)


def test_nearest_points_agree_with_trimesh():
    solid, points = trimesh.creation.torus(1, 0.3, 12, 7), np.random.default_rng(0).normal(size=(100, 3))
    expected = trimesh.proximity.closest_point_naive(solid, points)[1]
    assert Surface(Mesh(solid.vertices, solid.faces)).distance(points) == pytest.approx(expected, abs=1e-7)


@pytest.mark.parametrize("count", [3, 50, 3000])
def test_the_diameter_is_the_largest_distance(count):
    points = np.random.default_rng(count).normal(size=(count, 3))
    points /= np.linalg.norm(points, axis=1, keepdims=True)
    assert measure(Mesh(points, [[0, 1, 2]]))["diameter"] == pytest.approx(pdist(points).max() * 1000, rel=1e-12)
