"""The colours of MJCF geoms, against `mujoco.Renderer`."""

import mujoco
import numpy as np
import pytest
from hand_scenes import models_of
from mesh_samples import colours_at
from PIL import Image

from posegen.generation.objects.mjcf import MjcfScene

SIDE = 96
CAMERAS = [(1.3, 1.1, 1.2), (-1.1, -1.3, 1.2), (1.2, -1.1, -1.3), (-1.3, 1.2, -1.1)]
GEOMS = {
    "box": 'type="box" size=".5 .3 .2"',
    "cube": 'type="box" size=".3 .3 .3"',
    "sphere": 'type="sphere" size=".4"',
    "ellipsoid": 'type="ellipsoid" size=".5 .3 .4"',
    "cylinder": 'type="cylinder" size=".3 .4"',
    "capsule": 'type="capsule" size=".25 .4"',
    "plane": 'type="plane" size=".5 .3 .1"',
    "strip": 'type="plane" size="0 .3 .1"',
    "floor": 'type="plane" size="0 0 .1"',
    "mesh": 'type="mesh" mesh="plain"',
    "mapped mesh": 'type="mesh" mesh="mapped"',
}
FLAT = 'type="2d" file="ramp.png"'
CUBE = 'type="cube" file="sides.png" gridsize="1 6" gridlayout="LRFBUD"'
MATERIALS = {
    "repeated": (FLAT, 'texrepeat="2 1.5" rgba="1 .8 1 1"'),
    "uniform": (FLAT, 'texrepeat="3 2" texuniform="true"'),
    "cube": (CUBE, 'texrepeat="2 2"'),
    "uniform cube": ('type="cube" file="ramp.png"', 'texuniform="true"'),
}


def write_scene(folder, geom, texture, material=""):
    """Red and green give the place in a picture, and blue the side of the cube."""
    ramp = np.dstack([*np.meshgrid(*[np.arange(0, 256, 4)] * 2), np.zeros((64, 64))])
    Image.fromarray(ramp.astype(np.uint8)).save(folder / "ramp.png")
    Image.fromarray(np.hstack([ramp + np.array([0, 0, 50 * i]) for i in range(6)]).astype(np.uint8)).save(
        folder / "sides.png"
    )
    cameras = "".join(f'<camera pos="{x} {y} {z}" mode="targetbody" target="world"/>' for x, y, z in CAMERAS)
    if "plane" not in geom:
        geoms = f'<body name="part"><freejoint/><geom {geom} material="m"/></body>'
    else:
        geoms = f'<geom {geom} material="m"/>'
    solid = 'vertex="-.5 -.3 .1 .6 -.3 .1 0 .5 .2 0 0 -.4" face="0 1 2 0 3 1 1 3 2 2 3 0"'
    (folder / "scene.xml").write_text(
        f"""<mujoco><statistic extent="2"/>
        <visual><quality offsamples="0" shadowsize="0"/><headlight ambient="1 1 1" diffuse="0 0 0" specular="0 0 0"/>
        </visual><asset><texture name="t" {texture}/><material name="m" texture="t" {material}/>
        <mesh name="plain" {solid}/><mesh name="mapped" {solid} texcoord="0 0 1 0 .5 .9 .5 .3"/></asset>
        <worldbody>{geoms}<body>{cameras}</body></worldbody></mujoco>"""
    )
    return folder / "scene.xml"


def drawn_by_mujoco(model, cameras):
    """Points of the only geom, in its own frame, and their colours."""
    data = mujoco.MjData(model)
    mujoco.mj_forward(model, data)
    focal = SIDE / 2 / np.tan(np.radians(22.5))
    points, colours = [], []
    with mujoco.Renderer(model, SIDE, SIDE) as renderer:
        for camera in range(cameras):
            renderer.disable_depth_rendering()
            renderer.update_scene(data, camera)
            rgb = renderer.render()
            renderer.enable_depth_rendering()
            depth = renderer.render()
            v, u = np.nonzero(depth < 2.8)
            rays = np.column_stack([u - (SIDE - 1) / 2, (SIDE - 1) / 2 - v, np.full(len(u), -focal)]) / focal
            world = rays * depth[v, u, None] @ data.cam_xmat[camera].reshape(3, 3).T + data.cam_xpos[camera]
            points.append((world - data.geom_xpos[0]) @ data.geom_xmat[0].reshape(3, 3))
            colours.append(rgb[v, u])
    return np.vstack(points), np.vstack(colours)


# MuJoCo moves an endless plane along with the camera, and a cube texture with it.
PAIRS = [(g, m) for g in GEOMS for m in MATERIALS if not (g in ("strip", "floor") and "cube" in m)]


@pytest.mark.parametrize(("geom", "material"), PAIRS)
def test_textures_lie_as_mujoco_draws_them(geom, material, tmp_path):
    mjcf = MjcfScene(write_scene(tmp_path, GEOMS[geom], *MATERIALS[material]))
    points, expected = drawn_by_mujoco(mjcf.model, 2 if "plane" in GEOMS[geom] else 4)
    errors = np.abs(colours_at(mjcf.geom_mesh(0), points) - expected).max(axis=1)
    # The rest lie on the picture's edges, which MuJoCo blurs.
    assert len(errors) > 500 and np.median(errors) <= 4 and (errors <= 12).mean() > 0.75


@pytest.mark.parametrize(
    ("texture", "turns"), [(CUBE, 0), ('type="cube" builtin="flat" rgb1="1 0 0" rgb2="1 0 0" width="8"', 23)]
)
def test_a_dies_pictures_break_its_symmetry(texture, turns, tmp_path):
    (model,) = models_of("part", scene=write_scene(tmp_path, GEOMS["cube"], texture))
    assert len(model.info.get("symmetries_discrete", [])) == turns
