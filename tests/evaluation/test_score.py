import json

import numpy as np
import pytest
from scipy.spatial.distance import cdist
from support import run

import posegen
from posegen.data.catalogue import ObjectModel
from posegen.data.stored import image_of
from posegen.evaluation.intervals import scene_change, scene_rate
from posegen.evaluation.scoring.distances import Distances
from posegen.evaluation.scoring.vsd import DistanceMap, vsd
from posegen.formats.results import Result, read_results, write_results
from posegen.geometry import raster
from posegen.geometry.mesh import Mesh
from posegen.geometry.transforms import pose, rotation, transform


def results_of(dataset, path, change=lambda instance: instance.T_cam_obj):
    frames = posegen.load(dataset)
    found = [Result(image_of(f.key), i.obj_id, i.visib_fract, change(i)) for f in frames for i in f.instances]
    write_results(path, [result for result in found if result.T_cam_obj is not None], {})
    return path


def disturbed(T, rng, size):
    return T @ pose(rotation(rng.normal(size=3), size), rng.normal(size=3) * size * 0.05)


@pytest.mark.parametrize("size", [0.0, 0.05, 1.5])
def test_the_distances_agree_with_their_definitions(dataset, size):
    rng, frame = np.random.default_rng(1), posegen.load(dataset)[0]
    cloud = Mesh(rng.normal(0, 0.02, (1500, 3)), np.zeros((1, 3)))
    spun = {"symmetries_continuous": [{"axis": [0, 1, 0], "offset": [5, 0, 2]}]}
    for model in [*(instance.model for instance in frame.instances), ObjectModel(9, spun, lambda: cloud)]:
        measure, x, G = Distances(model), model.mesh.vertices, frame.instances[0].T_cam_obj
        E = disturbed(G @ measure.symmetries[-1], rng, size).round(5)
        mine, theirs = transform(E, x), np.array([transform(G @ S, x) for S in measure.symmetries])
        assert measure.mssd(E, G) == pytest.approx(np.linalg.norm(mine - theirs, axis=2).max(1).min())
        pixels = np.linalg.norm(frame.camera.project(mine) - frame.camera.project(theirs), axis=2)
        assert measure.mspd(E, G, frame.camera) == pytest.approx(pixels.max(1).min())
        assert measure.add(E, G) == pytest.approx(np.linalg.norm(mine - theirs[0], axis=1).mean())
        assert measure.adds(E, G) == pytest.approx(cdist(theirs[0], mine).min(axis=1).mean(), abs=1e-9)
    assert len(measure.symmetries) == 315


def test_vsd_agrees_with_its_definition(dataset):
    rng, tolerances = np.random.default_rng(0), np.array([0.002, 0.01, 0.04])
    for instance in (instance for frame in posegen.load(dataset)[::4] for instance in frame.instances):
        frame, mesh, camera = instance.frame, instance.model.mesh, instance.frame.stored.camera
        rays = np.linalg.norm(camera.back_project(np.arange(320), np.arange(240)[:, None], 1.0), axis=2)
        poses, lengths = (disturbed(instance.T_cam_obj, rng, 0.2), instance.T_cam_obj), []
        for T in poses:
            canvas, drawn = np.zeros((720, 960)), raster.draw(mesh, T, camera)
            (height, width), x, y = drawn.inverse_depth.shape, drawn.x0 + 320, drawn.y0 + 240
            canvas[y : y + height, x : x + width] = drawn.inverse_depth
            inverse = canvas[240:480, 320:640]
            lengths.append(np.where(inverse > 0, rays / np.maximum(inverse, 1e-9), 0))
        own, true = ((d > 0) & ((d - frame.depth * rays <= 0.015) | (frame.depth == 0)) for d in lengths)
        own |= true & (lengths[0] > 0)
        near = [(np.abs(lengths[0] - lengths[1])[own & true] < tau).sum() for tau in tolerances]
        seen = [DistanceMap.render(mesh, T, camera, frame.depth) for T in poses]
        assert vsd(*seen, tolerances) == pytest.approx(1 - np.array(near) / max((own | true).sum(), 1))


def test_symmetric_poses_are_right_and_missing_ones_wrong(dataset, tmp_path):
    def change(instance):
        return None if instance.name == "bracket" else instance.T_cam_obj @ instance.model.symmetries.sampled(5)[-1]

    result = run("score", dataset, results_of(dataset, tmp_path / "r.csv", change), "--json", tmp_path / "r.json")
    assert result.exit_code == 0 and "do not say whether true boxes" in result.stdout
    report = json.loads((tmp_path / "r.json").read_text())
    rows = {row["object"]: row for row in report["rows"]}
    for name in ("puck", "block"):
        assert [rows[name][kind] for kind in ("ar_mssd", "ar_mspd", "ar_vsd", "adds", "ad", "add")] == [1] * 5 + [0]
    assert rows["bracket"]["ar"] == 0 and rows["bracket"]["median_mssd_mm"] is None
    assert rows["all"]["ar"] == pytest.approx(1 - rows["bracket"]["n_targets"] / len(report["targets"]))


def test_a_shift_passes_the_thresholds_above_it(dataset, tmp_path):
    path = results_of(dataset, tmp_path / "r.csv", lambda i: pose(t=[0, 0, 0.17 * i.model.diameter]) @ i.T_cam_obj)
    row = posegen.score(dataset, path, workers=2).rows[0].data
    assert row["ar_mssd"] == pytest.approx(0.7) and row["mssd"] == row["add"] == 0


def test_copies_are_matched_once_and_only_the_best_scored_count(tmp_path):
    out = posegen.build(objects="bracket", copies=3, n=5, size="160x120", out=tmp_path / "d", workers=1).path
    same = results_of(
        out, tmp_path / "same.csv", lambda i: max(i.frame.instances, key=lambda o: o.visib_fract).T_cam_obj
    )
    row = posegen.score(out, same).rows[0].data
    assert row["mssd"] * row["n_targets"] == pytest.approx(5) and row["n_targets"] > 8
    right = [result for found in read_results(results_of(out, tmp_path / "r.csv")).values() for result in found]
    assert posegen.score(out, tmp_path / "r.csv", min_visibility=0.9).rows[0].data["ar"] == 1
    write_results(same, right + [Result(r.image, r.obj_id, 2, pose(t=[0, 0, 9])) for r in right], {"true_boxes": True})
    assert (report := posegen.score(out, same)).rows[0].data["ar"] == 0 and "given the true boxes" in str(report)


def test_a_bop_test_split_uses_its_targets(dataset, tmp_path):
    posegen.export("bop", dataset, root := tmp_path / "bop", workers=1)
    (root / "train_pbr").rename(root / "test")
    (root / "test_targets_bop19.json").write_text('[{"scene_id": 1, "im_id": 2, "obj_id": 3, "inst_count": 1}]')
    report = posegen.score(root, results_of(dataset, tmp_path / "r.csv"))
    assert [(t["key"], t["obj_id"]) for t in report.data["targets"]] == [("000001_000002", 3)]
    assert report.rows[0].data["ar"] == 1 and report.rows[0].data["ci95"] is None


@pytest.mark.parametrize(
    "save",
    [
        lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
        lambda text: text.replace(",", "\t").encode("utf-16"),
        lambda text: "\n".join(";".join(["x", *line.split(",")[::-1]]) for line in text.splitlines()).encode(),
        lambda text: text.partition("\n")[2].replace(",", ", ").encode() + b"\n\n",
        lambda text: "\n".join('"' + line.replace(",", '","') + '",' for line in text.splitlines()).encode(),
    ],
)
def test_results_as_people_save_them(dataset, tmp_path, save):
    clean = results_of(dataset, tmp_path / "r.csv")
    (saved := tmp_path / "saved.csv").write_bytes(save(clean.read_text()))
    assert repr(read_results(saved)) == repr(read_results(clean))


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("0,0,1,0,5,1 0 0 0 1 0 0 0 1,0 0 500,-1", "line 1: it has 8 fields"),
        ("", "is empty"),
        ("0,0,1,1,1 0 0 0 1 0 0 0 1,0 0 nan,-1", "not finite"),
        ("0,0,1,1,1 0 0 0 1 0 0 0 -1,0 0 500,-1", "not a rotation"),
        ("0,0,1,1,1 0 0 0,0 0 500,-1", "R has 4 numbers"),
        ("77,0,1,1,1 0 0 0 1 0 0 0 1,0 0 500,-1", "no line of"),
    ],
)
def test_bad_results_are_explained(dataset, tmp_path, line, message):
    (tmp_path / "r.csv").write_text(line)
    result = run("score", dataset, tmp_path / "r.csv")
    assert result.exit_code == 2 and message in result.stderr and "r.csv" in result.stderr


def test_the_intervals_cover_when_scenes_err_together():
    rng, covered, paired = np.random.default_rng(0), 0, 0
    for _ in range(300):
        levels = rng.beta(1.4, 0.6, 30)
        scenes, harder = ([rng.random(15) < level * factor for level in levels] for factor in (1, 0.8))
        low, high = scene_rate(scenes).bounds
        covered += low < 0.7 < high
        low, high = scene_change(dict(enumerate(harder)), dict(enumerate(scenes))).bounds
        paired += low < -0.14 < high and high - low < 0.2
    assert 275 < covered < 298 and 270 < paired < 298
