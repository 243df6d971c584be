"""Holes at sliver faces, and builds on drivers that leave cracks."""

import json

import numpy as np
import pytest
import trimesh
from faulty_driver import cracking
from hand_scenes import body, failures, models_of, scene_of, shoot
from support import files, frames_of, run

import posegen
from posegen.data.readers.webdataset import Shard
from posegen.generation import labels
from posegen.generation.building import frames
from posegen.generation.building.crack_limit import Crack, CrackLimit
from posegen.generation.rendering.context import driver
from posegen.generation.scene import View
from posegen.geometry.camera import Camera, intrinsics
from posegen.geometry.transforms import pose

SMALL = {"objects": "puck,bracket", "size": "200x150", "workers": 1, "shard_size": 10}
FOCAL = 500


def photographed(path, corners, faces):
    """The images and failures of a closed mesh, whose corners are given as column, row and depth."""
    corners = np.array(corners)
    vertices = np.column_stack([corners[:, :2] * corners[:, 2:] / FOCAL, corners[:, 2]])
    trimesh.Trimesh(vertices * 1000, faces, process=False).export(path)
    (model,) = models_of([{"source": str(path), "symmetries": "none"}], units="mm")
    view = View(Camera(intrinsics(FOCAL, FOCAL, 0, 0), 64, 48), np.eye(4))
    images, frame = shoot(scene_of(body(model, np.eye(4)), low=(-3, -3, -3)), view)
    return images, failures(frame, [model])


@pytest.mark.parametrize("side", [1, -1])
def test_a_face_seen_edge_on_gives_no_depth_behind_the_body(side, tmp_path):
    # Row 20 passes just beyond the far edge of the first face, and snapping moves that edge onto it.
    across = [(30, -0.012, 0.49), (10.3, -0.0015, 0.5), (50.3, -0.0015, 0.51)]
    across += [(30, 10, 0.505), (30, -10, 0.505), (30, 3, 0.5052)]
    faces = [(0, 1, 2), (1, 3, 2), (0, 4, 1), (0, 2, 4), (5, 1, 4), (5, 4, 2), (5, 2, 3), (5, 3, 1)]
    images, failed = photographed(tmp_path / "ridge.ply", [(u, 20 + side * v, z) for u, v, z in across], faces)
    assert not failed
    assert images.depth[20, 30] == pytest.approx(1 / np.interp(30, (10.3, 50.3), (1 / 0.5, 1 / 0.51)), abs=5e-6)


@pytest.mark.parametrize("side", [1, -1])
def test_a_sliver_that_snapping_turns_over_leaves_no_hole_in_a_clipped_body(side, tmp_path):
    across = [(10, -0.0021, 0.5), (50, 0.0057, 0.5), (35, 0.0021, 0.501), (30, 10, 0.5), (90, -15, 0.5), (30, 2, 0.53)]
    faces = [(0, 1, 2), (0, 4, 1), (0, 2, 3), (2, 1, 3), (5, 4, 0), (5, 1, 4), (5, 3, 1), (5, 0, 3)]
    images, failed = photographed(tmp_path / "fold.ply", [(u, 20 + side * v, z) for u, v, z in across], faces)
    assert not failed
    assert images.ids[20, 12:49].all()


@pytest.fixture
def rare_cracks(monkeypatch):
    monkeypatch.setattr(frames, "render", cracking(one_in=6))


def redrawn_keys(folder):
    return [key for path in sorted(folder.glob("*.tar")) for key in Shard(path).sums.redrawn]


def test_cracked_frames_are_drawn_again_with_the_same_labels_and_counted(tmp_path, monkeypatch):
    clean = posegen.build(**SMALL, n=30, out=tmp_path / "clean")
    monkeypatch.setattr(frames, "render", cracking(one_in=6))
    summary = posegen.build(**SMALL, n=30, out=tmp_path / "cracked")
    keys = redrawn_keys(tmp_path / "cracked")
    manifest = json.loads((tmp_path / "cracked/manifest.json").read_text())

    assert clean.redrawn_frames == 0 and "left a crack" not in str(clean)
    assert summary.redrawn_frames == manifest["redrawn_frames"] == len(keys) > 1
    assert f"{len(keys)} frames: the driver left a crack" in str(summary)
    assert posegen.verify(tmp_path / "cracked", workers=1).verdict == "verified"
    for before, after in zip(frames_of(tmp_path / "clean"), frames_of(tmp_path / "cracked"), strict=True):
        same = ("gt.json", "camera.json", "meta.json") if after.key in keys else before.members
        assert all(before.members[name] == after.members[name] for name in same)


def test_every_way_to_build_redraws_alike(rare_cracks, tmp_path, monkeypatch):
    whole = posegen.build(**SMALL, n=30, out=tmp_path / "whole")
    assert whole.redrawn_frames

    posegen.build(**SMALL, n=13, out=tmp_path / "resumed")
    (tmp_path / "resumed/manifest.json").unlink()
    resumed = posegen.build(**SMALL, n=30, out=tmp_path / "resumed")
    for part in ("1/2", "2/2"):
        posegen.build(**SMALL, n=30, out=tmp_path / "parts", part=part)
    finished = posegen.build(**SMALL, n=30, out=tmp_path / "parts", finish=True)
    (tmp_path / "sitecustomize.py").write_text(
        "import faulty_driver, posegen.generation.building.frames as frames\n"
        "frames.render = faulty_driver.cracking(one_in=6)"
    )
    monkeypatch.syspath_prepend(tmp_path)  # Workers inherit the path.
    parallel = posegen.build(**SMALL | {"workers": 2}, n=30, out=tmp_path / "parallel")

    for summary in (resumed, finished, parallel):
        assert summary.redrawn_frames == whole.redrawn_frames
        assert files(summary.path) == files(whole.path)
    streamed = [dict(frame.stored.members) for frame in posegen.stream(**SMALL, start=3, n=27)]
    assert streamed == [dict(frame.members) for frame in frames_of(whole.path)[3:]]


def test_too_many_cracks_stop_the_build_and_name_the_driver(tmp_path, monkeypatch):
    monkeypatch.setattr(frames, "render", cracking(one_in=1))
    result = run("build", "--objects", "puck", "--size", "200x150", "--n", 40, "--workers", 1, "--out", tmp_path / "d")
    assert result.exit_code == 1 and driver().name in " ".join(result.stderr.split())
    assert not list(tmp_path.glob("d/*.tar"))
    with pytest.raises(posegen.DataRejected, match="too many"):
        list(posegen.stream(**SMALL, n=40))


def test_one_crack_that_stays_through_a_still_video_counts_once(tmp_path, monkeypatch):
    monkeypatch.setattr(frames, "render", cracking(one_in=1))
    still = {"objects": "puck", "sequence": {"frames": 20, "orbit": 0}}
    assert posegen.build(**SMALL | still, n=20, out=tmp_path).redrawn_frames == 20


def test_the_bound_is_a_rate_that_earlier_good_frames_do_not_raise():
    def follow(cracked, count):
        limit = CrackLimit(frames_per_scene=5)
        for start in range(0, count, 25):
            batch = range(start, start + 25)
            limit.add(batch, [Crack(i, str(i), frozenset({(i, 0)}), True) for i in batch if cracked(i)], "some driver")

    follow(lambda index: index % 10 == 0, 10_000)
    for cracked in (lambda index: index % 6 == 0, lambda index: index > 9_980):
        with pytest.raises(posegen.DataRejected, match="some driver"):
            follow(cracked, 10_000)


def test_a_crack_that_no_drawing_closes_is_not_published(tmp_path, monkeypatch):
    monkeypatch.setattr(frames, "render", cracking(one_in=1, lasting=True))
    with pytest.raises(posegen.DataRejected, match="Only lone pixels") as error:
        posegen.build(**SMALL, n=2, out=tmp_path)
    assert driver().name in str(error.value)
    assert not list(tmp_path.glob("*.tar"))


@pytest.mark.parametrize("hole", [[(0, 0), (1, 1)], [(y, x) for y in (-2, 0, 2) for x in (-2, 0, 2)]])
def test_touching_or_many_pixels_are_no_crack(hole, tmp_path, monkeypatch):
    monkeypatch.setattr(frames, "render", cracking(one_in=1, hole=hole))
    with pytest.raises(posegen.DataRejected):
        posegen.build(**SMALL, n=2, out=tmp_path)


@pytest.mark.parametrize("instances", [slice(None), slice(1)], ids=["all", "one"])
@pytest.mark.parametrize("direction", [*np.eye(3), *-np.eye(3), np.array([1, -2, 2]) / 3], ids=str)
def test_a_labeller_a_tenth_of_a_millimetre_off_publishes_nothing(direction, instances, tmp_path, monkeypatch):
    label = labels.label

    def moved(*arguments):
        frame = label(*arguments)
        poses = frame.poses.copy()
        poses[instances] = pose(t=direction * 1e-4) @ poses[instances]
        return frame.replace(poses=poses)

    monkeypatch.setattr(labels, "label", moved)
    with pytest.raises(posegen.DataRejected):
        posegen.build(**SMALL | {"shard_size": 1}, n=3, out=tmp_path)
    assert not list(tmp_path.glob("*.tar"))
    with pytest.raises(posegen.DataRejected):
        next(posegen.stream(**SMALL))
