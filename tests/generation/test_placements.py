import re
from pathlib import Path

import numpy as np
import pytest
import trimesh
from PIL import Image
from support import files, run

import posegen

CONVEYOR = re.findall(r"```python\n(.*?)```", (Path(__file__).parents[2] / "docs/placements.md").read_text(), re.S)[0]
SMALL = {"objects": "puck,block", "size": "96x72", "workers": 1}


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("conveyor.py").write_text(CONVEYOR)


def heights(frame):
    T_world_cam = np.linalg.inv(frame.T_cam_world)
    rows = [((T_world_cam @ i.T_cam_obj)[2], i.model.mesh.vertices) for i in frame.instances]
    return [(vertices @ up[:3] + up[3]).min() for up, vertices in rows]


def test_the_conveyor_carries_parts_past_a_fixed_camera():
    views = {"poses": [{"position": [0, -0.1, 0.8], "look_at": [0, 0, 0.1]}]}
    posegen.build(scene="conveyor.py:place", sequence={"frames": 3, "fps": 5}, views=views, n=3, out="d", **SMALL)
    first, _, last = posegen.load("d")
    assert heights(first) == pytest.approx([0.1, 0.1], abs=1e-5)
    moved = last.instances[0].T_cam_obj - first.instances[0].T_cam_obj
    assert np.linalg.norm(moved) == pytest.approx(0.15 * 0.4, abs=1e-5)


def test_builds_repeat_and_notice_a_changed_file():
    Path("belt_height.py").write_text("TOP = 0.1\n")
    Path("own.py").write_text(
        "import random, trimesh\nfrom belt_height import TOP\ndef place(stage):\n"
        "    stage.add_mesh('plate.stl', stage.pose(z=TOP - 0.01), units='mm')\n"
        "    return stage.settle([stage.pose(0.1 * n, random.random() / 9, 0.17) for n in range(2)])\n"
    )
    trimesh.creation.box([600, 600, 20]).export("plate.stl")
    keys = {"scene": "own.py:place", "views": {"per_scene": 1}, "shard_size": 2, **SMALL}
    posegen.build(n=2, out="a", **keys)
    posegen.build(n=4, out="a", **keys)
    posegen.build(n=4, out="b", **keys)
    assert files(Path("a")) == files(Path("b"))
    (streamed,) = posegen.stream(start=3, n=1, **keys)
    assert (streamed.rgb == posegen.load("a")[3].rgb).all()
    assert np.allclose(heights(streamed), 0.1, atol=1e-3)
    trimesh.creation.box([700, 600, 20]).export("plate.stl")
    Path("belt_height.py").write_text("TOP = 0.105\n")
    with pytest.raises(posegen.InputError, match=r"placement's code changed.*set of meshes changed"):
        posegen.build(n=6, out="a", **keys)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("return [np.eye(4)] * 2 if stage.index < 30 else 1 / 0", r"scene 30.*ZeroDivisionError at .*own.py:3"),
        ("return (", r"SyntaxError at .*own.py:3"),
        ("pass", r"own.py:2.*NoneType"),
        ("return [np.eye(4)]", r"own.py:2.*\(2, 4, 4\)"),
        ("return [np.eye(4), np.eye(4) * np.nan]", r"own.py:2.*\[1\].*NaN"),
        ("return [np.diag([1, 1, -1, 1])] * 2", r"own.py:2.*not rigid"),
        ("stage.add_box([1, 2])", r"own.py:3.*three lengths"),
        ("return [stage.pose(np.random.default_rng().random())] * 2", "two ways"),
    ],
)
def test_a_faulty_placement_stops_the_build_before_any_shard(line, message):
    Path("own.py").write_text(f"import numpy as np\ndef place(stage):\n    {line}\n")
    with pytest.raises(posegen.InputError, match=message):
        posegen.build(scene="own.py:place", n=200, shard_size=5, out="d", **SMALL)
    assert not list(Path().glob("d/*.tar"))


def test_depth_reaches_far_objects_or_says_what_to_set():
    Path("own.py").write_text("def place(stage):\n    return [stage.pose(y=9, z=1)]\n")
    views = {"poses": [{"position": [0, 0, 1], "look_at": [0, 9, 1]}], "fov": 2}
    keys = SMALL | {"objects": "block", "scene": "own.py:place", "views": views, "n": 1}
    (frame,) = posegen.stream(**keys)
    assert frame.depth[frame.instances[0].mask_visib] == pytest.approx(9, abs=0.1)
    with pytest.raises(posegen.InputError, match=r"Set output\.depth_scale = 0\.2"):
        list(posegen.stream(output={"depth_scale": 0.1}, **keys))


def test_poses_in_millimetres_give_a_warning(caplog):
    next(posegen.stream(scene="conveyor.py:place", n=1, **SMALL))
    assert not caplog.text
    Path("own.py").write_text("def place(stage):\n    return [stage.pose(x, z=20) for x in (0, 80)]\n")
    next(posegen.stream(scene="own.py:place", n=1, **SMALL))
    assert "82.5 m from the origin" in caplog.text


def test_a_preview_leaves_only_a_sheet_of_different_scenes():
    flags = "--objects", "puck", "--size", "96x72", "--workers", 1, "--out", "belt", "--preview"
    assert run("build", "--scene", "conveyor.py:place", *flags).exit_code == 0
    assert sorted(path.name for path in Path().iterdir()) == ["belt-preview.png", "conveyor.py"]
    sheet = np.array(Image.open("belt-preview.png"))
    cells = [cell for row in np.split(sheet, 3) for cell in np.split(row, 4, axis=1)]
    assert len({cell.tobytes() for cell in cells}) == 12
    Image.new("RGB", (4, 4)).save("mine.png")
    with pytest.raises(posegen.InputError, match=r"mine\.png"):
        posegen.preview(sheet="mine.png", **SMALL)
