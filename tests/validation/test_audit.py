"""Labels measured against captures: rendered frames with a sensor's noise, and without masks or gt_info."""

import csv
import json
import shutil

import cv2
import numpy as np
import pytest
import trimesh
from scipy.spatial.transform import Rotation
from support import run

import posegen

FOCAL = 400.0
CAMERA = {"fx": FOCAL, "fy": FOCAL, "cx": 203.0, "cy": 147.0, "width": 400, "height": 300}
SCENE = {
    "objects": "puck,block,bracket",
    "camera": CAMERA,
    "views": {"distance": (0.38, 0.45), "elevation": (35, 65), "aim": 0.1, "per_scene": 4},
    "placement": {"distractors": 1},
    "materials": {"metal": 0},
    "workers": 1,
}
ONE = {"workers": 1}


def capture_of(built, root):
    """All frames as one BOP scene."""
    scene = root / "test/000001"
    tables = {"gt": {}, "camera": {}}
    for kind in ("rgb", "depth"):
        (scene / kind).mkdir(parents=True)
    for number, frame in enumerate(posegen.load(built, depth_noise=True)):
        cv2.imwrite(scene / f"rgb/{number:06d}.png", frame.rgb[..., ::-1])
        cv2.imwrite(scene / f"depth/{number:06d}.png", (frame.depth * 1000).round().astype(np.uint16))
        tables["gt"][number] = json.loads(frame.stored.members["gt.json"])
        tables["camera"][number] = json.loads(frame.stored.members["camera.json"]) | {"depth_scale": 1.0}
    for kind, table in tables.items():
        (scene / f"scene_{kind}.json").write_text(json.dumps(table))
    shutil.copytree(built / "models", root / "models")
    return root


@pytest.fixture(scope="module")
def capture(tmp_path_factory):
    folder = tmp_path_factory.mktemp("capture")
    return capture_of(posegen.build(**SCENE, n=12, seed=4, out=folder / "built").path, folder / "real")


@pytest.fixture
def copy(capture, tmp_path):
    return shutil.copytree(capture, tmp_path / "copy")


def edit(root, kind, change):
    path = root / f"test/000001/scene_{kind}.json"
    table = json.loads(path.read_text())
    for number, entry in table.items():
        change(int(number), entry)
    path.write_text(json.dumps(table))


def edit_labels(root, change):
    """`change` gives a label's new pose in millimetres, or `None`."""

    def each(number, labels):
        for index, label in enumerate(labels):
            T = np.eye(4)
            T[:3, :3] = np.reshape(label["cam_R_m2c"], (3, 3))
            T[:3, 3] = label["cam_t_m2c"]
            new = change(number, index, label["obj_id"], T)
            if new is not None:
                label.update(cam_R_m2c=new[:3, :3].ravel().tolist(), cam_t_m2c=new[:3, 3].tolist())

    edit(root, "gt", each)


def sideways(T, x, y):
    moved = T.copy()
    moved[:2, 3] += np.array([x, y]) * T[2, 3] / FOCAL
    return moved


def without_depth(root):
    shutil.rmtree(root / "test/000001/depth")
    return root


def without_camera_poses(root):
    edit(root, "camera", lambda number, camera: [camera.pop("cam_R_w2c"), camera.pop("cam_t_w2c")])
    return root


def by_place(report):
    return {(int(label.key[7:]), label.instance): label for label in report.measurements}


def well_visible(root):
    instances = [(number, i) for number, frame in enumerate(posegen.load(root)) for i in frame.instances]
    return [(number, instance.index) for number, instance in instances if instance.visib_fract > 0.85]


def ids(report):
    return [fault.id for fault in report.faults]


@pytest.mark.parametrize("depth", [True, False])
def test_right_labels_fit(copy, depth):
    places = well_visible(copy)
    report = posegen.verify(copy if depth else without_depth(copy), **ONE)
    assert report.verdict == "consistent"
    labels = by_place(report)
    assert not [label for label in labels.values() if label.status == "off"]
    assert np.mean([labels[place].status == "fits" for place in places]) > 0.9
    assert np.median([labels[place].offset_px for place in places]) < 1
    assert {labels[place].evidence for place in places} == {"depth+colour" if depth else "colour"}


@pytest.mark.parametrize("depth", [True, False])
def test_moved_labels_lead_the_table_with_their_true_offsets(copy, tmp_path, depth):
    first, second = well_visible(copy)[1::9][:2]
    shifts = {first: (9, -12), second: (-10, 0)}
    edit_labels(copy, lambda n, i, _, T: sideways(T, *shifts[n, i]) if (n, i) in shifts else None)
    run("verify", copy if depth else without_depth(copy), "--labels", tmp_path / "labels.csv", "--workers", 1)
    rows = list(csv.DictReader((tmp_path / "labels.csv").open()))
    assert ",".join(list(rows[0])[:8]) == "key,instance,obj_id,status,offset_px,offset_mm,offset_deg,evidence"
    assert len(rows) == sum(len(frame.instances) for frame in posegen.load(copy))
    assert [(int(row["key"][7:]), int(row["instance"]), row["status"]) for row in rows[:2]] == [
        (*first, "off"),
        (*second, "off"),
    ]
    assert [float(row["offset_px"]) for row in rows[:2]] == pytest.approx([15, 10], abs=1.5)
    assert rows[2]["status"] == "fits"


def test_depth_measures_the_distance_and_the_turn_up_to_symmetry(copy):
    frames = posegen.load(copy)
    name = {place: frames[place[0]].instances[place[1]].name for place in well_visible(copy)}
    far, turned = [place for place in name if name[place] == "block"][:2]
    spun = next(place for place in name if name[place] == "puck")

    def change(number, index, obj_id, T):
        if (number, index) == far:
            T[:3, 3] *= 1 + 10 / np.linalg.norm(T[:3, 3])
        degrees = {turned: 100, spun: 40}.get((number, index), 0)
        T[:3, :3] = T[:3, :3] @ Rotation.from_euler("z", degrees, degrees=True).as_matrix()
        return T

    edit_labels(copy, change)
    labels = by_place(posegen.verify(copy, **ONE))
    assert labels[far].offset_mm == pytest.approx(10, abs=1.5)
    assert labels[turned].offset_deg == pytest.approx(10, abs=2.5)
    assert labels[spun].offset_px < 1 and labels[spun].status == "fits"


def test_a_picture_without_the_objects_bears_no_label_out(copy):
    rng = np.random.default_rng(0)
    for path in without_depth(copy).glob("test/000001/rgb/*"):
        cv2.imwrite(path, cv2.resize(rng.integers(0, 255, (40, 50, 3), np.uint8), (400, 300)))
    report = posegen.verify(copy, **ONE)
    assert report.unchecked_labels > 0.85 * report.labels
    assert not report.ok


def test_masks_that_were_drawn_from_the_labels_prove_nothing(copy, tmp_path):
    angles = np.random.default_rng(0).uniform(0, 7, (12, 3))
    edit_labels(
        without_depth(copy), lambda n, i, _, T: sideways(T, 12 * np.cos(angles[n, i]), 12 * np.sin(angles[n, i]))
    )
    (copy / "test/000001/mask").mkdir()
    for number, frame in enumerate(posegen.load(copy)):
        for instance in frame.instances:
            cv2.imwrite(tmp_path / f"{number:06d}_{instance.index:06d}.png", instance.mask * np.uint8(255))
    for path in tmp_path.glob("*.png"):
        shutil.move(path, copy / "test/000001/mask")
    report = posegen.verify(without_camera_poses(copy), **ONE)
    assert ids(report) == ["pose-error"] and "The labels are off" in report.faults[0].message
    with pytest.raises(posegen.DataRejected, match="--refine"):
        posegen.repair(copy, tmp_path / "fixed", **ONE)
    refined = posegen.repair(copy, tmp_path / "fixed", refine=True, **ONE)
    assert refined.report.ok and refined.report.fitting_labels > 0.7 * report.labels


def own_way(number):
    return 9 * np.cos(2.4 * number), 9 * np.sin(2.4 * number)


def from_another_origin(T):
    return T @ np.array([[1, 0, 0, 10], [0, 1, 0, -8], [0, 0, 1, 0], [0, 0, 0, 1.0]])


@pytest.mark.parametrize(
    ("fault", "words", "change"),
    [
        ("image-shift", "constant -6.", lambda n, i, obj_id, T: sideways(T, 6.4, -2)),
        ("intrinsics", "lie 0.9", lambda n, i, obj_id, T: sideways(T, *0.1 * FOCAL * T[:2, 3] / T[2, 3])),
        ("camera-pose", "each frame its own way", lambda n, i, obj_id, T: sideways(T, *own_way(n))),
        ("object-mesh", "Object 2 lies (-", lambda n, i, obj_id, T: from_another_origin(T) if obj_id == 2 else None),
    ],
)
def test_what_the_offsets_share_is_named(copy, fault, words, change):
    edit_labels(without_camera_poses(without_depth(copy)), change)
    report = posegen.verify(copy, **ONE)
    assert ids(report) == [fault] and words in report.faults[0].message
    assert "noise" in report.notes[-1]


def test_a_bias_of_the_depth_is_named(copy):
    for path in copy.glob("test/000001/depth/*"):
        depth = cv2.imread(path, cv2.IMREAD_UNCHANGED)
        cv2.imwrite(path, depth + np.uint16(8) * (depth > 0))
    report = posegen.verify(copy, **ONE)
    assert "depth-bias" in ids(report)
    assert float(report.faults[ids(report).index("depth-bias")].message.split()[3]) == pytest.approx(8, abs=1)
    with pytest.raises(posegen.DataRejected, match="--assume pose-error"):
        posegen.repair(copy, copy.with_name("refined"), refine=True, **ONE)
    assert posegen.repair(copy, copy.with_name("refined"), refine=True, assume="pose-error", **ONE).report.ok


def test_a_model_that_is_smaller_than_the_noise_is_not_borne_out_by_depth(copy):
    """Ten times as far, each model hides in its object, and so in a surface that is within 1% of its distance."""
    edit_labels(without_camera_poses(copy), lambda n, i, obj_id, T: T @ np.diag([1, 1, 1, 10]))
    edit(copy, "camera", lambda number, camera: camera.update(depth_scale=10.0))
    report = posegen.verify(copy, **ONE)
    assert not report.ok and report.fitting_labels < 0.1 * report.labels


def test_colours_tell_a_half_turn_that_depth_cannot(tmp_path):
    box = trimesh.creation.box([90, 60, 40]).subdivide().subdivide().subdivide()
    box.visual.vertex_colors = np.where(box.vertices[:, :1] > 0, [220, 40, 30], [30, 60, 220]).astype(np.uint8)
    box.export(tmp_path / "box.ply")
    scene = SCENE | {"objects": str(tmp_path / "box.ply"), "units": "mm", "placement": {"distractors": 0}}
    root = without_camera_poses(capture_of(posegen.build(**scene, n=8, out=tmp_path / "b").path, tmp_path / "real"))
    info = json.loads((root / "models/models_info.json").read_text())
    (root / "models/models_info.json").write_text(json.dumps({"1": {"diameter": info["1"]["diameter"]}}))
    edit_labels(root, lambda n, i, obj_id, T: T @ np.diag([-1, -1, 1, 1]) if n == 2 else None)
    off = [label for label in posegen.verify(root, profile="sensor").measurements if label.status == "off"]
    assert [(label.key, round(label.offset_deg, -1)) for label in off] == [("000001_000002", 180)]


def test_a_label_that_is_listed_twice_is_off(copy):
    edit(copy, "gt", lambda number, labels: labels.append(labels[0]) if number == 3 else None)
    off = [place for place, label in by_place(posegen.verify(copy, **ONE)).items() if label.status == "off"]
    assert off == [(3, len(posegen.load(copy)[3].instances) - 1)]


def test_a_picture_that_lacks_what_the_depth_shows_is_noted(copy):
    noise = np.random.default_rng(0).integers(0, 255, (15, 20, 3), np.uint8)
    cv2.imwrite(copy / "test/000001/rgb/000005.png", cv2.resize(noise, (400, 300), interpolation=cv2.INTER_CUBIC))
    assert "In 1 frame, such as 000001_000005, the depth shows" in " ".join(posegen.verify(copy, **ONE).notes)


def test_an_object_that_is_never_found_is_noted(copy):
    without_camera_poses(without_depth(copy))
    path = copy / "models/obj_000002.ply"
    path.write_bytes(trimesh.load(path, process=False).apply_scale(0.4).export(file_type="ply"))
    (copy / "models/models_info.json").unlink()
    notes = " ".join(posegen.verify(copy, **ONE).notes)
    assert "Object 2 was not found" in notes and "Object 1 was" not in notes


def test_depth_that_is_not_registered_is_named(copy):
    for path in copy.glob("test/000001/depth/*"):
        cv2.imwrite(path, np.roll(cv2.imread(path, cv2.IMREAD_UNCHANGED), 11, axis=1))
    report = posegen.verify(copy, **ONE)
    assert ids(report)[0] == "depth-registration" and "+11 in x" in report.faults[0].message


def test_labels_that_lag_are_named(tmp_path):
    recipe = SCENE | {"scene": "sequence", "sequence": {"frames": 16, "fps": 3, "orbit": 40}}
    root = capture_of(posegen.build(**recipe, n=16, seed=2, out=tmp_path / "built").path, tmp_path / "real")
    frames = posegen.load(root)
    poses = [frame.stored.poses @ np.diag([1, 1, 1, 1000.0]) for frame in frames]

    def late(number, index, obj_id, T):
        T[:3, 3] = poses[max(number - 1, 0)][index][:3, 3] * 0.6 + poses[number][index][:3, 3] * 0.4
        return T

    edit_labels(without_camera_poses(without_depth(root)), late)
    report = posegen.verify(root, **ONE)
    assert ids(report) == ["label-lag"] and "lag behind the images by 0.6" in report.faults[0].message


def perturb(root):
    rng = np.random.default_rng(1)

    def change(number, index, obj_id, T):
        direction, axis = (vector / np.linalg.norm(vector) for vector in rng.normal(size=(2, 3)))
        T[:3, 3] += 6 * direction
        T[:3, :3] = Rotation.from_rotvec(axis * np.radians(5)).as_matrix() @ T[:3, :3]
        return T

    edit_labels(root, change)


def errors_px(root, truth):
    pairs = zip(posegen.load(root), posegen.load(truth), strict=True)
    instances = [pair for frame, true in pairs for pair in zip(frame.instances, true.instances, strict=True)]
    return np.array([np.linalg.norm(a.keypoints()[-1] - b.keypoints()[-1]) for a, b in instances])


@pytest.mark.parametrize("depth", [True, False])
def test_refining_mends_labels_and_lists_each_change(capture, copy, tmp_path, depth):
    perturb(without_camera_poses(copy if depth else without_depth(copy)))
    refined = posegen.repair(copy, tmp_path / "refined", refine=True, **ONE)
    before = errors_px(copy, capture)
    after = errors_px(refined.path, capture)
    assert np.median(after) < np.median(before) / 4 and (after > before + 0.5).sum() == 0
    assert sum(line.startswith("moved instance") for line in refined.changes) == np.count_nonzero(after != before)


def test_photographs_keep_their_distances_and_visible_shares(capture, copy, tmp_path):
    exported = posegen.export("bop", copy, tmp_path / "with-depth", **ONE).path
    info = json.loads(next(exported.glob("*/*/scene_gt_info.json")).read_text())
    (copy / "test/000001/scene_gt_info.json").write_text(json.dumps(info))
    edit_labels(without_camera_poses(without_depth(copy)), lambda n, i, _, T: sideways(T, *own_way(3 * n + i)))
    refined = posegen.repair(copy, tmp_path / "refined", refine=True, **ONE).path
    before, after = ([i for frame in posegen.load(root) for i in frame.instances] for root in (copy, refined))
    assert min(i.visib_fract for i in before) < 0.95
    assert [i.visib_fract for i in after] == [i.visib_fract for i in before]
    assert np.median([abs(a.T_cam_obj[2, 3] - b.T_cam_obj[2, 3]) for a, b in zip(before, after, strict=True)]) < 1e-4
    assert np.median(errors_px(refined, capture)) < 1

    again = posegen.export("bop", refined, tmp_path / "exported", **ONE).path
    assert posegen.verify(again, **ONE).ok and not list(again.glob("*/*/mask*"))


def world_spread_mm(root):
    """How far apart the views of one scene put each object."""
    places = {}
    for number, frame in enumerate(posegen.load(root)):
        for instance in frame.instances:
            T_world_obj = np.linalg.solve(frame.T_cam_world, instance.T_cam_obj)
            places.setdefault((number // 4, instance.obj_id), []).append(T_world_obj[:3, 3])
    return np.array([np.ptp(own, axis=0).max() * 1000 for own in places.values()])


def test_a_still_scene_gets_one_pose_for_all_views(capture, copy, tmp_path):
    perturb(without_depth(copy))
    refined = posegen.repair(copy, tmp_path / "refined", refine=True, **ONE)
    assert world_spread_mm(copy).min() > 3 and np.median(world_spread_mm(refined.path)) < 0.001
    assert np.median(errors_px(refined.path, capture)) < 0.6


def test_refining_leaves_right_labels_alone(copy, tmp_path):
    refined = posegen.repair(copy, tmp_path / "refined", refine=True, **ONE)
    assert np.count_nonzero(errors_px(refined.path, copy) > 1e-6) <= 0.15 * refined.report.labels


def test_refining_hides_no_convention(dataset, tmp_path):
    broken = posegen.inject("camera-axes", dataset, tmp_path / "broken", **ONE)
    with pytest.raises(posegen.DataRejected, match="no --refine"):
        posegen.repair(broken, tmp_path / "refined", refine=True, **ONE)
    assert not (tmp_path / "refined").exists()


def test_a_few_imprecise_labels_are_reported_and_can_be_left_out(copy, tmp_path, caplog):
    number, index = place = well_visible(copy)[3]
    edit_labels(without_depth(copy), lambda n, i, _, T: sideways(T, 12, 0) if (n, i) == place else None)
    report = posegen.verify(copy, **ONE)
    assert report.verdict == "consistent" and f"instance {index} of frame 000001_{number:06d}" in " ".join(report.notes)

    def exported(name, **options):
        path = posegen.export("bop", copy, tmp_path / name, **options, **ONE).path
        return [len(frame.instances) for frame in posegen.load(path)]

    everything = exported("all")
    assert f"1 of {report.labels} labels are off" in caplog.text
    everything[number] -= 1
    assert exported("some", skip_off=True) == everything


def test_leaving_out_every_label_is_refused(copy, tmp_path):
    edit_labels(without_depth(copy), lambda n, i, _, T: sideways(T, 15, 0))
    with pytest.raises(posegen.DataRejected, match="no label that fits"):
        posegen.export("coco", copy, tmp_path / "out", skip_off=True, **ONE)


def test_own_shards_are_measured_only_on_request_and_the_table_replaces_nothing_else(dataset, tmp_path):
    assert posegen.verify(dataset, **ONE).measurements is None
    for _ in range(2):
        report = posegen.verify(dataset, labels=tmp_path / "labels.csv", **ONE)
    assert report.verdict == "verified" and len(report.measurements) == report.labels
    assert np.median([label.offset_px for label in report.measurements if label.status == "fits"]) < 0.3
    (tmp_path / "mine.csv").write_text("key,instance\n")
    with pytest.raises(posegen.InputError, match="not overwritten"):
        posegen.verify(dataset, labels=tmp_path / "mine.csv")


def test_workers_measure_alike(copy):
    assert list(map(repr, posegen.verify(copy, workers=2).measurements)) == list(
        map(repr, posegen.verify(copy, **ONE).measurements)
    )
