import json
import shutil

import cv2
import numpy as np
import pytest
from support import run, run_process

import posegen
from posegen.data.silhouette import Silhouette
from posegen.data.stored import image_of
from posegen.evaluation.scoring.distances import Distances
from posegen.formats.results import read_results
from posegen.geometry.resampling import Resampling
from posegen.geometry.surface import surface_of
from posegen.geometry.transforms import pose, transform

torch = pytest.importorskip("torch")

from posegen.estimator import crops, solve, trainer  # noqa: E402
from posegen.estimator.checkpoint import Checkpoint, TrainedObject  # noqa: E402
from posegen.estimator.loss import Loss  # noqa: E402
from posegen.estimator.network import BINS, bin_centres, decode  # noqa: E402
from posegen.estimator.patches import cut_patches  # noqa: E402

QUICK = {"backbone": "none", "device": "cpu"}
FISHEYE = posegen.Lens("fisheye", (0.0, 0.0, 0.0, 0.0))


@pytest.fixture(scope="module")
def trained(dataset, tmp_path_factory):
    path = tmp_path_factory.mktemp("estimator") / "model.safetensors"
    result = run("train", dataset, "--out", path, "--steps", 150, "--depth", "--backbone", "none")
    assert result.exit_code == 0 and "150 steps" in result.stdout
    return path


def test_it_learns(dataset, trained, tmp_path):
    assert "true visible boxes" in run("predict", trained, dataset, "--out", tmp_path / "r.csv").stdout
    report = posegen.score(dataset, tmp_path / "r.csv", min_visibility=0.5)
    assert report.rows[0].data["ar_mssd"] > 0.5 and "given the true boxes" in str(report)


def test_it_learns_to_find_objects_and_finds_none_in_an_empty_picture(dataset, trained, tmp_path):
    poses, boxes = tmp_path / "r.csv", tmp_path / "boxes.json"
    posegen.predict(trained, dataset, poses, detect=True, save_detections=boxes, workers=1)
    row = posegen.score(dataset, poses, detections=boxes, min_visibility=0.5).rows[0].data
    assert row["ar_mssd"] > 0.7 and row["box_ap50_amodal"] > 0.7
    estimator, frame = posegen.Estimator(trained, "cpu"), posegen.load(dataset)[0]
    noise = np.random.default_rng(0).integers(0, 256, frame.rgb.shape, np.uint8)
    for rgb in (0 * noise, 0 * noise + 128, 0 * noise + 255, noise):
        assert estimator.find(rgb, frame.K, np.full_like(frame.depth, 0.5)) == []
    for rgb, depth in ((frame.rgb / 255, frame.depth), (frame.rgb[..., 0], frame.depth), (frame.rgb, frame.depth[1:])):
        with pytest.raises(posegen.InputError, match="of the shape"):
            estimator.find(rgb, frame.K, depth)


def test_a_training_repeats_and_can_leave_the_detector_out(dataset, tmp_path):
    for name, detector in (("a", True), ("b", True), ("c", False)):
        posegen.train(dataset, tmp_path / name, steps=2, detector=detector, **QUICK)
    a, b, c = (Checkpoint.read(tmp_path / name) for name in "abc")
    for first, second in zip(a.networks, b.networks, strict=True):
        assert all(map(torch.equal, first.state_dict().values(), second.state_dict().values()))
    frame = posegen.load(dataset)[0]
    with pytest.raises(posegen.InputError, match="has no detector"):
        posegen.Estimator(tmp_path / "c").find(frame.rgb, frame.K)
    assert c.detector is None


def test_the_documented_call_gives_the_poses_of_predict(dataset, trained, tmp_path):
    frame = posegen.load(dataset)[0]
    written = read_results(posegen.predict(trained, dataset, tmp_path / "r.csv", workers=1).path)[image_of(frame.key)]
    obj_ids = [instance.obj_id for instance in frame.instances]
    boxes = [instance.visible.box for instance in frame.instances]
    estimates = posegen.Estimator(trained, "cpu")(frame.rgb, frame.K, obj_ids, boxes, frame.depth, exact_boxes=True)
    for (T_cam_obj, confidence), result in zip(estimates, written, strict=True):
        assert np.allclose(T_cam_obj[:3, 3], result.T_cam_obj[:3, 3], atol=0.005)
        assert confidence == pytest.approx(result.score, abs=0.02)


def test_predicting_reads_no_pose_or_mask(dataset, trained, tmp_path):
    posegen.export("bop", dataset, tmp_path / "bop", workers=1)
    scene = tmp_path / "bop/train_pbr/000000"
    posegen.predict(trained, scene, tmp_path / "before.csv")
    labels = json.loads((scene / "scene_gt.json").read_text())
    for record in (record for image in labels.values() for record in image):
        record.update(cam_R_m2c=[0] * 9, cam_t_m2c=[0] * 3)
    (scene / "scene_gt.json").write_text(json.dumps(labels))
    for folder in ("mask", "mask_visib"):
        shutil.rmtree(scene / folder)
    posegen.predict(trained, scene, tmp_path / "after.csv")
    before, after = (
        [r.T_cam_obj for found in read_results(tmp_path / name).values() for r in found]
        for name in ("before.csv", "after.csv")
    )
    assert len(before) > 10 and np.array_equal(before, after)


def test_detections_need_no_labels(dataset, trained, tmp_path):
    posegen.export("bop", dataset, tmp_path / "bop", workers=1)
    scene, boxes = tmp_path / "bop/train_pbr/000000", []
    for frame in posegen.load(scene):
        for i in (i for i in frame.instances if i.bbox_visib):
            ids = dict(zip(("scene_id", "image_id"), image_of(frame.key), strict=True))
            boxes.append(ids | {"category_id": i.obj_id, "bbox": i.info.bbox_visib, "score": 0.5, "time": 3})
    odd = [boxes[0] | {"category_id": 9}, boxes[0] | {"bbox": [-900, 5000, 1, 1]}, boxes[0] | {"bbox": [0, 0, 9e5, 2]}]
    (tmp_path / "boxes.json").write_text(json.dumps(boxes + odd))
    for path in scene.glob("scene_gt*"):
        path.unlink()
    done = posegen.predict(trained, scene, tmp_path / "r.csv", detections=tmp_path / "boxes.json")
    assert (done.boxes, done.true_boxes) == (len(boxes) + 2, False)
    assert all(result.seconds > 3 for found in read_results(done.path).values() for result in found)
    report = posegen.score(dataset, done.path)
    assert "detector's boxes" in str(report) and report.rows[0].data["ar"] > 0.1


def test_axes_runs_a_checkpoint_and_calibration_errors_reach_it(dataset, trained):
    report = posegen.axes(dataset, checkpoint=trained, true_boxes=True, axis="pan=10", n=10, seed=0, workers=1)
    nominal, panned = (row.data["ar_mssd"] for row in report.rows[:2])
    assert nominal > 0.4 and panned < 0.05


@pytest.mark.parametrize("size", ["320x240", "1280x960"])
def test_the_targets_lie_at_their_cells(size):
    """At the larger size, patches are shrunk."""
    frame = next(posegen.stream(objects="bracket", size=size, n=1, workers=1, placement={"distractors": 0}))
    (patch,) = cut_patches(frame, True)
    (instance,) = frame.instances
    A = crops.rotated_window(patch.amodal_outline, angle=0.3, zoom=1.1, shift=0.02)
    example = patch.example(A)
    mask_logits = 20 * np.abs(example.visibility) - 10
    output = np.column_stack([example.points, mask_logits, np.full(len(mask_logits), -4)])
    found = solve.Correspondences.from_output(output, A, TrainedObject(1, {}, instance.model.mesh))
    assert np.abs(patch.camera.project(transform(instance.T_cam_obj, found.points)) - found.pixels).max() < 1e-3
    assert Distances(instance.model).mssd(solve.solve_pnp(found, patch.camera), instance.T_cam_obj) < 1e-5
    assert np.median(surface_of(instance.model.mesh).distance(found.points)) < 3e-4


def test_the_relief_holds_the_tilt_of_a_flat_object(dataset):
    frame = posegen.load(dataset)[0]
    for patch, instance in zip(cut_patches(frame, False), frame.instances, strict=True):
        example, mesh = patch.draw(np.random.default_rng(0)), instance.model.mesh
        centre = transform(instance.T_cam_obj, mesh.centre)
        offsets = example.points @ instance.T_cam_obj[:3, :3].T
        assert np.allclose(example.relief, offsets @ centre / np.linalg.norm(centre))

    # A far rod's pixels are the same whether it is near and tilted, or farther and flat.
    camera = posegen.Camera.from_fov(10, 640, 480)
    rng = np.random.default_rng(0)
    points = rng.uniform(-1, 1, (200, 3)) * [0.05, 0.001, 0.001]
    truth, start = (pose(cv2.Rodrigues(np.array([0, a, 0]))[0], [0, 0, 2 * np.cos(a)]) for a in (0.2, 0.6))
    pixels = camera.project(transform(truth, points)) + rng.normal(0, 1, (200, 2))
    relief = solve.Relief(points @ truth[2, :3], np.full(200, 0.004), np.zeros(3))
    found = solve.Correspondences(pixels, points, np.full(200, 0.005), np.ones(200), relief)
    assert np.abs(transform(solve.refine(start, found, camera), points) - transform(truth, points)).max() < 0.01


def test_the_loss_accepts_any_symmetric_pose(dataset):
    frame = posegen.load(dataset)[0]
    for patch, instance in zip(cut_patches(frame, False), frame.instances, strict=True):
        obj = TrainedObject(instance.obj_id, instance.model.info, instance.model.mesh)
        example = patch.draw(np.random.default_rng(0))
        flipped = torch.tensor(example.points * [1, -1, -1], dtype=torch.float32).T[:, None]
        logits = -(((bin_centres("cpu") - flipped) / 0.08) ** 2) / 2
        output = torch.cat([torch.zeros(1, len(example.visibility)), logits.reshape(3 * BINS, -1)])[None]
        assert np.allclose(decode(output)[0, :, :3], flipped[:, 0].T, atol=0.02)
        assert (Loss([obj])(output, [example])[1] < 0.02) == (instance.name != "bracket")


def test_an_interrupted_training_goes_on(dataset, tmp_path, monkeypatch):
    out, calls, augment = tmp_path / "model.safetensors", iter(range(3 * trainer.CROPS)), trainer.augment

    def interrupting(*arguments):
        if next(calls, None) is None:
            raise KeyboardInterrupt
        return augment(*arguments)

    with monkeypatch.context() as patched, pytest.raises(KeyboardInterrupt):
        patched.setattr(trainer, "augment", interrupting)
        posegen.train(dataset, out, steps=5, **QUICK)
    assert (saved := Checkpoint.read(out)).state.steps == 3 and all(saved.moments)
    done = posegen.train(dataset, out, steps=5, **QUICK)
    assert (done.resumed_at, done.steps, sum(done.examples.values())) == (3, 5, 5 * trainer.CROPS)
    finished = out.read_bytes()
    assert not any(Checkpoint.read(out).moments) and "already has" in str(posegen.train(dataset, out, steps=5, **QUICK))
    with pytest.raises(posegen.InputError, match="other --depth and --seed"):
        posegen.train(dataset, out, steps=9, depth=True, seed=1, **QUICK)
    assert out.read_bytes() == finished and [path.name for path in tmp_path.iterdir()] == [out.name]


def test_a_stream_and_a_backbone_file(trained, tmp_path):
    from safetensors.torch import save_file

    backbone = Checkpoint.read(trained).network.backbone.state_dict()
    save_file(backbone, tmp_path / "backbone.safetensors")
    (tmp_path / "recipe.toml").write_text('objects = "nut,cone"\nsize = "160x120"\nworkers = 1')
    result = run(
        "train",
        tmp_path / "recipe.toml",
        "--out",
        tmp_path / "m",
        "--steps",
        2,
        "--backbone",
        tmp_path / "backbone.safetensors",
    )
    assert result.exit_code == 0 and "of 2 objects" in result.stdout
    assert torch.equal(Checkpoint.read(tmp_path / "m").network.backbone.conv1.weight, backbone["conv1.weight"])


def test_wrong_files_are_explained_and_kept(dataset, trained, tmp_path):
    other = posegen.build(objects="cone", n=1, size="160x120", out=tmp_path / "other", workers=1).path
    (notes := tmp_path / "notes.txt").write_text("mine")
    (cut := tmp_path / "cut.safetensors").write_bytes(trained.read_bytes()[:-100])
    torch.save({}, pickled := tmp_path / "model.pt")
    out = "--out", tmp_path / "r.csv"
    for arguments, message in (
        (["predict", cut, dataset, *out], "not a whole posegen checkpoint"),
        (["predict", pickled, dataset, *out], "not a whole posegen checkpoint"),
        (["predict", trained, other, *out], "object 1 is puck"),
        (["predict", trained, dataset, "--out", notes], "is not overwritten"),
        (["predict", trained, dataset, *out, "--detections", notes], "JSON list"),
        (["predict", trained, dataset, *out, "--device", "abacus"], "cannot use the device"),
        (["train", dataset, "--out", notes], "not a whole posegen checkpoint"),
        (["train", dataset, other, "--out", tmp_path / "m"], "two shapes"),
        (["train", dataset, "--out", tmp_path / "m", "--backbone", trained], "not a backbone"),
    ):
        result = run(*arguments)
        assert result.exit_code == 2 and message in result.stderr, result.stderr
    assert notes.read_text() == "mine"


def test_without_pytorch_scoring_works_and_training_says_what_to_install(dataset, trained, tmp_path):
    posegen.predict(trained, dataset, tmp_path / "r.csv")
    blocked = "import sys; sys.modules['torch'] = None; from posegen.cli import main; main()"
    assert run_process("-c", blocked, "score", dataset, tmp_path / "r.csv").returncode == 0
    assert "pip install '.[torch]'" in run_process("-c", blocked, "train", dataset, "--out", tmp_path / "m").stderr


def test_workers_predict_the_same_poses(dataset, trained, tmp_path):
    rows = []
    for workers in (2, 3):
        path = posegen.predict(trained, dataset, tmp_path / f"{workers}.csv", workers=workers).path
        rows.append([line.rpartition(",")[0] for line in path.read_text().splitlines()])
    assert rows[0] == rows[1] and len(rows[0]) > 20


class Oracle(posegen.Estimator):
    """In place of a network it has the true point of each pixel, so that only the geometry about it is tested."""

    def __init__(self, instance, needs_depth):
        model = instance.model
        self.instance = instance
        self.needs_depth = needs_depth
        self.objects = {model.obj_id: TrainedObject(model.obj_id, model.info, model.mesh)}

    def _correspondences(self, windows):
        found = []
        for query, _ in windows:
            T_cam_obj = query.resampling.T_new_source @ self.instance.T_cam_obj
            (v, u), points = Silhouette.at(query.obj.mesh, T_cam_obj, query.camera).surface_points()
            colours = query.rgb[v, u], self.instance.frame.rgb[self.instance.mask]
            assert np.abs(colours[0].mean(axis=0) - colours[1].mean(axis=0)).max() < 8
            ones = np.ones(len(u))
            found.append(solve.Correspondences(np.column_stack([u, v]).astype(float), points, 0.0005 * ones, ones))
        return found


@pytest.mark.parametrize(("degrees", "depth"), [(80, False), (80, True), (100, False)])
def test_poses_are_solved_far_from_a_fisheyes_axis(degrees, depth):
    first = {"fx": 300, "fy": 300, "cx": 80, "cy": 60, "width": 160, "height": 120}
    aside = pose(cv2.Rodrigues(np.radians([0.0, -degrees, 0]))[0]).tolist()
    fisheye = first | {"model": "fisheye", "cx": 80 - 300 * np.radians(degrees), "T_rig_cam": aside}
    settings = {"objects": "bracket", "n": 2, "workers": 1, "placement": {"distractors": 0}}
    _, frame = posegen.stream(camera=[first, fisheye], **settings)
    (instance,) = frame.instances
    oracle = Oracle(instance, depth)
    pixels = instance.keypoints(instance.model.mesh.vertices, canonical=False)
    box = np.append(pixels.min(axis=0), pixels.max(axis=0)) + 0.5  # Whole pixels would put the range off by 1%.
    ((T_cam_obj, _),) = oracle(frame.rgb, frame.camera, [1], [box], frame.depth, exact_boxes=True)
    assert Distances(instance.model).mssd(T_cam_obj, instance.T_cam_obj) < 0.002


def test_the_targets_of_a_lens_lie_on_the_model():
    camera = {"model": "fisheye", "fx": 150, "fy": 150, "cx": 160, "cy": 120, "width": 320, "height": 240}
    frame = next(posegen.stream(objects="bracket", camera=camera, n=1, workers=1, placement={"distractors": 0}))
    (patch,) = cut_patches(frame, True)
    mesh = frame.instances[0].model.mesh
    example = patch.example(crops.rotated_window(patch.amodal_outline, angle=0.3, zoom=1.0))
    points = example.points[example.visibility > 0] * mesh.radius + mesh.centre
    assert len(points) > 50 and frame.instances[0].keypoints_visible(points, canonical=False).mean() > 0.9
    u, v = frame.instances[0].keypoints(points, canonical=False).round().astype(int).T
    assert frame.instances[0].mask_visib[v, u].mean() > 0.9


def test_a_boxs_edges_hold_the_range_through_a_lens(dataset):
    camera = posegen.Camera(np.array([[200.0, 0, 320], [0, 200, 320], [0, 0, 1]]), 640, 640, FISHEYE)
    hull = posegen.load(dataset).models()[2].mesh.vertices
    T_cam_obj = pose(cv2.Rodrigues(np.array([0.5, 1, 2]))[0], [0.3, -0.25, 0.07])
    pixels = cv2.fisheye.projectPoints(transform(T_cam_obj, hull)[None], *np.zeros((2, 3)), camera.K, np.zeros(4))[0][0]
    resampling = Resampling.facing(camera, pixels, 4, 512)
    edges = solve.BoxEdges(np.append(pixels.min(axis=0), pixels.max(axis=0)), np.full(4, 0.01), hull, resampling)
    for scale, signs in ((1, [0, 0, 0, 0]), (0.9, [-1, -1, 1, 1]), (1.1, [1, 1, -1, -1])):
        T = resampling.T_new_source @ pose(T_cam_obj[:3, :3], scale * T_cam_obj[:3, 3])
        gaps, _ = solve._edge_terms(T, edges, resampling.camera, T[:3, 3])
        assert np.sign(gaps.round(5)).tolist() == signs
