import layout_samples as samples
import numpy as np
import pytest
import trimesh
from support import as_scenewise, members_of

import posegen
from posegen import write


def arrays_of(frame):
    return {
        "rgb": frame.rgb,
        "K": frame.K,
        "poses": [instance.T_cam_obj for instance in frame.instances],
        "obj_ids": [instance.obj_id for instance in frame.instances],
        "depth": frame.depth,
        "masks": [instance.mask_visib for instance in frame.instances],
        "T_cam_world": frame.T_cam_world,
    }


@pytest.fixture(scope="module")
def truth(dataset):
    return posegen.load(dataset)[:5]


def frames_from(truth, **changes):
    return (posegen.Frame.from_arrays(**arrays_of(frame) | changes) for frame in truth)


def test_arrays_become_shards_that_verify_load_and_export(truth, dataset, tmp_path):
    puck, block, bracket = posegen.load(dataset).models()
    samples.put_mesh(tmp_path / "block.stl", block, 1000)
    models = {1: (puck.mesh.vertices, puck.mesh.faces), 2: tmp_path / "block.stl"}
    models[3] = trimesh.Trimesh(bracket.mesh.vertices, bracket.mesh.faces)
    out = write(frames_from(truth), tmp_path / "out", models=models, shard_size=2)
    assert len(list(out.glob("*.tar"))) == 3
    report = posegen.verify(out, workers=1)
    assert (report.verdict, report.profile) == ("consistent", "synthetic")
    for place, (frame, true) in enumerate(zip(posegen.load(out), truth, strict=True)):
        assert frame.key == f"000000_{place:06d}"
        for name, value in arrays_of(frame).items():
            assert np.allclose(value, arrays_of(true)[name], atol=1e-4), name
    assert posegen.export("coco", out, tmp_path / "coco", workers=1).frames == {"train": 5}


def test_wrong_labels_are_written_and_then_caught(truth, dataset, tmp_path):
    arrays = arrays_of(truth[0])
    arrays["poses"] = np.array(arrays["poses"])
    arrays["poses"][0, 0, 3] += 0.02
    frames = [posegen.Frame.from_arrays(**arrays, key="4_2"), *frames_from(truth[1:])]
    report = posegen.verify(iter(frames), models=dataset / "models", html=tmp_path / "report.html", workers=1)
    assert report.faults[0].keys == ["000004_000002"] and "000004_000002" in (tmp_path / "report.html").read_text()
    assert posegen.verify(frames[1], models=dataset / "models").ok
    with pytest.raises(posegen.InputError, match="go with frames"):
        posegen.verify(dataset, units="mm")


def test_frames_may_differ_in_what_they_have(truth, dataset, tmp_path):
    nothing = {"poses": [], "obj_ids": [], "masks": []}
    frames = [*frames_from(truth[:2]), *frames_from(truth[2:4], masks=None), *frames_from(truth[4:], **nothing)]
    assert posegen.verify(write(frames, tmp_path / "out", models=dataset / "models"), workers=1).ok


def test_loaded_frames_bring_their_models(dataset, tmp_path):
    out = write(posegen.load(as_scenewise(dataset, tmp_path / "bop")), tmp_path / "out")
    assert not any("/" in name for name, _ in members_of(out / "shard-000000.tar"))
    assert posegen.verify(out, workers=1).verdict == "verified"
    assert posegen.load(out).models()[0].symmetries.continuous


def test_the_arrays_are_copied_and_whole_millimetres_stay_whole(truth):
    arrays = arrays_of(truth[0]) | {"rgb": truth[0].rgb.copy(), "depth": np.full((240, 320), 0.523, np.float32)}
    arrays["depth"][0, :2] = np.nan, np.inf
    frame = posegen.Frame.from_arrays(**arrays)
    arrays["rgb"][:] = 0
    assert (frame.rgb == truth[0].rgb).all()
    assert frame.stored.stored_depth[0, :3].tolist() == [0, 0, 523]


@pytest.mark.parametrize(
    "name, change, cause",
    [
        ("rgb", lambda rgb: rgb / 255, "uint8"),
        ("rgb", lambda rgb: rgb.transpose(2, 0, 1), r"\(H, W, 3\)"),
        ("K", np.transpose, "fx, 0, cx"),
        ("poses", lambda poses: [T.T for T in poses], "transpose"),
        ("poses", lambda poses: poses[1:], "each of obj_ids"),
        ("poses", lambda poses: np.array(poses) * np.nan, "NaN"),
        ("obj_ids", lambda ids: ["puck"] * len(ids), "numbers"),
        ("obj_ids", lambda ids: [-1] * len(ids), "whole numbers"),
        ("depth", lambda depth: depth.astype(np.uint16), "metres"),
        ("depth", np.transpose, "as rgb does"),
        ("masks", lambda masks: masks[0], "each of obj_ids"),
        ("masks", lambda masks: np.random.default_rng(0).random(np.shape(masks)), "threshold"),
        ("key", lambda _: "../x", "scene"),
    ],
)
def test_wrong_arrays_are_named(name, change, cause, truth):
    arrays = arrays_of(truth[0])
    with pytest.raises(posegen.InputError, match=f"{name}.*{cause}"):
        posegen.Frame.from_arrays(**arrays | {name: change(arrays.get(name))})


def test_a_failed_write_leaves_nothing(truth, dataset, tmp_path):
    puck = posegen.load(dataset).models()[0]
    samples.put_mesh(tmp_path / "cm/a.obj", puck, 100)
    cases = [
        ([], None, "no frames"),
        ([{}], None, "from_arrays"),
        (frames_from(truth, key="1_1"), None, "two frames"),
        (frames_from(truth), {1: puck.mesh}, "only the ids 1"),
        (frames_from(truth), {1: tmp_path / "cm/a.obj"}, "units="),
        (frames_from(truth), {1: (puck.mesh.vertices, puck.mesh.faces + 1)}, "from 0"),
    ]
    for frames, models, cause in cases:
        with pytest.raises(posegen.InputError, match=cause):
            write(frames, tmp_path / "out", models=models)
        assert [path.name for path in tmp_path.iterdir()] == ["cm"]
    out = write(
        frames_from(truth), tmp_path / "out", models=dict.fromkeys((1, 2, 3), tmp_path / "cm/a.obj"), units="cm"
    )
    assert posegen.load(out).models()[0].diameter == pytest.approx(puck.diameter, rel=1e-4)
