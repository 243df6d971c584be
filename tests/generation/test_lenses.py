import json

import cv2
import numpy as np
import pytest
import trimesh
from hand_scenes import body, failures, looking, models_of, obstacle, scene_of, shoot
from scipy.ndimage import gaussian_filter, map_coordinates
from scipy.optimize import brentq
from support import files, frames_of, members_of

import posegen
from posegen.generation.rendering.colour import Rasteriser
from posegen.generation.rendering.renderer import render
from posegen.generation.scene import Body, Material
from posegen.geometry.camera import Camera, intrinsics
from posegen.geometry.lens import lens_of
from posegen.geometry.mesh import Mesh
from posegen.geometry.transforms import pose, rotation
from posegen.recipe.schema import Recipe

K = intrinsics(305.5, 304.25, 162.5, 118.75)
CAMERAS = {
    "barrel": Camera(K, 320, 240, lens_of("opencv", [-0.3, 0.1, 0.001, -0.0005])),
    "rational": Camera(K, 320, 240, lens_of("opencv", [0.52, -2.6, 0.0007, -0.0003, 1.5, 0.4, -2.43, 1.43])),
    "prism": Camera(K, 320, 240, lens_of("opencv", [0.2, 0, 0, 0, 0, 0, 0, 0, 0.01, 0.002, -0.01, 0])),
    "realsense": Camera(K, 320, 240, lens_of("realsense", [-0.055, 0.063, 0, 0, -0.02])),
    "fisheye": Camera(intrinsics(108, 108, 160.3, 150), 320, 300, lens_of("fisheye", [-0.007, 0.044, -0.041, 0.008])),
}
PINHOLE = {"fx": 150.0, "fy": 152.0, "cx": 81.0, "cy": 58.5, "width": 160, "height": 120}
HALF = np.array([0.05, 0.03, 0.02])


@pytest.fixture(scope="module")
def carton(tmp_path_factory):
    path = tmp_path_factory.mktemp("carton") / "carton.stl"
    trimesh.creation.box(2 * HALF).export(path)
    return models_of(str(path), units="m")


def opencv_rays(camera):
    """OpenCV's fisheye ends at 90 degrees. Beyond 85, its documented polynomial is solved here."""
    pixels = np.dstack(np.meshgrid(np.arange(camera.width), np.arange(camera.height))).reshape(-1, 1, 2).astype(float)
    D = np.array(camera.lens.coefficients)
    criteria = cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 200, 1e-12
    if camera.lens.model != "fisheye":
        undistort = getattr(cv2, "undistortPointsIter", cv2.undistortPoints)
        plane = undistort(pixels, camera.K, D, R=np.eye(3), P=np.eye(3), criteria=criteria).reshape(-1, 2)
        return np.column_stack([plane, np.ones(len(plane))]).reshape(camera.height, camera.width, 3)
    plane = cv2.fisheye.undistortPoints(pixels, camera.K, D, criteria=criteria).reshape(-1, 2)
    rays = np.column_stack([plane, np.ones(len(plane))])
    distorted = (pixels[:, 0] - camera.K[:2, 2]) / camera.K[0, 0]
    radii = np.linalg.norm(distorted, axis=1)
    polynomial = np.polynomial.Polynomial([0, 1, 0, D[0], 0, D[1], 0, D[2], 0, D[3]])
    angles = np.linspace(1.4, brentq(lambda angle: polynomial(angle) - radii.max(), 1, 2.5) + 0.01, 200_000)
    wide = radii > polynomial(np.radians(85))
    angle = np.interp(radii[wide], polynomial(angles), angles)[:, None]
    rays[wide] = np.hstack([distorted[wide] / radii[wide, None] * np.sin(angle), np.cos(angle)])
    return rays.reshape(camera.height, camera.width, 3)


def slabs(origin, rays, low, high):
    """Where rays enter and leave a box."""
    ends = np.array([(low - origin) / rays, (high - origin) / rays])
    return ends.min(axis=0).max(axis=-1), ends.max(axis=0).min(axis=-1)


@pytest.mark.parametrize("name", CAMERAS)
def test_opencvs_rays_meet_the_stored_depth_and_masks(name, carton):
    camera = CAMERAS[name]
    rays = opencv_rays(camera)
    view = looking([0.11, -0.23, 0.31], [0, 0, 0.2], camera)
    places = [[0.02, 0.01, 0.3], [-0.13, -0.09, 0.27], [0.1, 0.07, 0.2]]
    if name == "fisheye":
        places += [[0.13, 0.02, 0.0], [-0.08, 0.09, -0.02]]
    poses = [pose(rotation([1, 2, turn], 0.7 + turn), place) for turn, place in enumerate(places)]
    scene = scene_of(*(body(carton[0], view.T_world_cam @ T) for T in poses))
    _, frame = shoot(scene, view)

    nearest = slabs(view.eye, rays @ view.T_world_cam[:3, :3].T, scene.room.low, scene.room.high)[1]
    ids = np.zeros(nearest.shape, int)
    for index, T in enumerate(poses):
        enter, leave = slabs(-T[:3, 3] @ T[:3, :3], rays @ T[:3, :3], -HALF, HALF)
        hit = (enter < leave) & (enter > 0)
        assert hit.sum() > 200 and (frame.amodal_masks[index].as_array() == hit).all()
        ids[hit & (enter < nearest)] = index + 1
        nearest[ids == index + 1] = enter[ids == index + 1]
    assert all((mask.as_array() == (ids == index + 1)).all() for index, mask in enumerate(frame.visible_masks))
    z = np.where(rays[..., 2] / np.linalg.norm(rays, axis=2) > 0.005, nearest * rays[..., 2], 0)
    assert np.abs(frame.stored_depth * 1e-4 - z).max() < 0.53e-4
    assert name != "fisheye" or ((ids > 0) & (rays[..., 2] < -0.087)).sum() > 100  # beyond 95 degrees
    assert frame.camera == camera and not failures(frame, carton)


def test_depth_that_rounds_to_zero_beside_a_fisheye_passes(carton):
    view = looking([0, 0, 0.5], [0, 1, 0.5], CAMERAS["fisheye"])
    bodies = [body(carton[0], view.T_world_cam @ pose(t=[x, 0, 0])) for x in (0.052, 0.3)]
    images, frame = shoot(scene_of(*bodies), view)
    assert ((images.depth > 0) & (frame.stored_depth == 0)).sum() > 50 and not failures(frame, carton)
    assert failures(frame.replace(stored_depth=frame.stored_depth * (images.ids == 0)), carton)


def test_realsense_applies_its_tangential_terms_last():
    """The pixel is what librealsense's rs2_project_point_to_pixel gives, in float32."""
    camera = Camera(K, 320, 240, lens_of("realsense", [-0.055, 0.063, 0.004, 0.003, -0.02]))
    assert camera.project(np.array([0.5, -0.35, 1.0])) == pytest.approx([313.6691, 14.05595], abs=1e-4)


@pytest.mark.parametrize("name", ["barrel", "rational", "fisheye"])
def test_a_label_that_is_a_fifth_of_a_millimetre_off_is_rejected(name):
    models = models_of("puck,bracket")
    view = looking([0.2, -0.3, 0.3], [0, 0, 0], CAMERAS[name])
    bodies = [
        body(model, pose(rotation([1, 0, 1], 1), [0.16 * x - 0.08, 0.03, 0.06])) for x, model in enumerate(models)
    ]
    _, frame = shoot(scene_of(*bodies, obstacle([0.01, 0.01, 0.05], [0.09, -0.03, 0.05])), view)
    assert not failures(frame, models)
    for index, axis in np.ndindex(2, 3):
        poses = frame.poses.copy()
        poses[index, axis, 3] += 2e-4
        assert {failure.instance for failure in failures(frame.replace(poses=poses), models)} == {index}


def board():
    """11 by 8 squares of 30 mm, with a white margin."""
    squares = np.pad(np.indices((8, 11)).sum(axis=0) % 2, 1, constant_values=1)
    corners = np.array([[0, 0], [1, 0], [1, 1], [0, 1]])
    cells = np.argwhere(np.ones_like(squares))
    vertices = np.pad((cells[:, None, ::-1] + corners - [6.5, 5]).reshape(-1, 2) * 0.03, [(0, 0), (0, 1)])
    faces = (4 * np.arange(len(cells))[:, None, None] + [[0, 1, 2], [0, 2, 3]]).reshape(-1, 3).astype(np.int32)
    colours = np.repeat(np.where(squares.ravel(), 200, 30), 12).reshape(-1, 3).astype(np.uint8)
    return Mesh(vertices, faces, colours=colours)


def saddles(grey, points):
    """Move points to the nearest saddles of the blurred picture, by Newton's method."""
    slopes = {order: gaussian_filter(grey, 1.5, order) for order in [(0, 1), (1, 0), (0, 2), (1, 1), (2, 0)]}
    for _ in range(4):
        x, y, xx, xy, yy = (map_coordinates(image, points.T[::-1]) for image in slopes.values())
        points = points - np.column_stack([yy * x - xy * y, xx * y - xy * x]) / (xx * yy - xy * xy)[:, None]
    return points


def board_corners(camera, carton, count):
    """The board's inner corners, and those found in pictures of it from all over the image."""
    mesh = board()
    grid = np.pad((np.indices((7, 10)).reshape(2, -1).T[:, ::-1] - [4.5, 3]) * 0.03, [(0, 0), (0, 1)])
    view = looking([0, 0, 1.5], [0, 1, 1.5], camera)
    size = np.array([camera.width, camera.height])
    rng = np.random.default_rng(0)
    seen, found = [], []
    while len(found) < count:
        centre = camera.directions(*size * rng.uniform(0.1, 0.9, 2))
        facing = rotation(np.cross([0, 0, 1], centre), np.arccos(centre[2]))
        tilt = rotation(rng.normal(size=3) * [1, 1, 0.4], rng.uniform(0.5, 0.9))
        T = pose(facing @ tilt, centre * camera.K[0, 0] * 0.0009)
        points = grid @ T[:3, :3].T + T[:3, 3]
        expected = camera.project(points)
        clear = ((expected > 8) & (expected < size - 9)).all(axis=1) & (
            points[:, 2] > np.abs(points[:, :2]).max(axis=1) / 3
        )
        if clear.sum() < 30:
            continue
        scene = scene_of(Body(mesh, view.T_world_cam @ T, Material(roughness=1.0)), body(carton, pose()), lights=[])
        grey = Rasteriser(Recipe(samples=48)).render(scene, view, render(scene, view))[..., 1].astype("f4")
        found.append(saddles(grey, expected[clear].round()).astype("f4")[:, None])
        seen.append(grid[clear, None].astype("f4"))
    return seen, found


def test_calibrating_on_rendered_boards_gives_the_lens_back(carton):
    camera = CAMERAS["barrel"]
    _, K, D, *_ = cv2.calibrateCamera(*board_corners(camera, carton[0], 30), (320, 240), None, None)
    rays = opencv_rays(camera)[10:-10:10, 10:-10:10].reshape(-1, 1, 3)
    pixels = cv2.projectPoints(rays, np.zeros(3), np.zeros(3), K, D)[0]
    assert np.linalg.norm(pixels - camera.project(rays), axis=2).max() < 0.1


def test_a_lens_is_stored_as_a_cam_model_and_rectify_gives_the_pinhole(tmp_path):
    settings = {"objects": "bracket", "n": 2, "workers": 1}
    lens = PINHOLE | {"distortion": [-0.3, 0.1]}
    posegen.build(camera=lens, out=tmp_path / "lens", **settings)
    record = json.loads(dict(members_of(tmp_path / "lens/shard-000000.tar"))["000000_000000.camera.json"])
    assert "cam_K" not in record and record["cam_model"]["projection_params"] == [
        150,
        152,
        81,
        58.5,
        -0.3,
        0.1,
        0,
        0,
        0,
    ]
    assert json.loads((tmp_path / "lens/manifest.json").read_text())["format_version"] == 2
    assert posegen.verify(tmp_path / "lens").ok

    posegen.build(camera=lens, rectify=True, out=tmp_path / "rectified", **settings)
    posegen.build(camera=PINHOLE, out=tmp_path / "pinhole", **settings)
    pairs = zip(frames_of(tmp_path / "rectified"), frames_of(tmp_path / "pinhole"), strict=True)
    assert all(dict(a.members) == dict(b.members) for a, b in pairs)


@pytest.mark.parametrize("lens", [{"distortion": [-0.9]}, {"model": "fisheye", "distortion": [-0.6]}])
def test_a_lens_that_folds_over_in_its_image_is_refused(lens, tmp_path):
    with pytest.raises(posegen.InputError, match=r"cannot be inverted.*--rectify"):
        posegen.build(objects="puck", camera=PINHOLE | lens, out=tmp_path / "d", workers=1)
    assert not list(tmp_path.rglob("*.tar"))


def test_a_fisheye_is_black_beyond_its_field(tmp_path):
    camera = PINHOLE | {"fx": 45, "fy": 45, "model": "fisheye", "distortion": [-0.1]}
    posegen.build(objects="puck", n=5, scene="floating", camera=camera, output={"rgb": "png"}, out=tmp_path / "d")
    for frame in frames_of(tmp_path / "d"):
        assert not frame.rgb[:, :20].any() and not frame.stored_depth[:, :20].any() and frame.rgb[40:80, 60:100].any()


def moved(x, turn=0.0):
    return pose(rotation([0, 1, 0], turn), [x, 0, 0])


RIG = [
    PINHOLE | {"name": "colour", "distortion": [-0.2], "T_rig_cam": moved(0.01)},
    PINHOLE | {"name": "wide", "width": 200, "model": "fisheye", "kind": "mono", "T_rig_cam": moved(0.07, -0.1)},
    PINHOLE | {"name": "back", "kind": "depth", "T_rig_cam": moved(-0.02, np.pi)},
]


@pytest.mark.parametrize("settings", [{"views": {"per_scene": 2}}, {"sequence": {"frames": 2}}])
def test_a_rig_moves_as_one(settings, tmp_path):
    settings = {"objects": "puck,bracket", "camera": RIG, "workers": 1, "n": 11, "shard_size": 5} | settings
    summary = posegen.build(out=tmp_path / "d", **settings)
    frames = frames_of(tmp_path / "d")
    assert summary.frames == 12 and summary.shards == 2 and frames[10].key == "000001_000004"
    for index, frame in enumerate(frames):
        given = RIG[index % 3]
        first = frames[index - index % 3]
        assert frame.meta["rig"]["camera"] == given["name"] and frame.meta["rig"]["instant"] == index // 3 % 2
        assert frame.shape == (120, given["width"])
        T_first_cam = first.T_cam_world @ np.linalg.inv(frame.T_cam_world)
        assert moved(0.01) @ T_first_cam == pytest.approx(given["T_rig_cam"], abs=1e-9)
        picture = cv2.imdecode(np.frombuffer(frame.members["rgb.jpg"], np.uint8), cv2.IMREAD_UNCHANGED)
        assert picture.ndim == (2 if "kind" in given else 3)
    assert not frames[2].obj_ids and posegen.verify(tmp_path / "d").ok

    (streamed,) = posegen.stream(start=7, **settings | {"n": 1})
    assert dict(streamed.stored.members) == dict(frames[7].members)
    posegen.build(out=tmp_path / "extended", **settings | {"n": 4})
    posegen.build(out=tmp_path / "extended", **settings)
    assert files(tmp_path / "extended") == files(tmp_path / "d")


def test_a_rig_that_is_fixed_in_the_cell(tmp_path):
    poses = [pose(np.diag([1.0, -1, -1]), [x, 0, 0.5]) for x in (0, 0.1)]
    posegen.build(objects="puck", n=4, camera=[PINHOLE | {"T_world_cam": T} for T in poses], out=tmp_path / "d")
    frames = frames_of(tmp_path / "d")
    assert [frame.key for frame in frames][1:3] == ["000000_000001", "000001_000000"]
    assert np.linalg.inv([frame.T_cam_world for frame in frames]) == pytest.approx(np.array(poses * 2))

    poses[1] = pose(t=[0, 0, 0.5])
    with pytest.raises(posegen.InputError, match=r'"cam1".*OpenCV'):
        posegen.build(
            objects="puck", camera=[PINHOLE | {"T_world_cam": T} for T in poses], out=tmp_path / "up", workers=1
        )


def test_mjcf_cameras_keep_their_sizes(tmp_path):
    cameras = '<camera name="a" pos="0 0 .5" resolution="96 64"/><camera name="b/c" pos=".1 0 .5" resolution="160 90"/>'
    (tmp_path / "s.xml").write_text(
        f'<mujoco><worldbody><geom type="plane" size="2 2 .1"/>{cameras}</worldbody></mujoco>'
    )
    posegen.build(objects="puck", scene=tmp_path / "s.xml", n=2, out=tmp_path / "d", workers=1)
    seen = {frame.meta["rig"]["camera"]: frame.shape for frame in frames_of(tmp_path / "d")}
    assert seen == {"a": (64, 96), "b-c": (90, 160)}
