import json

import cv2
import h5py
import msgspec
import numpy as np
import pytest
import trimesh
from support import run

import posegen
from posegen.data.catalogue import Catalogue
from posegen.data.models import Models
from posegen.data.stored import StoredFrame, image_of
from posegen.evaluation.scoring.distances import Distances
from posegen.formats.model_ply import write_ply
from posegen.formats.results import Detection, Result, write_results
from posegen.geometry.camera import intrinsics
from posegen.geometry.mesh import Mesh
from posegen.geometry.transforms import pose, rotation, transform
from posegen.validation.viewing.shapes import box_and_axes

LENS = {"fx": 150, "fy": 152, "cx": 81, "cy": 58.5, "width": 160, "height": 120, "distortion": [-0.3, 0.1, 0.001, 0]}
IR = {"fx": 110, "fy": 110, "cx": 64, "cy": 48, "width": 128, "height": 96, "T_rig_cam": pose(t=[0.06, 0, 0]).tolist()}
RIG = [LENS | {"name": "colour"}, IR | {"name": "ir", "kind": "depth"}]
BUILD = {"objects": "puck,bracket", "workers": 1, "views": {"per_scene": 2}}


@pytest.fixture(scope="module")
def rig(tmp_path_factory):
    return posegen.build(camera=RIG, n=8, shard_size=4, out=tmp_path_factory.mktemp("rig") / "rig", **BUILD).path


@pytest.fixture(scope="module")
def bent(rig):
    return list(posegen.load(rig, sensor="colour"))


def opencv_pixels(frame, T, points):
    return cv2.projectPoints(points, cv2.Rodrigues(T[:3, :3])[0], T[:3, 3], frame.camera.K, frame.distortion)[0][:, 0]


def test_a_lens_has_no_K_and_its_labels_agree_with_opencv(bent):
    for frame in bent:
        for instance in (each for each in frame.instances if each.bbox_visib):
            T = instance.T_cam_obj
            assert np.allclose(instance.keypoints(canonical=False), opencv_pixels(frame, T, instance.model.keypoints))
            (v, u), points = instance.surface_points(visible_only=True)
            assert np.abs(opencv_pixels(frame, T, points) - np.column_stack([u, v])).max() < 1e-3
            assert instance.keypoints_visible(points, canonical=False).all()
            box, _ = box_and_axes(instance)
            middle = instance.model.keypoints[:2].mean(axis=0, keepdims=True)
            assert np.allclose(box[0][8:10], opencv_pixels(frame, T, middle), atol=0.06)
    for owner in (frame, instance.crop(32)):
        with pytest.raises(posegen.InputError, match="rectified"):
            _ = owner.K


def test_normals_and_noise_follow_the_lens(rig, bent):
    frame = bent[0]
    up = frame.normals()[frame.instance_map() == 0] @ frame.T_cam_world[:3, 2]
    assert np.quantile(up, 0.6) > 0.9995
    noisy = posegen.load(rig, sensor="colour", depth_noise=True)[0].depth
    assert 0 < np.median(np.abs(noisy - frame.depth)) < 0.003


def test_objects_behind_a_fisheyes_plane_have_points_and_keypoints():
    box = trimesh.creation.box([0.1, 0.1, 0.1])
    catalogue = Catalogue(Models(None, {"obj_000001.ply": write_ply(Mesh(box.vertices, box.faces), "")}))
    lens = posegen.Lens("fisheye", (0.0,) * 4)
    fields = {"K": intrinsics(50, 50, 100, 100), "lens": lens, "shape": (200, 200), "obj_ids": [1], "info": None}
    stored = StoredFrame.from_fields("0_0", poses=pose(t=[0.3, 0, -0.02])[None], **fields)
    (instance,) = posegen.Frame(stored, catalogue).instances
    _, points = instance.surface_points(visible_only=False)
    assert len(points) > 300 and np.allclose(points[:, 0], -0.05, atol=1e-5)
    assert (instance.keypoints_visible() == (instance.model.keypoints[:, 0] < -0.04)).all()


def test_a_rectified_frame_is_what_a_pinhole_sees(bent, tmp_path):
    straight = [frame.rectified() for frame in bent]
    undistorted = cv2.undistort(bent[0].rgb, bent[0].camera.K, bent[0].distortion)
    assert np.abs(straight[0].rgb.astype(int) - undistorted).mean() < 0.5
    for instance in (instance for frame in straight for instance in frame.instances):
        (v, u), points = instance.surface_points(visible_only=True)
        assert np.allclose(transform(instance.T_cam_obj, points)[:, 2], instance.frame.depth[v, u], atol=6e-5)
    out = posegen.write(straight, tmp_path / "straight")
    assert posegen.verify(out, workers=1).ok
    assert posegen.export("dope", out, tmp_path / "dope", workers=1).frames == {"train": 4}


def test_arrays_take_a_lens(bent):
    frame = bent[0]
    labels = {"rgb": frame.rgb, "K": frame.camera.K, "poses": frame.stored.poses, "obj_ids": frame.stored.obj_ids}
    assert posegen.Frame.from_arrays(distortion=[[-0.3, 0.1, 0.001, 0]], **labels).camera == frame.camera
    with pytest.raises(posegen.InputError, match="4 coefficients"):
        posegen.Frame.from_arrays(distortion=[0.1] * 5, lens_model="fisheye", **labels)


def test_mspd_is_in_the_lenss_pixels(bent):
    frame = bent[0]
    for instance in frame.instances:
        distances = Distances(instance.model)
        vertices = instance.model.mesh.vertices
        estimate = instance.T_cam_obj @ pose(rotation([1, 2, 9], 0.7), 0.004)
        pixels = opencv_pixels(frame, estimate, vertices)
        truths = instance.T_cam_obj @ distances.symmetries
        expected = min(np.linalg.norm(opencv_pixels(frame, T, vertices) - pixels, axis=1).max() for T in truths)
        assert distances.mspd(estimate, instance.T_cam_obj, frame.camera) == pytest.approx(expected, abs=1e-4)


def test_the_views_of_an_instant_belong_together(rig, bent, tmp_path):
    instants = list(posegen.load(rig).instants())
    assert [list(views) for views in instants] == [["colour", "ir"]] * 4
    assert [frame.views["ir"].key for frame in bent] == [views["ir"].key for views in instants]
    chosen = posegen.load(rig, sensor="ir")
    assert len(chosen) == 4 and chosen[-1].key == "000001_000003" and chosen["000000_000001"].rgb.shape == (96, 128, 3)
    cut = list(posegen.stream(camera=RIG, start=1, n=2, **BUILD))  # It starts and ends within an instant.
    assert [frame.key for frame in cut] == ["000000_000001", "000000_000002"]
    assert [cut[0].views["colour"].key, cut[1].views["ir"].key] == ["000000_000000", "000000_000003"]
    copy = posegen.load(posegen.write(posegen.load(rig), tmp_path / "copy", shard_size=3))
    assert all(len(frame.views) == 2 for frame in copy)
    with pytest.raises(posegen.InputError, match="colour, ir"):
        posegen.load(rig, sensor="left")


def test_registered_depth_has_holes_where_the_depth_camera_cannot_see(bent):
    holes = []
    for frame in bent:
        registered = frame.registered_depth()
        assert np.median(np.abs(registered - frame.depth)[registered > 0]) < 2e-4
        ir = frame.views["ir"]
        points = frame.camera.back_project(*np.meshgrid(range(160), range(120)), frame.depth)
        points = transform(ir.T_cam_world @ np.linalg.inv(frame.T_cam_world), points)
        u, v = np.moveaxis(ir.camera.project(points), -1, 0).astype(np.float32)
        farthest = cv2.remap(cv2.dilate(ir.depth, np.ones((2, 2))), u, v, cv2.INTER_NEAREST)
        holes += (registered[(farthest > 0) & (points[..., 2] > farthest + 0.02)] == 0).tolist()
    assert len(holes) > 20 and np.mean(holes) > 0.9


def test_no_camera_is_lost_among_bops_file_names(tmp_path):
    def exported(name):
        built = posegen.build(camera=[RIG[0], RIG[1] | {"name": name}], n=2, out=tmp_path / name, **BUILD).path
        return posegen.load(posegen.export("bop", built, tmp_path / f"{name}-bop", workers=1).path)

    assert [frame.sensor for frame in exported("infoscan")] == ["colour", "infoscan"]
    with pytest.raises(posegen.InputError, match='named "info_left"'):
        exported("info_left")


def test_a_rig_goes_out_in_bops_multi_sensor_layout(rig, tmp_path):
    out = posegen.export("bop", rig, tmp_path / "bop", workers=1).path
    scene = out / "train_pbr/000001"
    assert all((scene / name).exists() for name in ("rgb_colour/000001.jpg", "gray_ir/000001.jpg", "depth_ir"))
    assert "cam_K" not in json.loads((scene / "scene_camera_colour.json").read_text())["0"]
    assert "fx" not in json.loads((out / "camera_colour.json").read_text())
    assert json.loads((out / "camera_ir.json").read_text())["width"] == 128
    assert posegen.verify(out, workers=1).ok
    for views, originals in zip(posegen.load(out).instants(), posegen.load(rig).instants(), strict=True):
        assert {name: each.camera for name, each in views.items()} == {n: each.camera for n, each in originals.items()}
    frame = posegen.load(out, sensor="colour")[-1]
    assert np.array_equal(frame.registered_depth("ir"), originals["colour"].registered_depth())

    for source in (rig, out):
        frames = posegen.load(source, sensor="colour")
        results = [Result(image_of(f.key), i.obj_id, 1, i.T_cam_obj, 0) for f in frames for i in f.instances]
        write_results(tmp_path / f"{source.name}.csv", results, {"sensors": ["colour"]})
        boxes = [
            Detection(*image_of(f.key), i.obj_id, [*i.bbox[:2], i.bbox[2] - i.bbox[0], i.bbox[3] - i.bbox[1]])
            for f in frames
            for i in f.instances
            if i.bbox_visib
        ]
        (tmp_path / "boxes.json").write_bytes(msgspec.json.encode(boxes))
        row = posegen.score(
            source, tmp_path / f"{source.name}.csv", detections=tmp_path / "boxes.json", workers=1
        ).rows[0]
        assert row.data["ar"] == row.data["ap"] == row.data["box_ap_amodal"] == 1


def test_exports_keep_a_lens_or_refuse(rig, tmp_path):
    for name in ("dope", "foundationpose"):
        result = run("export", name, rig, tmp_path / name, "--sensor", "colour")
        assert result.exit_code == 2 and "build --rectify" in result.stderr and not (tmp_path / name).exists()
    for name in ("hdf5", "foundationpose"):
        assert "--sensor" in run("export", name, rig, tmp_path / name, "--workers", 1).stderr
    assert posegen.export("dope", rig, tmp_path / "ir", sensor="ir", workers=1).frames == {"train": 4}
    assert posegen.export("coco", rig, tmp_path / "coco", workers=1).frames == {"train": 8}
    with h5py.File(posegen.export("hdf5", rig, tmp_path / "h", sensor="colour", workers=1).path / "train.h5") as file:
        assert np.isnan(file["K"][:]).all() and json.loads(file["cam_model"][0])["projection_params"][4] == -0.3


def test_batches_of_a_rig(rig):
    pytest.importorskip("torch")
    from posegen.torch import FrameDataset, collate

    batch = collate(list(FrameDataset(rig, sensor="colour")))
    assert batch["rgb"].shape == (4, 3, 120, 160) and "K" not in batch and batch["camera"][0].lens
    with pytest.raises(posegen.InputError, match="sensor="):
        collate(list(FrameDataset(rig)))
