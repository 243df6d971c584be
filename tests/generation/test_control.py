from collections import Counter

import numpy as np
import pytest
import trimesh
from support import chiral_part

import posegen
from posegen.exports import FORMATS

SMALL = {"size": "128x96", "workers": 1}
BARE = {"placement": {"distractors": 0}}


def test_each_object_has_its_own_copies_and_material():
    block = {"source": "block", "copies": [2, 3], "colour": [[0.2, 0, 0], [0.8, 0, 0]], "roughness": [0.3, 0.4]}
    objects = [block, {"source": "puck", "metallic": [0.5, 0.7]}, {"source": "cone", "copies": 0}]
    frames = list(posegen.stream(objects=objects, n=8, sequence={"frames": 1}, **SMALL))
    counts = [Counter(entry["name"] for entry in frame.meta["instances"]) for frame in frames]
    assert {(count["block"], count["puck"], count["cone"]) for count in counts} == {(2, 1, 0), (3, 1, 0)}
    entries = [entry for frame in frames for entry in frame.meta["instances"]]
    blocks, pucks = ([entry["material"] for entry in entries if entry["name"] == name] for name in ("block", "puck"))
    assert all(0.3 <= m["roughness"] <= 0.4 and 0.2 <= m["colour"][0] <= 0.8 and not m["colour"][1] for m in blocks)
    assert np.ptp([m["colour"][0] for m in blocks]) > 0.3
    assert len({m["metallic"] for m in pucks if 0.5 <= m["metallic"] <= 0.7}) == 8


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"objects": [{"source": "puck", "roughness": [0.9, 0.1]}]}, "runs backwards"),
        ({"objects": [{"source": "puck", "colour": [0.1, 0.2]}]}, "two such colours"),
        ({"distractors": "3"}, "placement.distractors"),
        ({"distractors": "cone", **BARE}, "is 0"),
        ({"distractors": "puck"}, "resembles a labelled object"),
        ({"lighting": {"count": [0, 2], "environment": 0}}, "would be black"),
        ({"occlusion": {"share": 0.5}}, "occlusion.mesh"),
    ],
)
def test_bad_controls_are_refused(keys, message):
    with pytest.raises(posegen.InputError, match=message):
        list(posegen.stream(n=1, **({"objects": "puck"} | SMALL | keys)))


def test_own_distractors_appear_but_twins_do_not(tmp_path, caplog):
    (clutter := tmp_path / "clutter").mkdir()
    chiral_part().export(tmp_path / "part.stl")
    twin = chiral_part().apply_scale(1.1).apply_transform(trimesh.transformations.euler_matrix(0.4, 1, 2))
    for name, mesh, colour in (("twin", twin, [255, 0, 0]), ("brick", trimesh.creation.box([50] * 3), [0, 255, 0])):
        mesh.visual.vertex_colors = colour
        mesh.export(clutter / f"{name}.ply")
    objects = [{"source": tmp_path / "part.stl", "colour": [0, 0, 1], "symmetries": "none"}]
    keys = {"objects": objects, "units": "mm", "distractors": clutter, "placement": {"distractors": 3}, **SMALL}
    posegen.build(n=5, out=tmp_path / "d", **keys)
    assert "twin (like part)" in caplog.text and "brick" not in caplog.text
    frames = posegen.load(tmp_path / "d")
    pixels = np.array([frame.rgb for frame in frames]).reshape(-1, 3).astype(int)
    assert (pixels[:, 1] > 4 * pixels[:, [0, 2]].max(axis=1) + 40).sum() > 200
    assert [model.name for model in frames.models()] == ["part"]
    trimesh.creation.box([50, 50, 60]).export(clutter / "brick.ply")
    with pytest.raises(posegen.InputError, match="distractor meshes changed"):
        posegen.build(n=10, out=tmp_path / "d", **keys)


@pytest.fixture(scope="module")
def half_empty(tmp_path_factory):
    out = tmp_path_factory.mktemp("empty") / "d"
    posegen.build(objects="block", empty=0.5, n=8, shard_size=2, views={"per_scene": 2}, out=out, **BARE, **SMALL)
    return out


def test_a_share_of_the_frames_is_empty(half_empty, tmp_path):
    assert sorted(len(frame.instances) for frame in posegen.load(half_empty)) == [0] * 4 + [1] * 4
    assert posegen.verify(half_empty, workers=1).ok
    assert posegen.view(half_empty, tmp_path / "view.html").is_file()


def test_a_build_of_negatives_alone_verifies_and_exports(tmp_path):
    posegen.build(objects="block", empty=1, n=2, out=tmp_path / "d", **BARE, **SMALL)
    assert posegen.verify(tmp_path / "d", workers=1).verdict == "verified"
    exported = posegen.export("bop", tmp_path / "d", tmp_path / "bop", workers=1).path
    report = posegen.verify(exported, workers=1)  # Nothing there says that labels are not simply missing.
    assert report.verdict == "unchecked" and "No frame lists an instance." in report.notes


@pytest.mark.parametrize("name", FORMATS)
def test_exports_take_empty_frames(half_empty, tmp_path, name):
    done = posegen.export(name, half_empty, tmp_path / "out", workers=1)
    assert sum(done.frames.values()) == 8
    if name.startswith("yolo"):
        labels = [path.read_text() for path in done.path.glob("labels/*/*.txt")]
        assert len(labels) == 8 and labels.count("") == 4
    elif name in ("bop", "dope"):
        assert sorted(len(frame.instances) for frame in posegen.load(done.path)) == [0] * 4 + [1] * 4


def test_an_occluder_hides_a_share_within_the_range(tmp_path):
    chiral_part().apply_scale(1.5).export(tmp_path / "gripper.stl")
    occlusion = {"mesh": tmp_path / "gripper.stl", "units": "mm", "share": 0.5, "hidden": [0.3, 0.5]}
    frames = list(posegen.stream(objects="puck,block", occlusion=occlusion, n=20, **SMALL))
    fractions = [
        instance.visib_fract
        for frame in frames
        for instance in frame.instances
        if instance.instance_id == frame.meta.get("occluder", {}).get("instance_id")
    ]
    assert len(fractions) == 10 and 0.5 <= min(fractions) < max(fractions) <= 0.7
