import json

import numpy as np
import pytest
from PIL import Image
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval
from support import run

import posegen
from posegen.data.stored import image_of
from posegen.evaluation.scoring.distances import Distances
from posegen.evaluation.scoring.ground_truth import GroundTruth
from posegen.formats.results import Result, write_results
from posegen.geometry.transforms import pose, rotation

BOX = [100, 100, 40, 20]


def at(x, z=1.0):
    return pose(t=[x, 0, z])


@pytest.fixture
def labelled(dataset, tmp_path):
    """Writes a BOP dataset without masks. An image is a list of (obj_id, pose, visib_fract, box)."""

    def write(*images, info=True):
        root = tmp_path / "bop"
        (scene := root / "test" / "000001").joinpath("rgb").mkdir(parents=True)
        (root / "models").symlink_to(dataset / "models")
        files = {"camera": {}, "gt": {}, "gt_info": {}}
        for n, labels in enumerate(images):
            Image.new("RGB", (640, 480)).save(scene / "rgb" / f"{n:06d}.png")
            files["camera"][n] = {"cam_K": [500, 0, 320, 0, 500, 240, 0, 0, 1]}
            files["gt"][n] = [
                {"obj_id": obj_id, "cam_R_m2c": T[:3, :3].ravel().tolist(), "cam_t_m2c": (T[:3, 3] * 1000).tolist()}
                for obj_id, T, _, _ in labels
            ]
            files["gt_info"][n] = [
                {"visib_fract": share, "bbox_obj": [x, y, w - 1, h - 1], "bbox_visib": [x, y, w * share - 1, h - 1]}
                for _, _, share, (x, y, w, h) in labels
            ]
        for name in files if info else ("camera", "gt"):
            (scene / f"scene_{name}.json").write_text(json.dumps(files[name]))
        return root

    return write


def detections_file(path, detections):
    entries = [
        {"scene_id": image[0], "image_id": image[1], "category_id": obj_id, "score": score, "bbox": list(box)}
        for image, obj_id, score, box in detections
    ]
    path.write_text(json.dumps(entries))
    return path


def results_file(path, results, about=None):
    write_results(path, [Result((1, image), *rest) for image, *rest in results], about or {})
    return path


def coco_box(box):
    return [box[0], box[1], box[2] - box[0], box[3] - box[1]]


def test_box_ap_is_that_of_pycocotools(dataset, tmp_path):
    rng, frames = np.random.default_rng(0), list(posegen.load(dataset))
    shown = [(n, i) for n, frame in enumerate(frames) for i in frame.instances if i.bbox_visib]
    found = []
    for n, instance in shown:
        for _ in range(120 if n == 3 else rng.integers(4)):
            box = np.abs(coco_box(instance.bbox) + rng.integers(-3, 4, 4)).tolist()
            found.append((n, int(rng.choice([instance.obj_id, 1], p=[0.8, 0.2])), round(rng.random(), 1), box))
    path = detections_file(tmp_path / "d.json", [(image_of(frames[n].key), *rest) for n, *rest in found])
    rows = posegen.score(dataset, path, min_visibility=0.9, workers=1).rows
    assert any(i.visib_fract < 0.9 for _, i in shown)
    for kind, attribute in {"amodal": "bbox", "visible": "bbox_visib"}.items():
        truth = COCO()
        truth.dataset = {
            "info": {},
            "images": [{"id": n} for n in range(len(frames))],
            "categories": [{"id": obj_id} for obj_id in (1, 2, 3)],
            # pycocotools drops the flag `ignore`, which BOP's fork keeps. An area out of range has the same effect.
            "annotations": [
                {"id": k + 1, "image_id": n, "category_id": i.obj_id, "bbox": coco_box(getattr(i, attribute))}
                | {"iscrowd": 0, "area": 1 if i.visib_fract >= 0.9 else -1}
                for k, (n, i) in enumerate(shown)
            ],
        }
        truth.createIndex()
        entries = [dict(zip(("image_id", "category_id", "score", "bbox"), entry, strict=True)) for entry in found]
        oracle = COCOeval(truth, truth.loadRes(entries), "bbox")
        oracle.evaluate()
        oracle.accumulate()
        oracle.summarize()
        own = [rows[0].data[f"box_ap{level}_{kind}"] for level in ("", "50", "75")]
        assert own == pytest.approx(oracle.stats[:3], abs=1e-12) and 0.05 < own[0] < 0.9
        by_object = oracle.eval["precision"][..., 0, -1].mean(axis=(0, 1))
        assert [row.data[f"box_ap_{kind}"] for row in rows[1:]] == pytest.approx(by_object, abs=1e-12)


def test_boxes_by_hand(labelled, tmp_path):
    far = [300, 300, 40, 20]
    root = labelled([(3, at(0), 0.625, BOX), (3, at(0.3), 0.05, far)], [], [(3, at(0), 1, BOX), (2, at(0), 1, far)])
    # Ignored, false in the empty image, true, a duplicate, and true. The block is not found.
    found = [(0, 0.9, far), (1, 0.8, BOX), (0, 0.7, BOX), (0, 0.6, BOX), (2, 0.5, BOX)]
    path = detections_file(tmp_path / "d.JSON", [((1, image), 3, *rest) for image, *rest in found])
    result = run("score", root, "--detections", path, "--json", tmp_path / "s.json", "--html", tmp_path / "s.html")
    assert result.exit_code == 0 and "AP50 visible" in result.stdout and "AR" not in result.stdout
    assert "<th>AP75 amodal</th>" in (tmp_path / "s.html").read_text()
    overall, block, bracket = json.loads((tmp_path / "s.json").read_text())["rows"]
    assert (overall["box_ap_amodal"], block["box_ap_amodal"], bracket["box_ap_amodal"]) == (0.25, 0, 0.5)
    # Against visible boxes, the first IoU is 0.05 and the third 0.625.
    assert bracket["box_ap50_visible"] == pytest.approx(2 / 5)
    assert bracket["box_ap75_visible"] == pytest.approx(51 / 101 / 5)


def test_poses_by_hand(labelled, tmp_path):
    root = labelled([(3, at(0), 1, BOX), (3, at(0.3), 0.05, BOX)], [], [(3, at(0), 1, BOX), (2, at(0.2), 1, BOX)])
    # Ignored, not counted in the empty image, true, a duplicate, and 11 mm off, which is 5.5 pixels.
    found = [(0, 0.9, at(0.3)), (1, 0.8, at(0)), (0, 0.7, at(0)), (0, 0.6, at(0)), (2, 0.5, at(0.011))]
    about = {"true_boxes": False, "detected": True}
    path = results_file(tmp_path / "r.csv", [(image, 3, *rest) for image, *rest in found], about)
    boxes = detections_file(tmp_path / "d.json", [((1, 2), 2, 1, BOX)])
    report = posegen.score(root, path, detections=boxes, workers=1)
    overall, block, bracket = (row.data for row in report.rows)
    both, one = (51 + 50 * 2 / 3) / 101, 51 / 101
    assert bracket["ap_mssd_mm"] == pytest.approx((both + one) / 2)
    assert bracket["ap_mspd"] == pytest.approx(0.9 * both + 0.1 * one)
    passed = np.mean(0.05 * np.arange(1, 11) * posegen.load(root)[0].instances[0].model.diameter > 0.011)
    assert bracket["ap_mssd"] == pytest.approx(passed * both + (1 - passed) * one)
    assert block["ap"] == 0 and overall["ap"] == pytest.approx((bracket["ap_mssd"] + bracket["ap_mspd"]) / 4)
    assert block["box_ap_amodal"] == 1 and overall["box_ap_amodal"] == 0.5
    assert "given no boxes" in str(report) and "their image lacks: 1." in str(report)


@pytest.mark.parametrize(("name", "expected"), [("m_lmo-test.csv", 0), ("m_xyzibd-test.csv", 1)])
def test_only_an_images_best_estimates_count_for_ap(labelled, tmp_path, name, expected):
    root = labelled([(3, at(0), 1, BOX)])
    path = results_file(tmp_path / name, [(0, 3, 0.1, at(0)), *[(0, 2, 0.5, at(0))] * 100])
    row = posegen.score(root, path, workers=1).rows[0].data
    assert row["ap"] == expected and row["ar"] == 1


@pytest.mark.parametrize(("listed", "expected"), [([0], 1), ([0, 1], 51 / 101), ([1, 0], 51 / 202)])
def test_the_targets_of_2024_list_images_and_order_ties(labelled, tmp_path, listed, expected):
    root = labelled([(3, at(0), 1, BOX)], [(3, at(0), 1, BOX)])
    (root / "test_targets_bop24.json").write_text(json.dumps([{"scene_id": 1, "im_id": n} for n in listed]))
    path = results_file(tmp_path / "r.csv", [(0, 3, 1, at(0)), (1, 3, 1, at(0.5))])
    row = posegen.score(root, path, workers=1).rows[0].data
    assert row["ap"] == pytest.approx(expected) and row["n_targets"] == len(listed)


def test_with_only_poses_the_models_hide_each_other(labelled):
    root = labelled([(2, T, 1, BOX) for T in (at(0, 0.5), at(0), at(0.06), at(0.64))], info=False)
    front, hidden, half, cut = map(GroundTruth, posegen.load(root)[0].instances)
    assert front.visibility == 1 and np.array_equal(front.visible_box, front.amodal_box)
    assert hidden.visibility == 0 and hidden.visible_box is None
    assert 0 < half.visibility < 1 and half.visible_box[0] == front.amodal_box[[0, 2]].sum() > half.amodal_box[0]
    assert 0.3 < cut.visibility < 0.7 and cut.amodal_box[[0, 2]].sum() == 640


def test_no_pair_is_passed_over_that_could_match(dataset):
    rng, frame = np.random.default_rng(0), posegen.load(dataset)[0]
    for instance in frame.instances:
        distances, truth = Distances(instance.model), instance.T_cam_obj
        turns = [pose(rotation(rng.normal(size=3), 0.3), rng.normal(0, 0.02, 3)) for _ in range(20)]
        estimates = truth @ distances.symmetries[-1] @ np.array(turns)
        ratios = distances.mspd_bounds(estimates, truth, frame.camera) / [
            distances.mspd(estimate, truth, frame.camera) for estimate in estimates
        ]
        assert ratios.max() <= 1 + 1e-9 and ratios.mean() > 0.2


def test_no_detections_score_zero_and_wrong_ones_are_explained(dataset, tmp_path):
    path = detections_file(tmp_path / "d.json", [])
    assert posegen.score(dataset, path, workers=1).rows[0].data["box_ap_amodal"] == 0
    assert "as a CSV file" in run("score", dataset, path, "--detections", path).stderr
    for found, message in [([((77, 0), 1, 1, BOX)], "Check its ids"), ([((0, 0), 1, 1, [1, 2])], "bbox")]:
        result = run("score", dataset, detections_file(path, found))
        assert result.exit_code == 2 and message in result.stderr and "d.json" in result.stderr
