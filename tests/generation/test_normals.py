import numpy as np
import pytest
import trimesh

from posegen.formats.meshes.files import read_mesh
from posegen.generation.objects import shapes
from posegen.generation.objects.prepare import prepare
from posegen.generation.objects.sources import find_sources
from posegen.generation.rendering.drawable import cached_drawable
from posegen.generation.rendering.normals import shading_normals
from posegen.geometry.mesh import Mesh
from posegen.geometry.transforms import unit
from posegen.recipe.loading import load_recipe


def degrees_off_faces(mesh):
    normals = shading_normals(mesh, mesh.faces, generated=False).reshape(-1, 3, 3)
    return np.degrees(np.arccos(np.einsum("fcj,fj->fc", normals, unit(mesh.area_vectors())).clip(-1, 1)))


@pytest.mark.parametrize("angle", [12, 20, 30])
def test_chamfers_stay_flat(angle):
    drop = 4 * np.tan(np.radians(angle))
    block = shapes.prism([(0, 0), (40, 0), (40, 20 - drop), (36, 20), (4, 20), (0, 20 - drop)], 0, 30)
    assert degrees_off_faces(block).max() < 0.01


def test_coarse_prisms_are_flat_and_cylinders_and_scans_smooth():
    assert degrees_off_faces(shapes.cylinder(1, 1, 12)).max() < 0.01
    cylinder = shapes.cylinder(1, 1, 24)
    is_side = np.abs(unit(cylinder.area_vectors())[:, 2]) < 0.5
    assert degrees_off_faces(cylinder)[is_side].min() > 4
    ball = trimesh.creation.icosphere(1)
    assert degrees_off_faces(Mesh(ball.vertices, ball.faces)).min() > 10


@pytest.mark.parametrize("suffix", ["obj", "ply", "glb", "dae"])
def test_a_files_normals_are_drawn(suffix, tmp_path):
    ball = trimesh.creation.icosphere(2, 0.05)
    normals = unit(unit(ball.vertices) + np.array([0.3, 0, 0]))
    path = tmp_path / f"ball.{suffix}"
    trimesh.Trimesh(ball.vertices, ball.faces[:, ::-1], vertex_normals=normals, process=False).export(path)
    (source,) = find_sources(load_recipe(objects=[{"source": path, "units": "m", "symmetries": "none"}]))
    drawn = cached_drawable(prepare(source, tmp_path)).vertices
    assert drawn["normal"] == pytest.approx(unit(unit(drawn["position"]) + np.array([0.3, 0, 0])), abs=2e-3)


def test_normals_averaged_across_edges_are_not_followed(tmp_path):
    trimesh.creation.box().export(tmp_path / "box.obj", include_normals=True)
    mesh = read_mesh(tmp_path / "box.obj").mesh
    assert mesh.corner_normals is not None and degrees_off_faces(mesh).max() < 0.01


def test_normals_follow_a_stretch_and_a_mirror():
    ball = trimesh.creation.icosphere(1)
    scale = np.array([-3.0, 1, 2])
    mesh = Mesh(ball.vertices, ball.faces).with_normals(ball.vertices, ball.faces).transformed(np.diag([*scale, 1]))
    assert mesh.corner_normals == pytest.approx(unit(mesh.vertices / scale**2)[mesh.faces], abs=1e-6)
