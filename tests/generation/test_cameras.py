import json

import cv2
import numpy as np
import pytest
from support import frames_of, run

import posegen
from posegen.recipe.loading import load_recipe

K = np.array([[210.5, 0, 70.25], [0, 190.0, 66.5], [0, 0, 1]])
ROS = """image_width: 160
image_height: 120
camera_name: head
camera_matrix: {rows: 3, cols: 3, data: [222, 0, 80, 0, 222, 60, 0, 0, 1]}
distortion_coefficients: {rows: 1, cols: 5, data: [-0.2, 1e-5, 0, 0, 0]}
projection_matrix:
  rows: 3
  cols: 4
  data: [2.105e2, 0., 70.25, -12.5,
         0, 190, 66.5, 0, 0, 0, 1, 0]
"""


def write(kind, folder):
    path = folder / ("camera.json" if kind == "bop" else "camera.yml")
    if kind == "bop":
        path.write_text(
            json.dumps(
                {"fx": 210.5, "fy": 190, "cx": 70.25, "cy": 66.5, "width": 160, "height": 120, "depth_scale": 1.0}
            )
        )
    elif kind == "ros":
        path.write_text(ROS)
    else:
        storage = cv2.FileStorage(str(path), cv2.FILE_STORAGE_WRITE)
        for key, value in {"image_width": 160, "image_height": 120, "camera_matrix": K}.items():
            storage.write(key, value)
        storage.release()
        if kind == "old opencv":
            path.write_bytes(
                b"\xef\xbb\xbf%YAML:1.0\r\n" + path.read_bytes().partition(b"\n")[2].replace(b"\n", b"\r\n")
            )
    return path


@pytest.mark.parametrize("kind", ["bop", "ros", "opencv", "old opencv"])
def test_calibration_files(kind, tmp_path):
    result = run(
        "build", "--objects", "puck", "--n", 1, "--camera", write(kind, tmp_path), "--rectify", "--out", tmp_path / "d"
    )
    (frame,) = frames_of(tmp_path / "d")
    assert "160x120, fx 210.5, fy 190, cx 70.25, cy 66.5" in result.stdout
    assert (frame.K == K).all() and frame.shape == (120, 160) and frame.depth_scale == 0.1


def test_size_rescales_a_calibration(tmp_path):
    summary = posegen.build(
        objects="puck", n=1, camera=write("ros", tmp_path), size="80x60", rectify=True, out=tmp_path / "d"
    )
    assert summary.camera.K[0].tolist() == [105.25, 0, 34.875]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (ROS.replace("70.25", "70,25"), "decimal point"),
        (ROS.replace("image_width: 160", ""), "--size"),
        (ROS.replace("2.105e2", "0"), "not of the form"),
        (ROS.replace("190", "nan"), "not a number"),
        (ROS + "image_width: 320", "twice"),
        ("hello", "not a table"),
        ("a: 1", "no camera_matrix"),
    ],
)
def test_a_bad_calibration_is_explained(text, words, tmp_path):
    (tmp_path / "c.yaml").write_text(text)
    with pytest.raises(posegen.InputError, match=rf"c\.yaml.*{words}"):
        load_recipe(camera=tmp_path / "c.yaml")


def test_jitter_skew_and_a_far_principal_point(tmp_path):
    camera = {"fx": 200, "fy": 150, "cx": 20, "cy": 100, "skew": 8, "width": 161, "height": 119}
    posegen.build(objects="bracket", n=6, camera=camera, views={"k_jitter": 0.05}, out=tmp_path / "d", workers=1)
    focals = {frame.K[0, 0] for frame in frames_of(tmp_path / "d")}
    assert len(focals) == 6 and all(190 <= focal <= 210 for focal in focals)


def test_fixed_poses(tmp_path):
    poses = [{"position": [0, 0, 0.6]}, {"position": [0.3, -0.4, 0.2], "look_at": [0, 0, 0.02]}]
    posegen.build(objects="puck", n=4, size="160x120", views={"poses": poses}, out=tmp_path / "d", workers=1)
    frames = frames_of(tmp_path / "d")
    assert [frame.key for frame in frames][1:3] == ["000000_000001", "000001_000000"]
    for frame, given in zip(frames, poses * 2, strict=True):
        assert np.linalg.inv(frame.T_cam_world)[:3, 3] == pytest.approx(given["position"])
        assert (frame.T_cam_world @ [*given.get("look_at", [0, 0, 0]), 1])[:2] == pytest.approx([0, 0], abs=1e-9)
