import sys
from dataclasses import replace

import numpy as np
import pytest
import trimesh
from hand_scenes import looking, models_of
from scipy.ndimage import binary_dilation, binary_erosion
from support import files, frames_of, run

import posegen
from posegen.generation.rendering.renderer import render
from posegen.generation.scene import Body, Light, Material, Room, Scene
from posegen.generation.tracing import device
from posegen.generation.tracing.quality import QUALITIES
from posegen.geometry.camera import Camera, intrinsics
from posegen.geometry.lens import lens_of
from posegen.geometry.mesh import Mesh
from posegen.geometry.transforms import pose, rotation, unit

SMALL = Camera.from_fov(24, 40, 40)
UNBIASED = QUALITIES["reference"]
LAMP = Light(unit(np.array([0.5, -0.3, 1.0])), np.full(3, 0.7), 0.8)
DARK = replace(LAMP, colour=np.zeros(3))
WHITE = np.ones(3)
MATERIALS = {
    "matt": Material(np.array([0.8, 0.5, 0.3]), 0.8, ior=1.001),
    "plastic": Material(np.array([0.3, 0.5, 0.8]), 0.1),
    "black gloss": Material(np.full(3, 0.1), 0.35),
    "metal": Material(np.array([0.95, 0.8, 0.55]), 0.35, 1.0),
    "glass": Material(WHITE, 0.0, transmission=1.0),
}
FLOOR = Material(np.full(3, 0.7), 0.8, ior=1.001)


@pytest.fixture(scope="module")
def trace():
    device.start()
    from posegen.generation.tracing.tracer import PathTracer

    return lambda scene, view, quality: PathTracer(scene, quality).radiance(view)


@pytest.fixture(scope="module")
def ball(tmp_path_factory):
    """It has faces enough to be kept in a tree of its own."""
    path = tmp_path_factory.mktemp("ball") / "ball.stl"
    trimesh.creation.icosphere(4, 0.05).export(path)
    return models_of([{"source": path, "symmetries": "none"}], units="m")[0]


def room_with(model, material, floor, light, environment, T=None):
    body = Body(model.mesh, pose(t=[0, 0, 0.051]) if T is None else T, material, model)
    room = Room(np.array([-1.0, -1, 0]), np.ones(3), floor, Material(WHITE), np.array([0, 0, 1e3]))
    return Scene([body], [light], np.full(3, environment), room)


@pytest.mark.parametrize(
    "material", [Material(WHITE, 0.9), Material(WHITE, 0.2), Material(WHITE, 0.2, 1.0), MATERIALS["glass"]]
)
def test_white_things_vanish_in_a_furnace(material, ball, trace):
    scene = room_with(ball, material, Material(WHITE, 0.7), DARK, 1.0)
    view = looking([0.1, -0.2, 0.3], [0, 0, 0.05], SMALL)
    radiance = trace(scene, view, UNBIASED)
    on_ball = render(scene, view).ids > 0
    assert (radiance[on_ball].mean(), radiance[~on_ball].mean()) == pytest.approx((1, 1), abs=0.02)


def mitsubas_picture(scene, view):
    import mitsuba as mi

    from posegen.generation.tracing.lights import lamps_of

    def bsdf(material):
        colour = {"type": "rgb", "value": (material.base_colour**2.2).tolist()}
        if material.transmission:
            return {"type": "dielectric", "int_ior": 1.5, "ext_ior": 1.0}
        if material.ior < 1.01:
            return {"type": "diffuse", "reflectance": colour}
        if material.roughness <= 0.1:  # Mitsuba's roughplastic loses up to half of the light, and so is no oracle.
            return {"type": "plastic", "diffuse_reflectance": colour, "int_ior": 1.5, "ext_ior": 1.0}
        surface = {"metallic": material.metallic, "roughness": material.roughness, "eta": 1.5}
        return {"type": "principled", "base_color": colour, **surface}

    (lamp,) = lamps_of(scene)
    (body,) = scene.bodies
    to_lamp = pose(np.column_stack([lamp.second, lamp.first, -unit(lamp.centre)]), lamp.centre + body.centre)
    film = {"type": "hdrfilm", "width": 40, "height": 40, "rfilter": {"type": "box"}}
    T_world_cam = mi.ScalarAffineTransform4f(view.T_world_cam @ np.diag([-1, -1, 1, 1]))
    described = {
        "type": "scene",
        "integrator": {"type": "path", "max_depth": 16},
        "sensor": {"type": "perspective", "fov": 24, "to_world": T_world_cam, "film": film},
        "sky": {"type": "constant", "radiance": float(scene.environment[0])},
        "lamp": {
            "type": "rectangle",
            "to_world": mi.ScalarAffineTransform4f(to_lamp),
            "emitter": {"type": "area", "radiance": float(lamp.radiance[0] + scene.environment[0])},
        },
        "floor": {"type": "rectangle", "bsdf": bsdf(scene.room.floor)},
        "ball": {"type": "sphere", "center": body.centre.tolist(), "radius": 0.05, "bsdf": bsdf(body.material)},
    }
    return np.array(mi.render(mi.load_dict(described, parallel=False), spp=512))


@pytest.mark.parametrize("name", MATERIALS)
def test_radiance_agrees_with_mitsubas_own_integrator(name, ball, trace):
    scene = room_with(ball, MATERIALS[name], FLOOR, LAMP, 0.3)
    view = looking([0.1, -0.2, 0.3], [0, 0, 0.05], SMALL)
    ours = trace(scene, view, UNBIASED)
    theirs = mitsubas_picture(scene, view)
    on_ball = render(scene, view).ids > 0
    assert ours[on_ball].mean(axis=0) == pytest.approx(theirs[on_ball].mean(axis=0), rel=0.03)
    assert ours.mean() == pytest.approx(theirs.mean(), rel=0.03)


@pytest.mark.parametrize("quality", ["draft", "normal"])
@pytest.mark.parametrize(
    "lens", [None, lens_of("opencv", [-0.3, 0.1, 0.001, -0.002]), lens_of("fisheye", [0.03, -0.01])]
)
def test_traced_outlines_lie_on_the_masks(lens, quality, ball, trace):
    """A black ball hangs before an evenly lit wall, so the light that a pixel lacks is the share that it covers."""
    camera = Camera(intrinsics(150, 153, 84.3, 55.6), 160, 120, lens)
    black = Material(np.zeros(3), 1.0, ior=1.001)
    scene = room_with(ball, black, FLOOR, LAMP, 0.3, pose(rotation([1, 2, 3], 1), [0.09, 0.8, 0.53]))
    view = looking([0, 0.5, 0.5], [0, 1, 0.5], camera)
    radiance = trace(scene, view, QUALITIES[quality])[..., 1]
    covered = 1 - radiance / np.median(radiance[:, :40])
    fine_ids = render(scene, replace(view, camera=camera.resized(640, 480))).ids  # A coarse mask errs by itself.
    mask = fine_ids.reshape(120, 4, 160, 4).mean(axis=(1, 3))
    near = binary_dilation(mask > 0, iterations=3)
    pixels = np.argwhere(near)
    shift = np.average(pixels, 0, covered[near]) - np.average(pixels, 0, mask[near])
    growth = (covered[near].sum() - mask.sum()) / np.sqrt(4 * np.pi * mask.sum())
    assert np.abs(shift).max() < 0.1 and abs(growth) < 0.1
    assert ((covered > 0.15) & (covered < 0.85)).sum() > 50  # It is antialiased.


def test_a_room_without_bodies_is_traced(ball, trace):
    from posegen.generation.tracing import tables

    tables._faces.cache_clear()  # as in a worker's first scene
    scene = replace(room_with(ball, FLOOR, FLOOR, DARK, 1.0), bodies=[])
    radiance = trace(scene, looking([0.1, -0.2, 0.3], [0, 0, 0.05], SMALL), QUALITIES["normal"])
    assert radiance.mean() == pytest.approx(0.7**2.2, rel=0.05)


@pytest.mark.parametrize("height", [-1e-4, 0.2], ids=["sunk into the floor", "on a prop"])
def test_a_flush_sheet_shows_wherever_its_mask_does(height, trace, tmp_path):
    corners = [[-0.03, -0.03, 0], [0.03, -0.03, 0], [0.03, 0.03, 0], [-0.03, 0.03, 0]]
    trimesh.Trimesh(corners, [[0, 1, 2], [0, 2, 3]]).export(tmp_path / "sheet.stl")
    (sheet,) = models_of([{"source": tmp_path / "sheet.stl", "symmetries": "none"}], units="m")
    scene = room_with(sheet, Material(np.array([1.0, 0, 0])), FLOOR, LAMP, 0.3, pose(t=[0, 0, height]))
    if height > 0:
        scene.bodies.append(Body(sheet.mesh, pose(t=[0.01, 0, height]), FLOOR, scale=np.full(3, 3.0)))
    view = looking([0.1, -0.2, 0.5], [0, 0, height], SMALL)
    inside = binary_erosion(render(scene, view, 2e-4).ids > 0)
    red, green, _ = trace(scene, view, QUALITIES["normal"])[inside].T
    assert len(red) > 30 and (red > 4 * green).all()


def test_a_picture_does_not_depend_on_the_scans_of_earlier_scenes(ball, trace):
    from posegen.generation.tracing import casting

    scene = room_with(ball, MATERIALS["metal"], FLOOR, LAMP, 0.3)
    other = replace(scene.bodies[0], mesh=replace(ball.mesh, vertices=ball.mesh.vertices / 2), obj=None, solid=True)
    view = looking([0.1, -0.2, 0.3], [0, 0, 0.05], SMALL)
    pictures = []
    for earlier in (scene, replace(scene, bodies=[other])):
        casting._Shelf.latest = None
        trace(earlier, view, QUALITIES["normal"])
        pictures.append(trace(scene, view, QUALITIES["normal"]))
    assert np.array_equal(*pictures)


def test_glass_with_a_hole_refracts_alike_when_wound_inside_out(ball, trace):
    scene = room_with(ball, MATERIALS["glass"], FLOOR, LAMP, 0.3)
    view = looking([0.1, -0.2, 0.3], [0, 0, 0.05], SMALL)
    faces = ball.mesh.faces[1:]
    bodies = [
        replace(scene.bodies[0], mesh=Mesh(ball.mesh.vertices, wound), obj=None) for wound in (faces, faces[:, ::-1])
    ]
    outwards, inwards = (trace(replace(scene, bodies=[body]), view, UNBIASED) for body in bodies)
    assert np.median(np.abs(inwards / outwards - 1)[12:28, 12:28]) < 0.02


def test_a_draft_draws_no_rim_about_glass(ball, trace):
    unseen = replace(MATERIALS["glass"], ior=1.01)
    scene = room_with(ball, unseen, replace(FLOOR, base_colour=np.full(3, 0.3)), DARK, 1.0)
    view = looking([0.1, -0.2, 0.3], [0, 0, 0.05], Camera.from_fov(24, 120, 120))
    mask = render(scene, view).ids > 0
    radiance = trace(scene, view, QUALITIES["draft"])
    assert radiance[mask ^ binary_erosion(mask, iterations=2)].mean() < 1.25 * np.median(radiance)


def test_tracing_changes_colour_alone_and_repeats(tmp_path):
    settings = {"objects": "puck,nut", "size": "96x72", "n": 4, "shard_size": 2, "views": {"per_scene": 3}}
    posegen.build(out=tmp_path / "raster", workers=1, **settings)
    settings["renderer"] = "traced"
    summary = posegen.build(out=tmp_path / "traced", workers=1, **settings)
    assert "traced by Mitsuba" in str(summary)
    for raster, traced in zip(frames_of(tmp_path / "raster"), frames_of(tmp_path / "traced"), strict=True):
        assert [name for name in raster.members if raster.members[name] != traced.members[name]] == ["rgb.jpg"]
        assert np.abs(raster.rgb - traced.rgb.astype(float)).mean() < 20

    for part in ("2/2", "1/2"):
        posegen.build(out=tmp_path / "parts", part=part, workers=2, **settings)
    posegen.build(out=tmp_path / "parts", finish=True, **settings)
    assert files(tmp_path / "parts") == files(tmp_path / "traced")


def test_what_tracing_lacks_is_named(tmp_path, monkeypatch):
    command = "build", "--objects", "puck", "--renderer", "traced", "--out", tmp_path / "d"
    monkeypatch.setattr(device, "NVIDIA", tmp_path / "none")
    monkeypatch.setattr(device, "_LLVM_FOLDERS", ())
    monkeypatch.delenv("DRJIT_LIBLLVM_PATH", raising=False)
    monkeypatch.setenv("CONDA_PREFIX", str(tmp_path))
    assert "apt-get install libllvm19" in run(*command).stderr
    monkeypatch.setitem(sys.modules, "mitsuba_oidn", None)
    assert "pip install '.[traced]'" in run(*command).stderr
    assert "--renderer traced" in run("build", "--objects", "puck", "--quality", "draft").stderr
