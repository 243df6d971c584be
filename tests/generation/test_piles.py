"""Piles in a user's container, in an MJCF scene's hollows and on the floor."""

import json
from dataclasses import replace

import numpy as np
import pytest
import trimesh
from hand_scenes import GREY, body, looking, models_of, scene_of, shoot
from scipy.spatial import ConvexHull
from support import frames_of

import posegen
from posegen.generation.objects import shapes
from posegen.generation.objects.container import load_container
from posegen.generation.objects.decomposition import convex_parts
from posegen.generation.sampling.sampler import draw_scene
from posegen.generation.scene import Body
from posegen.geometry.camera import Camera
from posegen.geometry.mesh import join
from posegen.geometry.surface import Surface, sample_surface
from posegen.geometry.transforms import pose, rotation, transform
from posegen.recipe.loading import load_recipe

SMALL = {"size": "160x120", "workers": 1}
CELL = """<mujoco><asset><mesh name="tote" file="tote.stl" scale=".001 .001 .001"/>
  <mesh name="wedge" vertex="0 0 0 .04 0 0 0 .03 0 0 0 .02"/></asset>
  <worldbody><geom type="plane" size="2 2 .1"/><camera pos="0 0 .6" resolution="160 120"/>{}</worldbody></mujoco>"""


def tote(height=100):
    """A tapered tote in mm, with walls of 2 mm and ribs on its floor."""
    outline = [(0, 0), (130, 0), (160, height), (157, height), (127, 3), (0, 3)]
    walls = shapes.lathe(outline, 4).transformed(np.diag([1.2, 0.9, 1, 1]) @ pose(rotation([0, 0, 1], np.pi / 4)))
    return join([walls, *(shapes.box([2, 75, 3], [x, 0, 6]) for x in (-50, 0, 50))])


def bowl():
    """A single sheet in mm."""
    angle = np.linspace(0, 1.3, 8)
    return shapes.lathe(130 * np.column_stack([np.sin(angle), 1 - np.cos(angle)]), 20)


def saved(mesh, path):
    trimesh.Trimesh(mesh.vertices, mesh.faces, process=False).export(path)
    return path


def scene_with(objects, **settings):
    recipe = load_recipe(objects=objects, **settings)
    return draw_scene(recipe, Camera.from_fov(45, 64, 48), models_of(objects, **settings), 0).first


def clouds_of(parts):
    return [
        transform(part.T_world_obj, np.vstack([part.mesh.vertices, sample_surface(part.mesh, 1500)[0]]))
        for part in parts
    ]


def assert_piled_in(container, parts):
    """Every part is over the container's inner surface, to 1 mm, and some touch it."""
    surface = Surface(container.mesh.transformed(container.T_world_obj))
    clouds = clouds_of(parts)
    for cloud in clouds:
        assert surface.blocks(cloud.mean(axis=0)[None], [0, 0, -1]).all()
        assert (surface.distance(cloud)[surface.blocks(cloud, [0, 0, 1])] < 0.001).all()
    assert sum(surface.distance(cloud).min() < 0.001 for cloud in clouds) >= 3


def test_hulls_cover_a_part_and_leave_its_hollow_free():
    cup = shapes.lathe([(0, 0), (30, 0), (30, 50), (27, 50), (27, 3), (0, 3)], 32)
    hulls = [ConvexHull(points).equations for points in convex_parts(cup)]

    def outside(points):
        return np.min([(points @ planes[:, :3].T + planes[:, 3]).max(axis=1) for planes in hulls], axis=0)

    assert len(hulls) <= 16 and outside(sample_surface(cup, 999)[0]).max() < 0.8
    assert outside(np.array([(0, 0, 6), (22, 0, 25), (0, -22, 48)])).min() > 0
    assert len(convex_parts(shapes.capsule(1, 2, 24))) == 1


@pytest.mark.parametrize(
    "R", [np.eye(3), rotation([1, 0, 0], -np.pi / 2), rotation([1, 0, 0], np.pi), rotation([1, 2, 0], 0.6)]
)
def test_a_container_is_stood_upright_about_the_origin(R, tmp_path):
    path = saved(tote().transformed(pose(R, (900, -400, 70))), tmp_path / "tote.stl")
    container = load_container(load_recipe(scene="bin", units="mm", placement={"container": path}))
    assert container.mesh.bounds[:, 2] == pytest.approx([0, 0.1], abs=1e-4)
    assert container.cavity.bounds[:, 2] == pytest.approx([0.003, 0.1], abs=1e-3)
    assert container.mesh.centre[:2] == pytest.approx([0, 0], abs=0.004)


@pytest.mark.parametrize("shape", [tote, bowl])
def test_parts_pile_in_a_container(shape, tmp_path):
    path = saved(shape(), tmp_path / "container.stl")
    *parts, container = scene_with("bracket", scene="bin", units="mm", copies=12, placement={"container": path}).bodies
    assert len(parts) == 12
    assert_piled_in(container, parts)


def test_a_shallow_tray_takes_as_many_of_a_range_as_it_holds(tmp_path):
    path = saved(tote(40).transformed(np.diag([0.5, 0.5, 0.5, 1])), tmp_path / "tray.stl")
    summary = posegen.build(
        objects="block", scene="bin", container=path, units="mm", copies="2:200", n=2, out=tmp_path / "d", **SMALL
    )
    assert all(2 <= len(frame.obj_ids) < 20 for frame in frames_of(summary.path))
    assert str(tmp_path) not in (summary.path / "manifest.json").read_text()

    sets = {"out": tmp_path / "sets", "axis": "nominal", "n": 1, "copies": 2}
    with pytest.raises(posegen.InputError, match=r"tray\.stl, which it lacks. Give it with --container"):
        posegen.axes(summary.path, **sets)
    posegen.axes(summary.path, container=path, **sets)
    recipe = json.loads((tmp_path / "sets/nominal/manifest.json").read_text())["recipe"]
    assert (recipe["placement"]["container"], recipe["units"]) == ("tray.stl", "mm")


@pytest.mark.parametrize(
    ("mesh", "copies", "words"),
    [
        (shapes.box([100, 80, 50]), 5, "closed or flat"),
        (join([tote(), shapes.box([140, 105, 1], [0, 0, 101])]), 5, "closed or flat"),
        (tote().transformed(np.diag([0.1, 0.1, 0.1, 1])), 1, r"block \(.* mm\) does not fit"),
        (tote(), 250, "times its room"),
    ],
)
def test_a_container_that_cannot_take_the_parts_is_refused(mesh, copies, words, tmp_path):
    path = saved(mesh, tmp_path / "tote.stl")
    with pytest.raises(posegen.InputError, match=words):
        posegen.build(
            objects="block", scene="bin", container=path, units="mm", copies=copies, out=tmp_path / "d", **SMALL
        )
    assert not list(tmp_path.glob("d/*.tar"))


def test_a_heap_is_more_than_one_part_high():
    bottoms = np.array(
        [cloud[:, 2].min() for cloud in clouds_of(scene_with("bracket", scene="heap", copies=25).bodies)]
    )
    assert bottoms.min() == pytest.approx(0, abs=0.001) and (bottoms > 0.01).sum() >= 5


def test_screws_settle_among_cartons(tmp_path):
    screw = shapes.lathe([(0, 0), (1.5, 0), (1.5, 6), (2.7, 6), (2.7, 8), (0, 8)], 12)
    objects = [saved(screw, tmp_path / "screw.stl"), saved(shapes.box([50, 35, 25]), tmp_path / "carton.stl")]
    parts = scene_with(objects, scene="bin", units="mm", copies=6).labelled
    assert len(parts) == 12 and min(cloud[:, 2].min() for cloud in clouds_of(parts)) > -0.0005


def test_parts_pile_in_a_concave_geom(tmp_path):
    saved(tote(), tmp_path / "tote.stl")
    (tmp_path / "cell.xml").write_text(CELL.format('<geom type="mesh" mesh="tote" pos=".02 0 0" euler="0 0 30"/>'))
    *parts, container = scene_with("bracket", scene=tmp_path / "cell.xml", copies=12).bodies
    assert len(parts) == 12
    assert_piled_in(container, parts)


def test_bodies_of_one_mesh_are_one_class_and_fall_into_a_concave_geom(tmp_path):
    saved(tote(), tmp_path / "tote.stl")
    wedge = '<body name="w{}" pos="{} 0 .02"><freejoint/><geom type="mesh" mesh="wedge" rgba="{} 1 0 1"/></body>'
    bodies = "".join(wedge.format(index, 0.06 * index - 0.09, int(index == 2)) for index in range(3))
    (tmp_path / "cell.xml").write_text(CELL.format('<geom type="mesh" mesh="tote"/>' + bodies))
    posegen.build(scene=tmp_path / "cell.xml", n=1, out=tmp_path / "d", workers=1)
    (frame,) = frames_of(tmp_path / "d")
    assert sorted(instance["name"] for instance in frame.meta["instances"]) == ["w2", "wedge", "wedge"]
    assert ((np.linalg.inv(frame.T_cam_world) @ frame.poses)[:, 2, 3] < 0.04).all()


def test_objects_land_beside_a_post_and_show_through_a_marker(tmp_path):
    saved(tote(), tmp_path / "tote.stl")
    post = '<geom type="capsule" size=".03 .1" pos="0 0 .1"/>'
    marker = '<geom type="box" size=".4 .4 .01" pos="0 0 .3" rgba="1 0 0 .1" contype="0" conaffinity="0"/>'
    (tmp_path / "cell.xml").write_text(
        CELL.format(post + marker).replace('<camera pos="0 0 .6" resolution="160 120"/>', "")
    )
    block, *fixtures = scene_with("block", scene=tmp_path / "cell.xml").bodies
    assert len(fixtures) == 1 and block.centre[2] < 0.03


def test_a_table_casts_a_shadow_on_the_floor():
    (block,) = models_of("block")
    top = Body(shapes.box([0.1, 0.1, 0.005]), pose(t=(0, 0, 0.195)), GREY)
    scene = replace(scene_of(body(block, pose(t=(0, 0, 0.22))), top), ground=0.2)
    images, frame = shoot(scene, looking((0, -0.9, 0.8), (0, 0, 0.1)))
    light = scene.lights[0].direction
    foot = [*(-0.2 * light[:2] / light[2]), 0]
    pixels = transform(frame.T_cam_world, np.array([foot, (0.3, -0.1, 0)])) @ frame.K.T
    shaded, lit = (int(images.rgbx[round(v / w), round(u / w), 1]) for u, v, w in pixels)
    assert shaded < 0.8 * lit
