"""Every fault is injected, named and, where it can be, repaired."""

import numpy as np
import pytest
from support import as_scenewise, frames_of, run

import posegen
from posegen.data.dataset import Dataset
from posegen.geometry.transforms import transform
from posegen.validation.rewriting.variants import VARIANTS

CASES = [f"{fault}:{variant}" for fault, variants in VARIANTS.items() for variant in variants]
BEYOND_REPAIR = (
    "bad-rotation:nan",
    *(f"colour:{name}" for name in ("blank", "noise", "shifted", "zoomed")),
    "camera-pose",
    "corrupt",
    "depth-overflow",
    "distortion:forgotten",  # A pinhole's images are warped for these, and no longer exact.
    "distortion:twice",
    "pose-error",
)


def posed_models(path):
    models = Dataset(path).models(0)
    placed = (zip(frame.obj_ids, frame.poses, strict=True) for frame in frames_of(path))
    return np.array([transform(T, models[obj_id].bounds) for frame in placed for obj_id, T in frame])


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.fixture(scope="module")
def sources(dataset, tmp_path_factory):
    return {"shards": dataset, "scenewise": as_scenewise(dataset, tmp_path_factory.mktemp("bop") / "root")}


@pytest.mark.parametrize(
    ("fault", "layout"),
    [(fault, "shards") for fault in CASES] + [(fault, "scenewise") for fault in VARIANTS if fault != "pixel-centre"],
)
def test_named_first_and_repaired(sources, tmp_path, fault, layout):
    broken = posegen.inject(fault, sources[layout], tmp_path / "broken")
    report, before = posegen.verify(broken), contents(broken)
    name = fault.partition(":")[0]
    assert (report.verdict, report.faults[0].id) == ("rejected", name)
    assert name == "corrupt" or "corrupt" not in [found.id for found in report.faults]
    if fault.startswith(BEYOND_REPAIR) or fault == "distortion":
        with pytest.raises(posegen.DataRejected, match="cannot be repaired"):
            posegen.repair(broken, tmp_path / "fixed")
        assert list(tmp_path.iterdir()) == [broken]
    else:
        posegen.repair(broken, tmp_path / "fixed")
        assert posegen.verify(tmp_path / "fixed").verdict == "verified"
        limit = 1e-5 if layout == "shards" or name != "model-frame" else 1e-4
        assert np.abs(posed_models(tmp_path / "fixed") - posed_models(sources[layout])).max() < limit
    assert contents(broken) == before


@pytest.mark.parametrize("fault", ["camera-axes", "mask:blank", "depth-scale", "instance-order", "metadata"])
def test_one_bad_frame_is_found_and_only_it_is_changed(dataset, tmp_path, fault):
    broken = posegen.inject(fault, dataset, tmp_path / "broken", frames=1, seed=3)
    pairs = list(zip(frames_of(dataset), frames_of(broken), strict=True))
    (key,) = [a.key for a, b in pairs if dict(a.members) != dict(b.members)]
    (found,) = posegen.verify(broken).faults
    assert (found.id, found.frames, found.keys) == (fault.partition(":")[0], 1, [key])
    fixed = frames_of(posegen.repair(broken, tmp_path / "fixed").path)
    assert all(dict(a.members) == dict(b.members) for (a, _), b in zip(pairs, fixed, strict=True) if a.key != key)


def test_two_faults_in_different_frames(dataset, tmp_path):
    first = posegen.inject("inverse-pose", dataset, tmp_path / "a", frames=3, seed=1)
    both = posegen.inject("image-flip", first, tmp_path / "b", frames=2, seed=4)
    assert {(f.id, f.frames) for f in posegen.verify(both).faults} == {("inverse-pose", 3), ("image-flip", 2)}
    assert posegen.repair(both, tmp_path / "fixed").report.ok


@pytest.mark.parametrize("fault", ["stale-frame", "wrong-object", "model-frame"])
def test_workers_write_the_same_copies(tmp_path, fault):
    clean = posegen.build(
        objects="puck,bracket", n=14, shard_size=2, size="320x240", workers=1, out=tmp_path / "a"
    ).path
    digests = []
    for workers in (1, 2):
        broken = posegen.inject(fault, clean, tmp_path / f"broken{workers}", workers=workers)
        fixed = posegen.repair(broken, tmp_path / f"fixed{workers}", workers=workers)
        assert fixed.undone[0].id == fault.partition(":")[0]
        digests.append([(folder / "manifest.json").read_text() for folder in (broken, fixed.path)])
    assert digests[0] == digests[1]


def test_a_unit_and_a_convention_at_once(dataset, tmp_path):
    both = posegen.inject("units", posegen.inject("camera-axes", dataset, tmp_path / "a"), tmp_path / "b")
    message = posegen.verify(both).faults[0].message
    assert "metres" in message and ",," not in message
    assert np.abs(posed_models(posegen.repair(both, tmp_path / "fixed").path) - posed_models(dataset)).max() < 1e-9


def test_poses_and_models_in_metres_are_not_blamed_on_the_depth(dataset, tmp_path):
    scaled = posegen.inject("units:models-in-metres", posegen.inject("units", dataset, tmp_path / "a"), tmp_path / "b")
    assert [fault.id for fault in posegen.verify(scaled).faults] == ["units"]
    assert np.abs(posed_models(posegen.repair(scaled, tmp_path / "fixed").path) - posed_models(dataset)).max() < 1e-8


def test_the_commands(dataset, tmp_path):
    assert run("inject", "transposed-rotation", dataset, tmp_path / "a").exit_code == 0
    checked = run("verify", tmp_path / "a")
    assert checked.exit_code == 1 and "stored transposed in 20 of 20 frames" in checked.stdout
    assert run("repair", tmp_path / "a", tmp_path / "b").exit_code == 0
    assert run("repair", tmp_path / "a", tmp_path / "b").exit_code == 2
    assert run("repair", tmp_path / "a", tmp_path / "a/inside").exit_code == 2
    assert "camera-axes" in run("inject", "nonsense", dataset, tmp_path / "c").stderr


def test_a_camera_among_the_parts_of_a_model_is_no_fault(tmp_path):
    views = {"distance": (0.05, 0.07), "fov": 100}
    data = posegen.build(objects="bracket", n=10, size="163x125", views=views, workers=1, out=tmp_path / "near").path
    assert posegen.verify(data, profile="synthetic").verdict == "verified"
    assert posegen.verify(posegen.inject("units", data, tmp_path / "metres")).faults[0].id == "units"
