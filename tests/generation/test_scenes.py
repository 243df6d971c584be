import mujoco
import numpy as np
import pytest
from hand_scenes import GREY, body, looking, models_of, scene_of, shoot
from PIL import Image
from scipy.spatial.transform import Rotation
from support import frames_of

import posegen
from posegen.generation.rendering.renderer import render
from posegen.generation.sampling.sampler import draw_scene
from posegen.generation.scene import Body, Material
from posegen.geometry.camera import Camera
from posegen.geometry.surface import Surface
from posegen.geometry.transforms import pose, transform
from posegen.recipe.loading import load_recipe

SMALL = {"size": "160x120", "workers": 1}
CELL = """<mujoco>
  <visual><quality offsamples="0"/></visual>
  <asset><mesh name="wedge" vertex=".02 0 0 .1 0 0 .02 .05 0 .02 0 .04 .1 0 .02 .02 .05 .03"/></asset>
  <worldbody>
    <geom type="plane" size="2 2 .1"/>
    <geom type="box" size=".4 .3 .02" pos="0 0 .7" rgba=".6 .5 .3 1"/>
    <camera name="front" pos="0 -.6 1.2" xyaxes="1 0 0 0 .6 .8" resolution="160 120"
      sensorsize=".004 .003" focalpixel="170 160" principalpixel="9 -5"/>
    <body name="arm" pos="-.25 .1 .72"><joint axis="0 1 0"/><geom type="box" size=".02 .02 .15" pos=".1 0 .2"/>
      <camera name="wrist" pos=".25 -.1 .5" fovy="60"/></body>
    <body name="a&lt;b&gt;" pos="0 0 .721"><freejoint/><geom type="mesh" mesh="wedge" rgba="0 1 0 1"/>
      <geom type="box" size=".005 .005 .005" pos="0 0 .1" group="3" mass="0"/></body>
    <body name="tool" pos=".15 -.1 .73"><freejoint/><geom type="box" size=".04 .01 .01"/>
      <body pos=".04 0 0"><geom type="box" size=".01 .03 .01" rgba="1 0 0 1"/></body></body>
  </worldbody>
</mujoco>"""


def world_poses(frame):
    return np.linalg.inv(frame.T_cam_world) @ frame.poses


@pytest.fixture
def cell(tmp_path):
    (tmp_path / "cell.xml").write_text(CELL)
    return tmp_path / "cell.xml"


@pytest.mark.parametrize("index", range(2))
def test_fifty_concave_parts_settle_in_a_bin(index):
    settings = {"objects": "bracket", "scene": "bin", "copies": 50}
    (model,) = models = models_of(**settings)
    scene = draw_scene(load_recipe(**settings), Camera.from_fov(45, 64, 48), models, index)
    *parts, box = scene.first.bodies
    mesh, (width, length, _) = model.mesh, scene.layout.sampled["bin_size"]
    assert len(parts) == 50 and len(model.convex_parts) > 1 and scene.layout.sampled["penetration_mm"] < 1
    weights = np.random.default_rng(0).dirichlet([0.3] * 3, 150)
    samples = np.concatenate(
        [mesh.vertices, np.einsum("sc,fci->fsi", weights, mesh.vertices[mesh.faces]).reshape(-1, 3)]
    )
    clouds = np.array([transform(part.T_world_obj, samples) for part in parts])
    assert (np.abs(clouds[..., :2]) < np.array([width, length]) / 2 + 0.001).all() and box.obj is None
    assert (np.abs(clouds[..., 2].min(axis=1)) < 0.001).sum() > 10
    surface = Surface(mesh)
    for cloud, part in zip(clouds, parts, strict=True):
        near = [o for o in parts if o is not part and np.linalg.norm(o.centre - part.centre) < model.diameter]
        gaps = (surface.distance(transform(np.linalg.inv(other.T_world_obj), cloud)).min() for other in near)
        assert cloud[:, 2].min() < 0.001 or any(gap < 0.02 * model.diameter for gap in gaps)


def test_a_bin_that_is_too_small_is_reported(tmp_path):
    with pytest.raises(posegen.InputError, match=r"20 times.*overflowed"):
        posegen.build(
            objects="block",
            scene="bin",
            copies=8,
            placement={"bin_size": [0.08, 0.08, 0.03]},
            out=tmp_path / "d",
            **SMALL,
        )


def test_upright_and_stable_poses(tmp_path):
    def ups(rest, **spec):
        out = tmp_path / f"{rest}{len(spec)}"
        posegen.build(
            objects=[{"source": "cone", **spec}],
            n=12,
            placement={"rest": rest},
            views={"per_scene": 1},
            out=out,
            **SMALL,
        )
        return np.array([world_poses(frame)[0][2, :3] for frame in frames_of(out)])

    assert ups("upright") == pytest.approx(np.tile([0, 0, 1], (12, 1)))
    assert ups("upright", up="-y") == pytest.approx(np.tile([0, -1, 0], (12, 1)))
    assert set(ups("stable")[:, 2].round(1)) == {1, -0.4}


@pytest.mark.parametrize("motion", ["still", "fall", "slide"])
def test_sequences(motion, tmp_path):
    sequence = {"frames": 12, "motion": motion}
    posegen.build(objects="block", copies=3, sequence=sequence, n=12, shard_size=5, out=tmp_path / "d", **SMALL)
    frames = frames_of(tmp_path / "d")
    assert all([instance["instance_id"] for instance in frame.meta["instances"]] == [1, 2, 3] for frame in frames)
    positions = np.array([world_poses(frame)[:, :3, 3] for frame in frames])
    eyes = np.array([np.linalg.inv(frame.T_cam_world)[:3, 3] for frame in frames])
    assert 0 < np.linalg.norm(np.diff(eyes, axis=0), axis=1).max() < 0.02
    moved = positions[-1] - positions[0]
    if motion == "fall":
        assert positions[2, :, 2] - positions[0, :, 2] == pytest.approx(-9.81 / 2 * (2 / 30) ** 2, rel=0.1)
    elif motion == "slide":
        assert np.linalg.norm(moved[:, :2], axis=1).max() > 0.03 and np.abs(moved[:, 2]).max() < 0.002
    else:
        assert np.abs(moved).max() < 1e-9


def test_an_mjcf_scene_looks_as_it_does_in_mujoco(cell, tmp_path):
    posegen.build(scene=cell, n=2, placement={"jitter": 0}, out=tmp_path / "d", workers=1)
    model = mujoco.MjModel.from_xml_path(str(cell))
    data = mujoco.MjData(model)
    for frame, camera in zip(frames_of(tmp_path / "d"), ("front", "wrist"), strict=True):
        assert [instance["name"] for instance in frame.meta["instances"]] == ["a<b>", "tool"]
        for T, qpos in zip(world_poses(frame), data.qpos[1:].reshape(2, 7), strict=True):
            qpos[:] = *T[:3, 3], *Rotation.from_matrix(T[:3, :3]).as_quat(scalar_first=True)
        mujoco.mj_forward(model, data)
        with mujoco.Renderer(model, 120, 160) as renderer:
            renderer.update_scene(data, camera)
            renderer.enable_depth_rendering()
            depth = renderer.render()
            renderer.enable_segmentation_rendering()
            geoms = renderer.render()[..., 0]
        assert np.quantile(np.abs(depth - frame.stored_depth * 1e-4)[geoms > 0], 0.99) < 2e-4
        for mask, own in zip(frame.visible_masks, ([3], [5, 6]), strict=True):
            assert mask.count > 40 and (mask.as_array() ^ np.isin(geoms, own)).sum() <= 3


def test_objects_are_dropped_into_an_mjcf_scene(cell, tmp_path):
    settings = {"views": {"cameras": [], "per_scene": 2}, "placement": {"distractors": 1}}
    posegen.build(scene=cell, objects="tool,block", n=8, out=tmp_path / "d", **settings, **SMALL)
    frames = frames_of(tmp_path / "d")
    heights = [
        T[2, 3] for frame in frames for T, obj_id in zip(world_poses(frame), frame.obj_ids, strict=True) if obj_id == 2
    ]
    assert heights and heights == pytest.approx([0.74] * len(heights), abs=0.001)


@pytest.mark.parametrize(
    ("settings", "words"),
    [({"objects": "tol"}, 'Did you mean "tool"'), ({"views": {"cameras": ["x"]}}, "front, wrist")],
)
def test_unknown_names_in_an_mjcf_scene(cell, tmp_path, settings, words):
    with pytest.raises(posegen.InputError, match=words):
        posegen.build(scene=cell, out=tmp_path / "d", **settings)


@pytest.mark.parametrize("option", ["samples", "blur", "noise", "textures", "exposure"])
def test_realism_changes_colour_and_nothing_else(option, tmp_path):
    Image.new("RGB", (50, 30), (255, 0, 255)).save(tmp_path / "photo.jpg")
    settings = (
        {"samples": 4}
        if option == "samples"
        else {"textures": tmp_path}
        if option == "textures"
        else {"sensor": {option: 1.5}}
    )
    for name, extra in (("plain", {}), ("changed", settings)):
        posegen.build(objects="puck,nut", n=5, out=tmp_path / name, **extra, **SMALL)
    for a, b in zip(frames_of(tmp_path / "plain"), frames_of(tmp_path / "changed"), strict=True):
        assert {name for name in a.members if a.members[name] != b.members[name]} - {"meta.json"} == {"rgb.jpg"}
        if option in ("samples", "blur", "noise"):
            assert b.rgb.mean() == pytest.approx(a.rgb.mean(), abs=1)


def test_a_shadow_falls_away_from_the_light():
    (block,) = models_of("block")
    images, frame = shoot(scene_of(body(block, pose(t=(0, 0, 0.02)))), looking((0, -0.01, 0.4), (0, 0, 0)))
    pixels = transform(frame.T_cam_world, np.array([(-0.033, 0, 0), (0.033, 0, 0), (0.12, 0, 0)])) @ frame.K.T
    shaded, lit, far = (int(images.rgbx[round(v / w), round(u / w), 1]) for u, v, w in pixels)
    assert shaded < 0.7 * lit and lit == pytest.approx(far, abs=8) and far == pytest.approx(0.6 * 255, abs=5)


def test_metal_mirrors_what_plastic_scatters():
    (cone,) = models_of("cone")

    def spread(material):
        images, _ = shoot(scene_of(Body(cone.mesh, pose(), material, cone)), looking((0.2, 0, 0.1), (0, 0, 0.03)))
        return images.rgbx[images.ids > 0, 0].std()

    assert spread(Material(GREY.base_colour, 0.2, 1.0)) > 1.5 * spread(Material(GREY.base_colour, 0.9, 0.0))


def test_no_pixel_is_left_from_the_view_before():
    """Colour and depth are never cleared, so the room's parts must meet without a crack."""
    (block,), rng = models_of("block"), np.random.default_rng(0)
    scene = scene_of(body(block, pose(t=(0, 0, 0.02))), low=(-0.5, -0.4, 0), high=(0.6, 0.5, 0.7))
    others = [scene_of(body(block, pose(t=(0, 0, z))), high=(9, 9, 9)) for z in (0.1, 1)]
    for _ in range(30):
        view, images = looking(rng.uniform((-0.3, -0.3, 0.05), 0.4), rng.uniform(-0.1, 0.1, 3)), []
        for other, eye in zip(others, ((0.1, 0, 0.2), (5, 5, 5)), strict=True):
            render(other, looking(eye, (0, 0, 0.1)))
            images.append(vars(render(scene, view)))
        assert all(np.array_equal(images[0][name], images[1][name]) for name in images[0])
