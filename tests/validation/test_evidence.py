"""Faults are named, and repaired, on positive evidence alone. None of posegen's writers edits these datasets."""

import json
import re
import shutil
from pathlib import Path

import cv2
import imagecodecs
import numpy as np
import pytest
import trimesh
from conftest import CAMERA
from hand_scenes import models_of
from scipy.spatial.transform import Rotation
from support import chiral_part, files, frames_of, run, run_process

import posegen

FLIP = np.diag([1.0, -1, -1])


@pytest.fixture(scope="module")
def exported(dataset, tmp_path_factory):
    return posegen.export("bop", dataset, tmp_path_factory.mktemp("evidence") / "bop", xyz=True, workers=1).path


@pytest.fixture
def bop(exported, tmp_path):
    return shutil.copytree(exported, tmp_path / "bop")


def ids(report):
    return [fault.id for fault in report.faults]


def drop(root, *names):
    for path in [path for name in names for path in root.glob(f"*/*/{name}")]:
        shutil.rmtree(path) if path.is_dir() else path.unlink()
    return root


def depth_only(root):
    return drop(root, "mask", "mask_visib", "scene_gt_info.json")


def edit_json(path, change):
    value = json.loads(path.read_text())
    change(value)
    path.write_text(json.dumps(value))


def edit_cameras(root, change):
    for path in root.glob("*/*/scene_camera.json"):
        edit_json(path, lambda table: [change(camera) for camera in table.values()])


def edit_labels(root, change):
    for path in root.glob("*/*/scene_gt.json"):
        edit_json(path, lambda table: [change(label) for labels in table.values() for label in labels])


def mapped(linear, R_key, t_key, turn=True):
    def change(record):
        record[t_key] = (linear @ record[t_key]).tolist()
        if turn:
            record[R_key] = (linear @ np.reshape(record[R_key], (3, 3))).ravel().tolist()

    return change


def edit_models(root, T, folders=("models", "models_eval")):
    for path in [path for folder in folders for path in (root / folder).glob("*.ply")]:
        path.write_bytes(trimesh.load(path, process=False).apply_transform(T).export(file_type="ply"))


def scaling(factor):
    return np.diag([factor, factor, factor, 1.0])


def add_noise(root):
    """2 mm of noise, and holes."""
    rng = np.random.default_rng(0)
    for path in sorted(root.glob("*/*/depth/*.png")):
        depth = cv2.imread(str(path), cv2.IMREAD_UNCHANGED)
        noisy = (depth + rng.normal(0, 20, depth.shape)) * (depth > 0) * (rng.random(depth.shape) > 0.01)
        cv2.imwrite(str(path), noisy.astype(np.uint16))
    edit = lambda table: [record.pop("px_count_valid") for records in table.values() for record in records]  # noqa: E731
    for path in root.glob("*/*/scene_gt_info.json"):
        edit_json(path, edit)
    return root


def in_full_view(exported, obj_id):
    """The key and place of the largest such label."""
    labels = [
        (info.px_count_visib, frame.key, index)
        for frame in frames_of(exported)
        for index, info in enumerate(frame.info)
        if frame.obj_ids[index] == obj_id and info.visib_fract == 1
    ]
    return max(labels)[1:]


def move_label(root, label, along_ray=0.0, shift=(0, 0, 0), turn=(0, 0, 0)):
    scene, image = label[0].split("_")

    def change(table):
        record = table[str(int(image))][label[1]]
        t = np.array(record["cam_t_m2c"])
        record["cam_t_m2c"] = (t * (1 + along_ray / np.linalg.norm(t)) + shift).tolist()
        R = np.reshape(record["cam_R_m2c"], (3, 3)) @ Rotation.from_rotvec(turn, degrees=True).as_matrix()
        record["cam_R_m2c"] = R.ravel().tolist()

    edit_json(root / "train_pbr" / scene / "scene_gt.json", change)


def keep_only(root, key):
    scene, image = key.split("_")
    for folder in (folder for folder in (root / "train_pbr").iterdir() if folder.name != scene):
        shutil.rmtree(folder)
    for path in (path for path in root.glob("*/*/*/*") if not path.name.startswith(image)):
        path.unlink()
    return root


def size_of(report):
    shift, turn = re.search(r"is ([\d.]+) mm and ([\d.]+) degrees", report.faults[0].message).groups()
    return float(shift), float(turn)


def refused(root, match="cannot be repaired", **options):
    with pytest.raises(posegen.DataRejected, match=match):
        posegen.repair(root, root.with_name("fixed"), **options)
    return not root.with_name("fixed").exists()


def assert_restored(fixed, exported):
    assert files(fixed).keys() == files(exported).keys()
    for old, new in zip(frames_of(exported), frames_of(fixed), strict=True):
        assert old.obj_ids == new.obj_ids and old.depth_scale == new.depth_scale
        for name in ("poses", "K", "T_cam_world"):
            assert np.allclose(getattr(old, name), getattr(new, name), atol=1e-9), name
    for path in exported.glob("models*/*.ply"):
        meshes = [trimesh.load(root / path.relative_to(exported), process=False) for root in (exported, fixed)]
        assert np.allclose(meshes[0].vertices, meshes[1].vertices, atol=1e-3)
    for path in [exported / "camera.json", exported / "test_targets_bop19.json", *exported.glob("*/*/*coco.json")]:
        old, new = (json.loads((root / path.relative_to(exported)).read_text()) for root in (exported, fixed))
        assert new == (pytest.approx(old) if path.name == "camera.json" else old)


@pytest.mark.parametrize("profile", [None, "sensor"])
@pytest.mark.parametrize(
    ("error", "size"),
    [({"along_ray": -25}, (25, 0)), ({"shift": (0, -72, -96)}, (120, 0)), ({"turn": (0, 0, 90)}, (0, 90))],
)
def test_one_misplaced_label_without_masks_is_a_pose_error_of_its_true_size(bop, exported, profile, error, size):
    move_label(depth_only(bop), in_full_view(exported, 3), **error)
    report = posegen.verify(bop, profile=profile)
    assert ids(report) == ["pose-error"] and size_of(report) == pytest.approx(size, abs=1)
    assert refused(bop, "pose-error cannot be undone", profile=profile)


@pytest.mark.parametrize("distance", [30, 200])
def test_a_label_moved_out_of_sight_is_never_passed_in_silence(bop, exported, distance):
    label = in_full_view(exported, 3)
    move_label(add_noise(drop(bop, "mask", "mask_visib")), label, along_ray=distance)
    assert ids(posegen.verify(bop, profile="sensor")) == ["pose-error"] and refused(bop, profile="sensor")
    report = posegen.verify(depth_only(bop), profile="sensor")
    statuses = {(row.key, row.instance): row.status for row in report.measurements}
    assert statuses[label] == ("off" if distance == 30 else "unchecked")
    assert f"instance {label[1]} of frame {label[0]}" in " ".join(str(report).split())


def test_gt_info_is_not_rewritten_to_suit_labels_that_noise_cannot_judge(bop):
    edit_labels(
        add_noise(drop(bop, "mask", "mask_visib")), lambda r: r["cam_t_m2c"].__setitem__(0, r["cam_t_m2c"][0] + 10)
    )
    assert ids(posegen.verify(bop, profile="sensor")) == ["image-shift", "pose-error"]
    assert refused(bop, profile="sensor")


def test_one_pose_in_one_frame_does_not_blame_its_mesh(bop, exported):
    label = in_full_view(exported, 3)
    move_label(keep_only(bop, label[0]), label, shift=(19, 0, 0))
    report = posegen.verify(bop)
    assert ids(report) == ["pose-error"] and size_of(report) == pytest.approx((19, 0), abs=0.3)


def test_a_convention_in_one_label_among_good_ones_is_a_pose_error(bop, exported):
    key, index = in_full_view(exported, 3)
    change = mapped(FLIP, "cam_R_m2c", "cam_t_m2c")
    edit_json(bop / "train_pbr" / key[:6] / "scene_gt.json", lambda table: change(table[str(int(key[7:]))][index]))
    assert ids(posegen.verify(bop)) == ["pose-error"]


@pytest.mark.parametrize("listed", [True, False])
def test_an_error_is_measured_up_to_symmetry(bop, exported, listed):
    move_label(bop, in_full_view(exported, 1), shift=(3, 4, 0), turn=(0, 0, 70))
    if not listed:
        (bop / "models/models_info.json").unlink()
    assert size_of(posegen.verify(bop)) == pytest.approx((5, 0), abs=0.3)


def test_blank_depth_without_models_names_no_convention(bop):
    for folder in bop.glob("models*"):
        shutil.rmtree(folder)
    cv2.imwrite(str(bop / "train_pbr/000001/depth/000002.png"), np.full((240, 320), 65535, np.uint16))
    report = posegen.verify(bop)
    assert ids(report) == ["corrupt"] and "blank" in report.faults[0].message
    assert report.unchecked_labels == report.labels > 0


@pytest.mark.parametrize("masks", [True, False])
def test_meshes_of_other_objects_do_not_match(bop, masks):
    others = [trimesh.creation.icosphere(2, 14), chiral_part(), trimesh.creation.cone(30, 50)]
    for obj_id, mesh in enumerate(others, start=1):
        mesh.export(bop / f"models/obj_{obj_id:06d}.ply")
    (fault,) = posegen.verify(bop if masks else depth_only(bop)).faults
    assert "models do not match" in fault.message and not fault.repairable


def test_swapped_mesh_files_do_not_renumber_the_labels(bop):
    first, third = bop / "models/obj_000001.ply", bop / "models/obj_000003.ply"
    first.rename(bop / "spare"), third.rename(first), (bop / "spare").rename(third)
    assert "models do not match" in posegen.verify(bop).faults[0].message and refused(bop)


@pytest.mark.parametrize("depth_too", [False, True])
@pytest.mark.parametrize("cameras_too", [False, True])
def test_a_dataset_in_metres_comes_back_in_millimetres(bop, exported, depth_too, cameras_too):
    edit_labels(bop, mapped(np.eye(3) / 1000, "cam_R_m2c", "cam_t_m2c", turn=False))
    edit_models(bop, scaling(0.001))
    if cameras_too:
        edit_cameras(bop, mapped(np.eye(3) / 1000, "cam_R_w2c", "cam_t_w2c", turn=False))
    if depth_too:
        edit_cameras(bop, lambda camera: camera.update(depth_scale=camera["depth_scale"] / 1000))
    repair = posegen.repair(bop, bop.with_name("fixed"))
    assert [fault.id for fault in repair.undone] == ["units"]
    assert_restored(repair.path, exported)


def test_without_depth_a_mesh_in_metres_is_the_meshs_fault(bop):
    edit_models(drop(bop, "depth"), scaling(0.001))
    (fault,) = posegen.verify(bop).faults
    assert fault.id == "units" and "models are in metres" in fault.message


def test_only_the_models_folder_that_has_the_fault_is_changed(bop, exported):
    edit_models(bop, scaling(0.001), ["models"])
    assert_restored(posegen.repair(bop, bop.with_name("fixed")).path, exported)


@pytest.mark.parametrize("factor", [0.001, 10])
def test_a_wrong_depth_scale_is_mended_in_camera_json_too(bop, exported, factor):
    edit_cameras(bop, lambda camera: camera.update(depth_scale=camera["depth_scale"] * factor))
    edit_json(bop / "camera.json", lambda camera: camera.update(depth_scale=camera["depth_scale"] * factor))
    (fault,) = posegen.verify(depth_only(shutil.copytree(bop, bop.with_name("bare")))).faults
    assert fault.id == "depth-scale" and f"depth_scale by {1 / factor:g}." in fault.fix
    repair = posegen.repair(bop, bop.with_name("fixed"))
    assert_restored(repair.path, exported)
    assert "changed depth_scale in 20 frames" in str(repair) and "camera.json" in str(repair)


def test_wrong_intrinsics_are_mended_in_camera_json_too(bop, exported):
    doubled = {"fx": 600.0, "fy": 620.0, "cx": 332.5, "cy": 222.5, "width": 640, "height": 480}
    edit_cameras(bop, lambda camera: camera.update(cam_K=[600.0, 0, 332.5, 0, 620.0, 222.5, 0, 0, 1]))
    edit_json(bop / "camera.json", lambda camera: camera.update(doubled))
    assert_restored(posegen.repair(bop, bop.with_name("fixed")).path, exported)


def test_a_mesh_that_hides_within_its_object_is_named_from_depth_alone(bop):
    edit_models(depth_only(bop), scaling(1 / 1.1))
    (fault,) = posegen.verify(bop).faults
    assert fault.id == "model-frame" and "scaled by 1.1" in fault.message


def test_a_turned_mesh_is_named_from_depth_alone(bop):
    edit_models(depth_only(bop), trimesh.transformations.rotation_matrix(np.pi / 2, [1, 0, 0]))
    (fault,) = posegen.verify(bop).faults
    assert fault.id == "model-frame" and "turned by 90 degrees" in fault.message


@pytest.mark.parametrize("cameras_too", [False, True])
def test_camera_poses_are_mended_if_they_have_the_fault(bop, exported, cameras_too):
    edit_labels(bop, mapped(FLIP, "cam_R_m2c", "cam_t_m2c"))
    if cameras_too:
        edit_cameras(bop, mapped(FLIP, "cam_R_w2c", "cam_t_w2c"))
    repair = posegen.repair(bop, bop.with_name("fixed"))
    assert_restored(repair.path, exported)
    assert ("changed camera poses in 20 frames" in str(repair)) == cameras_too


def test_every_file_is_kept_and_derived_ones_are_mended(bop, exported):
    following = {1: 2, 2: 3, 3: 1}
    edit_labels(bop, lambda label: label.update(obj_id=following[label["obj_id"]]))
    edit_json(
        bop / "test_targets_bop19.json", lambda rows: [row.update(obj_id=following[row["obj_id"]]) for row in rows]
    )
    for path in bop.glob("*/*/scene_gt_coco.json"):
        edit_json(path, lambda coco: [a.update(category_id=following[a["category_id"]]) for a in coco["annotations"]])
    for path in bop.glob("*/*/xyz/*.png"):
        cv2.imwrite(str(path), cv2.imread(str(path), cv2.IMREAD_UNCHANGED) // 2)
    extras = [bop / "notes.txt", bop / "train_pbr/000001/log/run.txt", bop / "models/cad/part.step"]
    for path in extras:
        path.parent.mkdir(exist_ok=True)
        path.write_text("the user's own")
    fixed = posegen.repair(bop, bop.with_name("fixed")).path
    for path in extras:
        assert (fixed / path.relative_to(bop)).read_text() == "the user's own"
        (fixed / path.relative_to(bop)).unlink()
    edit_json(fixed / "test_targets_bop19.json", lambda rows: rows.sort(key=lambda row: list(row.values())))
    assert_restored(fixed, exported)
    assert all(
        path.read_bytes() == (fixed / path.relative_to(exported)).read_bytes() for path in exported.rglob("xyz/*")
    )


def test_labels_without_images_are_kept_and_mended(bop, exported):
    edit_labels(bop, mapped(FLIP, "cam_R_m2c", "cam_t_m2c"))
    for path in (path for path in bop.glob("*/000001/*/*") if not path.name.startswith(("000000", "000001"))):
        path.unlink()
    fixed = posegen.repair(bop, bop.with_name("fixed")).path
    name = "train_pbr/000001/scene_gt.json"
    old, new = (json.loads((root / name).read_text()) for root in (exported, fixed))
    assert old.keys() == new.keys() and new["4"][0]["cam_t_m2c"] == pytest.approx(old["4"][0]["cam_t_m2c"])


@pytest.mark.parametrize("layout", ["shards", "bop"])
def test_with_nothing_to_undo_the_copy_is_the_original(dataset, exported, tmp_path, layout):
    source = dataset if layout == "shards" else exported
    repair = posegen.repair(source, tmp_path / "copy")
    assert not repair.changes and files(repair.path) == files(source)


@pytest.fixture(scope="module")
def coloured_box(tmp_path_factory):
    folder = tmp_path_factory.mktemp("box")
    box = trimesh.creation.box([60, 40, 25])
    sides = (np.abs(box.face_normals).argmax(axis=1) * 2 + (box.face_normals.sum(axis=1) > 0)).repeat(3)
    palette = np.array([(220, 30, 30), (30, 200, 30), (30, 40, 220), (230, 220, 30), (220, 30, 220), (30, 210, 220)])
    corners = box.vertices[box.faces].reshape(-1, 3)
    trimesh.Trimesh(corners, np.arange(36).reshape(-1, 3), vertex_colors=palette[sides], process=False).export(
        folder / "box.ply"
    )
    built = posegen.build(
        objects=str(folder / "box.ply"), units="mm", n=10, camera=CAMERA, out=folder / "data", workers=1
    )
    return posegen.export("bop", built.path, folder / "bop", workers=1).path


@pytest.mark.parametrize("degrees", [90, -90])
def test_colour_decides_which_way_a_box_was_turned(coloured_box, tmp_path, degrees):
    root = shutil.copytree(coloured_box, tmp_path / "bop")
    edit_models(root, trimesh.transformations.rotation_matrix(np.radians(degrees), [1, 0, 0]))
    assert_restored(posegen.repair(root, tmp_path / "by-colour").path, coloured_box)

    assert refused(drop(root, "rgb"), "several explanations fit.*--assume model-frame:1 or --assume model-frame:2")
    meshes = []
    for name in ("model-frame:1", "model-frame:2"):
        assert run("repair", root, tmp_path / name[-1], "--assume", name).exit_code == 0
        meshes.append(trimesh.load(tmp_path / name[-1] / "models/obj_000001.ply", process=False).vertices)
    right = trimesh.load(coloured_box / "models/obj_000001.ply", process=False).vertices
    assert sorted(np.allclose(vertices, right, atol=1e-3) for vertices in meshes) == [False, True]


@pytest.mark.parametrize("millimetres_per_unit", [0.1, 1000.0])
def test_depth_as_floating_point_numbers(bop, exported, millimetres_per_unit):
    for path in list(bop.glob("*/*/depth/*.png")):
        depth = cv2.imread(str(path), cv2.IMREAD_UNCHANGED) * (0.1 / millimetres_per_unit)
        path.with_suffix(".tif").write_bytes(imagecodecs.tiff_encode(depth.astype(np.float32)))
        path.unlink()
    edit_cameras(bop, lambda camera: camera.update(depth_scale=millimetres_per_unit))
    assert posegen.verify(bop).verdict == "verified"
    again = posegen.export("bop", bop, bop.with_name("again"), workers=1).path
    for root in (bop, again):
        assert np.abs(posegen.load(root)[3].depth - posegen.load(exported)[3].depth).max() < 1e-4
    assert ids(posegen.verify(posegen.inject("pose-error", bop, bop.with_name("moved")))) == ["pose-error"]


@pytest.mark.parametrize(
    ("kind", "distortion", "verdict"),
    [("PinholePlane", [], "verified"), ("CameraModelType.FISHEYE624", [0.1] * 12, "unchecked")],
)
def test_a_cam_model_in_place_of_cam_k(bop, kind, distortion, verdict):
    def change(camera):
        K = camera.pop("cam_K")
        parameters = [K[0], K[4], K[2], K[5], *distortion]
        camera["cam_model"] = {"projection_model_type": kind, "projection_params": parameters, "image_width": 320}

    edit_cameras(bop, change)
    report = posegen.verify(bop)
    assert report.verdict == verdict and (kind in str(report)) == (verdict == "unchecked")


def test_models_without_faces_are_unchecked_and_not_corrupt(bop):
    for path in bop.glob("models/*.ply"):
        trimesh.PointCloud(trimesh.load(path).vertices).export(path)
    report = posegen.verify(bop)
    assert (report.verdict, report.faults) == ("unchecked", []) and "has no faces" in report.checks_skipped[0]


def test_a_sensor_without_cameras_is_unchecked_and_not_corrupt(bop):
    drop(bop, "scene_camera.json", "scene_gt_coco.json", "xyz")
    for path in list(bop.glob("train_pbr/*/*")):
        path.rename(path.with_stem(f"{path.stem}_cam1"))
    report = posegen.verify(bop)
    assert (report.verdict, report.faults) == ("unchecked", []) and "no scene_camera" in report.checks_skipped[0]


@pytest.mark.parametrize("suffix", [".obj", ".stl"])
def test_models_in_other_formats_are_read_exported_and_repaired(bop, suffix):
    shutil.rmtree(bop / "models_eval")
    for path in list(bop.glob("models/*.ply")):
        trimesh.load(path).apply_scale(0.001).export(path.with_suffix(suffix))
        path.unlink()
    fixed = posegen.repair(bop, bop.with_name("fixed")).path
    assert files(fixed).keys() == files(bop).keys()
    assert posegen.verify(posegen.export("bop", fixed, bop.with_name("again"), workers=1).path).verdict == "verified"


@pytest.mark.parametrize("diameter", [lambda true: 10 * true, lambda true: float("nan"), str])
def test_a_false_diameter_is_metadata_and_is_measured_again(bop, diameter):
    path = "models/models_info.json"
    right = json.loads((bop / path).read_text())
    edit_json(bop / path, lambda info: info["2"].update(diameter=diameter(info["2"]["diameter"])))
    (fault,) = posegen.verify(bop).faults
    assert (fault.id, fault.objects) == ("metadata", [2])
    mended = json.loads((posegen.repair(bop, bop.with_name("fixed")).path / path).read_text())
    assert mended["2"]["diameter"] == pytest.approx(right["2"]["diameter"]) and mended["1"] == right["1"]


def test_a_false_symmetry_is_metadata(bop):
    spin = [{"axis": [0, 0, 1], "offset": [0, 0, 0]}]
    edit_json(bop / "models/models_info.json", lambda info: info["3"].update(symmetries_continuous=spin))
    assert ids(posegen.verify(bop)) == ["metadata"] and refused(bop, "symmetries")


def test_a_blurred_wire_is_no_colour_fault(tmp_path):
    trimesh.creation.cylinder(0.4, 150).export(tmp_path / "wire.stl")
    options = {"units": "mm", "n": 60, "size": "320x240", "axis": "blur=4", "workers": 1}
    built = posegen.build(objects=str(tmp_path / "wire.stl"), out=tmp_path / "data", **options)
    assert posegen.verify(built.path).verdict == "verified"


def test_a_frame_with_another_camera_believes_that_one(dataset):
    frame = frames_of(dataset)[0]
    assert frame.believed.K[0, 0] == CAMERA["fx"]
    assert frame.replace(K=2 * frame.K).believed.K[0, 0] == 2 * CAMERA["fx"]


def test_misplaced_labels_name_no_convention_and_are_not_repaired():
    script = Path(__file__).parents[2] / "benchmarks/misplaced.py"
    result = run_process(script, "--trials", 24, "--size", "320x240", "--workers", 1)
    assert result.returncode == 0 and "| All | 24 | 0 | 0 |" in result.stdout, result.stdout + result.stderr


def only_in(root, scenes, edit, change):
    """Applies an edit of the whole dataset to some scenes alone."""
    kept = {path: path.read_bytes() for path in root.glob("*/*/*.json") if path.parent.name not in scenes}
    edit(root, change)
    for path, data in kept.items():
        path.write_bytes(data)


def test_camera_poses_are_judged_scene_by_scene_and_part_by_part(bop, exported):
    edit_labels(bop, mapped(FLIP, "cam_R_m2c", "cam_t_m2c"))
    edit_labels(bop, mapped(np.eye(3) / 1000, "cam_R_m2c", "cam_t_m2c", turn=False))
    only_in(bop, ["000000", "000001", "000002"], edit_cameras, mapped(FLIP, "cam_R_w2c", "cam_t_w2c"))
    only_in(bop, ["000000", "000001"], edit_cameras, mapped(np.eye(3) / 1000, "cam_R_w2c", "cam_t_w2c", turn=False))
    assert_restored(posegen.repair(bop, bop.with_name("fixed")).path, exported)


def test_a_convention_of_one_scene_is_found_without_masks_and_mended_in_its_absent_images(bop, exported):
    only_in(depth_only(bop), ["000001"], edit_labels, mapped(FLIP, "cam_R_m2c", "cam_t_m2c"))
    for path in (path for path in bop.glob("*/000001/*/*") if not path.name.startswith(("000000", "000001"))):
        path.unlink()
    repair = posegen.repair(bop, bop.with_name("fixed"))
    assert [fault.id for fault in repair.undone] == ["camera-axes"]
    for path in exported.glob("*/*/scene_gt.json"):
        old, new = (json.loads((root / path.relative_to(exported)).read_text()) for root in (exported, repair.path))
        assert all(new[image][0]["cam_t_m2c"] == pytest.approx(old[image][0]["cam_t_m2c"]) for image in old)


def half_a_pixel(camera):
    camera["cam_K"][2] += 0.5
    camera["cam_K"][5] += 0.5


def test_masks_are_redrawn_at_the_depths_pixel_centres(bop, tmp_path):
    edit_cameras(bop, half_a_pixel)
    posegen.inject("mask:blank", bop, tmp_path / "broken")
    fixed = posegen.repair(tmp_path / "broken", tmp_path / "fixed").path
    for old, new in zip(frames_of(bop), frames_of(fixed), strict=True):
        for before, after in zip(old.amodal_masks, new.amodal_masks, strict=True):
            assert np.count_nonzero(before.as_array() != after.as_array()) <= 3


def test_labels_go_back_in_order_though_a_count_is_one_pixel_off(bop, exported, tmp_path):
    def miscount(table):
        for records in table.values():
            records[0]["px_count_visib"] += 1

    for path in bop.glob("*/*/scene_gt_info.json"):
        edit_json(path, miscount)
    posegen.inject("instance-order:labels", bop, tmp_path / "broken")
    fixed = posegen.repair(tmp_path / "broken", tmp_path / "fixed").path
    assert [frame.obj_ids for frame in frames_of(fixed)] == [frame.obj_ids for frame in frames_of(exported)]


@pytest.mark.parametrize("shift", [(-8, 5, 3), (-10, 6, 6)])
def test_noisy_depth_takes_no_half_turn_for_a_moved_origin(tmp_path, shift):
    """A roof that is turned about an origin beside its centre comes to lie nearly where a shift would put it."""

    def beside_the_centre(label):
        R = np.reshape(label["cam_R_m2c"], (3, 3))
        label["cam_t_m2c"] = (label["cam_t_m2c"] - R @ [-shift[0], 0, 0]).tolist()

    corners = [(x * half, y, z) for x in (-1, 1) for y in (-30, 30) for half, z in ((50, -25), (15, 25))]
    trimesh.convex.convex_hull(corners).export(tmp_path / "roof.stl")
    built = posegen.build(objects=str(tmp_path / "roof.stl"), units="mm", n=10, camera=CAMERA, out=tmp_path / "data")
    root = add_noise(depth_only(posegen.export("bop", built.path, tmp_path / "bop").path))
    edit_labels(root, beside_the_centre)
    edit_models(root, trimesh.transformations.translation_matrix(shift))
    edit_json(root / "models/models_info.json", lambda info: info["1"].pop("symmetries_discrete"))
    report = posegen.verify(root, profile="sensor")
    assert ids(report)[0] in ("model-frame", "object-mesh") and "turned" not in str(report)
    assert not any(fault.repairable for fault in report.faults)


def test_one_scene_with_other_pixel_centres_is_repaired(bop):
    edit_cameras(bop, half_a_pixel)
    only_in(bop, ["000001"], edit_labels, mapped(FLIP, "cam_R_m2c", "cam_t_m2c"))
    assert [fault.id for fault in posegen.repair(bop, bop.with_name("fixed")).undone] == ["camera-axes"]


def test_one_mesh_in_metres_is_found_without_masks(bop):
    path = depth_only(bop) / "models/obj_000002.ply"
    trimesh.load(path).apply_scale(0.001).export(path)
    (fault,) = posegen.verify(bop).faults
    assert (fault.id, fault.objects) == ("units", [2])


def test_noisy_depth_under_the_synthetic_profile_blames_no_model(bop):
    (fault,) = posegen.verify(add_noise(depth_only(bop)), profile="synthetic").faults
    assert fault.id == "pose-error" and "--profile sensor" in fault.fix


def test_build_warns_of_a_false_symmetry():
    (model,) = models_of([{"source": "bracket", "symmetries": {"continuous": [{"axis": [0, 0, 1]}]}}])
    assert "symmetry 0 is false" in model.warnings[0]
