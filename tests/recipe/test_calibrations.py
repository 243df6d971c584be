import json

import cv2
import numpy as np
import pytest
import yaml

import posegen
from posegen.data.encoding import intrinsics_record
from posegen.geometry.camera import Camera
from posegen.geometry.lens import lens_of
from posegen.geometry.transforms import pose, rotation
from posegen.recipe.loading import load_recipe

K = np.array([[305.5, 0, 162.5], [0, 304.25, 118.75], [0, 0, 1]])
D = [-0.3, 0.1, 0.001, -0.0005, 0.02]
FLAT = K.ravel().tolist()
SIZE = {"width": 320, "height": 240}
INLINE = {"fx": 305.5, "fy": 304.25, "cx": 162.5, "cy": 118.75} | SIZE
TURNED = pose(rotation([1, 2, 3], 0.4), [0.06, 0.01, 0.02])
ROS = {"k": FLAT, "d": D, "distortion_model": "plumb_bob", "p": [300, 0, 160, 0, 0, 301, 120, 0, 0, 0, 1, 0]} | SIZE
KALIBR = {
    "camera_model": "pinhole",
    "intrinsics": [305.5, 304.25, 162.5, 118.75],
    "distortion_model": "equidistant",
    "distortion_coeffs": D[:4],
    "resolution": [320, 240],
}


def load(folder, content, name="c.yaml", **keys):
    if not isinstance(content, str):
        content = json.dumps(content) if name.endswith("json") else yaml.safe_dump(content)
    (folder / name).write_text(content, newline="\r\n", encoding="utf-8-sig")
    return load_recipe(camera=folder / name, **keys).camera


def store(path, **values):
    storage = cv2.FileStorage(str(path), cv2.FILE_STORAGE_WRITE)
    storage.writeComment("flags: +fix_k4")
    for key, value in values.items():
        storage.write(key, value)
    storage.release()
    return path


def fields(camera):
    return {key: getattr(camera, key) for key in INLINE}


@pytest.mark.parametrize(
    ("name", "content", "model", "distortion"),
    [
        ("cam_K.txt", "3.055e+02 0 162.5\n0 304.25 118.75\n0 0 1\n", "opencv", []),
        ("c.json", {"cam_K": FLAT, "depth_scale": 1}, "opencv", []),
        ("c.json", {"0": {"cam_K": FLAT}, "1": {"cam_K": FLAT}}, "opencv", []),
        ("c.json", intrinsics_record(Camera(K, 320, 240, lens_of("realsense", D))), "realsense", D),
        ("c.json", {"intrinsic_matrix": K.T.ravel().tolist()} | SIZE, "opencv", []),
        ("c.json", {"intrinsic": {"intrinsic_matrix": K.T.ravel().tolist()} | SIZE}, "opencv", []),
        ("c.json", INLINE | {"model": "distortion.inverse_brown_conrady", "coeffs": D}, "realsense", D),
        ("c.json", INLINE | {"ppx": 162.5, "model": "2", "coeffs": D}, "realsense", D),
        ("c.json", INLINE | {"k1": 0.1, "k3": 0.2}, "opencv", [0.1, 0, 0, 0, 0.2] + [0] * 7),
        (
            "c.txt",
            "# Camera list: one\n1 OPENCV_FISHEYE 320 240 305.5 304.25 163 119.25 1 2 3 4",
            "fisheye",
            [1, 2, 3, 4],
        ),
        ("c.txt", yaml.safe_dump(ROS) + "---\nheader:\n  se", "opencv", D),
        ("c.yaml", {"cam0": KALIBR}, "fisheye", D[:4]),
        ("c.yaml", {"K": FLAT, "D": D[:4]}, "opencv", D[:4]),
        ("c.yaml", "# Zelle 3\n%YAML:1.0\n---\n" + yaml.safe_dump(ROS), "opencv", D),
        ("sensor.yaml", KALIBR, "fisheye", D[:4]),
        ("c.json", INLINE | {"K1": 0.1, "P2": 0.2}, "opencv", [0.1, 0, 0, 0.2] + [0] * 8),
        ("c.json", {"intrinsics": INLINE, "distortion": {"k1": 0.1}, "model": "fisheye"}, "fisheye", [0.1, 0, 0, 0]),
        ("c.json", {"camera": {"K": FLAT}, "dist_coeffs": D}, "opencv", D),
        ("c.json", {"K": FLAT, "working_distance": [0.3, 1], "undistorted": 1, "kc": [0, 0]}, "opencv", []),
    ],
)
def test_each_tools_file(name, content, model, distortion, tmp_path):
    camera = load(tmp_path, content, name)
    assert (fields(camera), camera.model, camera.distortion) == (INLINE, model, distortion)


@pytest.mark.parametrize("suffix", ["yml", "xml", "json"])
def test_opencv_storage(suffix, tmp_path):
    path = store(tmp_path / f"c.{suffix}", cameraMatrix=K, distCoeffs=np.array([D[:4]]), fisheye_model=1)
    camera = load_recipe(camera=path).camera
    assert (fields(camera), camera.model, camera.distortion) == (INLINE, "fisheye", D[:4])


def test_a_stereo_pair_in_two_files(tmp_path):
    store(tmp_path / "extrinsics.yml", R=TURNED[:3, :3].copy(), T=TURNED[:3, 3:].copy())
    path = store(tmp_path / "intrinsics.yml", M1=K, D1=np.zeros((1, 14)), M2=K, D2=np.array([D]))
    _, right = load_recipe(camera=path).camera
    assert right.distortion == D
    assert TURNED @ right.T_rig_cam == pytest.approx(np.eye(4))


def test_a_camchain_is_chained_and_can_be_fixed(tmp_path):
    step = pose(t=[-0.1, 0, 0])
    chain = [KALIBR, KALIBR | {"T_cn_cnm1": TURNED.tolist()}, KALIBR | {"T_cn_cnm1": step.tolist()}]
    cameras = load(tmp_path, {f"cam{index}": entry for index, entry in enumerate(chain)})
    assert step @ TURNED @ cameras[2].T_rig_cam == pytest.approx(np.eye(4))
    fixed = load_recipe(camera={"calibration": tmp_path / "c.yaml", "name": "top", "T_world_cam": TURNED}).camera
    assert (fixed[1].name, fixed[1].T_rig_cam) == ("top_cam1", None)
    assert np.array(fixed[1].T_world_cam) == pytest.approx(np.eye(4))


def test_cameras_are_joined_through_their_imu(tmp_path):
    T_imu_second = TURNED @ pose(t=[0.11, 0, 0])
    first = KALIBR | {"T_cam_imu": np.linalg.inv(TURNED).tolist()}
    cameras = load(tmp_path, {"cam0": first, "cam1": KALIBR | {"T_imu_cam": T_imu_second.tolist()}})
    assert np.array(cameras[1].T_rig_cam) == pytest.approx(pose(t=[0.11, 0, 0]))


def test_a_stereo_pairs_model_serves_both_cameras(tmp_path):
    pair = {"K1": FLAT, "K2": FLAT, "D1": D[:4], "D2": D[:4], "R": np.eye(3).tolist(), "T": [-0.06, 0, 0]}
    assert [camera.model for camera in load(tmp_path, pair | {"model": "fisheye"})] == ["fisheye", "fisheye"]


def test_numpy_files(tmp_path):
    np.savez(tmp_path / "c.npz", mtx=K, dist=np.array([D]), rvecs=np.zeros((9, 3, 1)))
    camera = load_recipe(camera=tmp_path / "c.npz").camera
    assert (fields(camera), camera.distortion) == (INLINE, D)
    np.save(tmp_path / "K.npy", K)
    assert fields(load_recipe(camera=tmp_path / "K.npy").camera) == INLINE
    np.save(tmp_path / "pickled.npy", {"mtx": K})
    with pytest.raises(posegen.InputError, match="Python objects"):
        load_recipe(camera=tmp_path / "pickled.npy")
    np.savez_compressed(tmp_path / "large.npz", mtx=K, image=np.zeros(1 << 20))
    with pytest.raises(posegen.InputError, match="larger than"):
        load_recipe(camera=tmp_path / "large.npz")
    np.save(tmp_path / "empty.npy", np.zeros((10**7, 0)))
    with pytest.raises(posegen.InputError, match="larger than"):
        load_recipe(camera=tmp_path / "empty.npy")


@pytest.mark.parametrize("suffix", ["yml", "xml", "json"])
def test_base64_is_refused_by_name(suffix, tmp_path):
    store(tmp_path / f"c.{suffix}?base64", camera_matrix=K)
    with pytest.raises(posegen.InputError, match="BASE64"):
        load_recipe(camera=tmp_path / f"c.{suffix}")


def test_ros_binning_and_region(tmp_path):
    roi = {"x_offset": 20, "y_offset": 10, "width": 280, "height": 200}
    camera = load(tmp_path, ROS | {"binning_x": 2, "binning_y": 2, "roi": roi})
    assert list(fields(camera).values()) == [152.75, 152.125, 71.25, 54.375, 140, 100]
    assert camera.rectified == (150, 150.5, 70, 55)


def test_a_missing_or_wrong_size_is_pointed_out(tmp_path, caplog):
    assert load(tmp_path, {"K": FLAT}, size="330x250").width == 330 and not caplog.text
    load(tmp_path, {"K": FLAT})
    assert "suggests 320x240" in caplog.text
    load(tmp_path, {"K": FLAT, "width": 640, "height": 480})
    assert "another size" in caplog.text


def test_a_rig_file_and_a_list_agree_and_replace_a_recipes_camera(tmp_path):
    load(tmp_path, ROS)
    depth = INLINE | {"name": "ir", "kind": "depth"}
    rounded = TURNED.round(4)
    rig = load(tmp_path, {"cameras": [{"calibration": "c.yaml"}, depth | {"T_rig_cam": rounded.tolist()}]}, "rig.yaml")
    assert rig == load_recipe(camera=[tmp_path / "c.yaml", depth | {"T_rig_cam": rounded}]).camera
    assert rig == load_recipe(camera=rig).camera
    R = np.array(rig[1].T_rig_cam)[:3, :3]
    assert np.abs(R @ R.T - np.eye(3)).max() < 1e-12
    assert load_recipe(load_recipe(camera=rig[0]), camera=INLINE).camera.distortion == []


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (ROS | {"distortion_model": "double_sphere"}, "double_sphere"),
        ({"cam0": KALIBR | {"camera_model": "omni"}}, "omni"),
        ({"cam0": KALIBR, "cam1": KALIBR}, "T_cn_cnm1"),
        ("1 THIN_PRISM_FISHEYE 320 240 1 2 3 4", "THIN_PRISM_FISHEYE"),
        ("1 SIMPLE_PINHOLE 320 240 300 160 120\n2 SIMPLE_PINHOLE 320 240 310 160 120", "2 cameras"),
        ({"K": FLAT, "D": [-0.007, 0.04, -0.04, 0.008]}, "cv2.fisheye"),
        ({"K": FLAT, "lens_distortion": D}, "lens_distortion"),
        ({"cam_model": "pinhole"}, "no camera_matrix"),
        ({"K": FLAT, "kc": D}, "kc may hold"),
        ({"K": FLAT, "distortion_vector": "-0.3 0.1 0 0"}, "distortion_vector"),
        ({"K": FLAT, "lens": {"k1": -0.3}}, "lens may hold"),
        ({"K": FLAT, "distortion": D[:2], "tangential": D[2:4]}, "tangential"),
        ({"K": FLAT, "D": D[:4], "xi": 1.2}, "omnidirectional"),
        ({"camera": {"K": FLAT}, "radial": D[:2]}, "radial"),
        (INLINE | {"d0": -0.3}, "d0"),
        (INLINE | {"k1": -0.01, "k2": 0.04, "k3": -0.04, "k4": 0.007}, "cv2.fisheye"),
        (ROS | {"k": [0] * 9}, "not been calibrated"),
        ({"cameras": [INLINE | {"T_rig_cam": np.diag([1, -1, 1, 1]).tolist()}]}, "not rigid"),
        ({"cameras": [INLINE | {"T_rig_cam": TURNED.T.tolist()}]}, "row by row"),
        ({"cameras": [INLINE | {"T_rig_cam": pose(t=[15, 0, 0]).tolist()}]}, "millimetres"),
        ({"cameras": [INLINE, INLINE | {"name": "Cam0"}]}, "own name"),
        ({"cameras": [INLINE, INLINE | {"T_world_cam": TURNED.tolist()}]}, "moves"),
        ({"cameras": [INLINE | {"knd": "mono"}]}, 'mean "kind"'),
        ({"cameras": ["c.yaml"]}, "rig file"),
    ],
)
def test_refusals(content, words, tmp_path):
    with pytest.raises(posegen.InputError, match=rf"c\.yaml.*{words}"):
        load(tmp_path, content)
