import shutil

import pytest
from support import run

import posegen

SMALL = {"n": 8, "size": "96x72", "views": {"per_scene": 2}, "shard_size": 4, "workers": 1}


@pytest.fixture(scope="module")
def builds(tmp_path_factory):
    root = tmp_path_factory.mktemp("builds")
    for name, objects, seed in (("a", "puck", 0), ("b", "puck,block", 7), ("c", "block", 8)):
        posegen.build(objects=objects, seed=seed, out=root / name, **SMALL)
    return root


def test_seeds_merge_on_loading_in_any_order(builds, tmp_path):
    frames = posegen.load([builds / "b", builds / "a"])
    keys = [frame.key for frame in frames]
    assert len(set(keys)) == 16 and [model.name for model in frames.models()] == ["puck", "block"]
    assert (frames["7000001_000001"].rgb == posegen.load(builds / "b")["000001_000001"].rgb).all()
    for shard in builds.glob("[ab]/*.tar"):
        shutil.copy(shard, tmp_path / f"{shard.parent.name}-{shard.name}")
    assert [frame.key for frame in posegen.load(tmp_path)] == keys[8:] + keys[:8]


def test_merging_changes_no_side(builds, tmp_path):
    def validation(name, *sources):
        posegen.export("yolo-detect", [builds / source for source in sources], tmp_path / name, val=0.3, workers=1)
        return {path.read_bytes() for path in (tmp_path / name / "images/val").iterdir()}

    assert validation("both", "a", "b") == validation("a", "a") | validation("b", "b")
    assert len(list(tmp_path.glob("both/labels/*/*.txt"))) == 16


def test_a_merged_bop_export_verifies(builds, tmp_path):
    done = posegen.export("bop", [builds / "a", builds / "b"], tmp_path / "bop", workers=1)
    report = posegen.verify(done.path, workers=1)
    assert report.ok and report.frames == 16


def test_clashing_objects_and_repeats_are_refused(builds, tmp_path):
    copy = shutil.copytree(builds / "a", tmp_path / "copy")
    for other, message in ((builds / "c", "object 1 has two"), (copy, "same recipe and seed"), (builds / "a", "twice")):
        with pytest.raises(posegen.InputError, match=message):
            posegen.load([builds / "a", other])
        assert message in run("export", "coco", builds / "a", other, tmp_path / "out").stderr
    assert not (tmp_path / "out").exists()
