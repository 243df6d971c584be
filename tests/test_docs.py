import re
from pathlib import Path

import pytest
import trimesh
from support import run

import posegen
from posegen.cli import cli
from posegen.recipe.loading import load_recipe
from posegen.validation.fault_list import FAULTS

ROOT = Path(__file__).parent.parent


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text(), re.DOTALL)


def test_the_python_examples_run_in_order(tmp_path, monkeypatch):
    pytest.importorskip("torch")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    monkeypatch.setenv("HF_HOME", str(tmp_path / "hub"))
    pages = [page for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")] if blocks(page, "python")]
    assert sorted(page.name for page in pages) == ["exports.md", "layouts.md", "placements.md", "push.md", "python.md"]
    exec("\n".join(blocks(ROOT / "docs/python.md", "python")), scope := {})
    assert scope["depth_mm"].max() > 300 and scope["batch"]["rgb"].shape == (8, 3, 240, 320)
    assert len(scope["rows"]["train"]) == 40
    assert (tmp_path / "exports/yolo/data.yaml").is_file()


def test_the_example_of_frames_from_arrays_runs(dataset, tmp_path, monkeypatch):
    def my_reader():
        for frame in posegen.load(dataset)[:3]:
            shown = [instance for instance in frame.instances if instance.obj_id in (1, 2)]
            poses, obj_ids, masks = zip(*((i.T_cam_obj, i.obj_id, i.mask_visib) for i in shown), strict=True)
            yield frame.rgb, frame.K, poses, obj_ids, frame.depth, masks

    monkeypatch.chdir(tmp_path)
    first, second, _ = (model.mesh for model in posegen.load(dataset).models())
    trimesh.Trimesh(first.vertices * 1000, first.faces).export("bracket.stl")
    scope = {"posegen": posegen, "my_reader": my_reader, "vertices": second.vertices, "faces": second.faces}
    exec("\n".join(blocks(ROOT / "docs/layouts.md", "python")), scope)
    assert posegen.verify("my-shards", workers=1).ok


def test_the_reference_lists_the_api():
    listed = re.findall(r"^\| `(\w+)", (ROOT / "docs/api.md").read_text(), re.MULTILINE)
    assert sorted(listed) == sorted(posegen.__all__) == [name for name in dir(posegen) if name != "__version__"]
    assert all(getattr(posegen, name).__doc__ for name in listed)


def test_the_help_lists_every_command_and_explains_every_option():
    text = " ".join(run("--help").output.split())
    for name, command in cli.commands.items():
        assert f"{name} {command.help.splitlines()[0]}" in text
        assert all(option.help for option in command.params if option.param_type_name == "option")
    assert all(fault in run("inject", "--help").output for fault in FAULTS)


def test_the_example_policy_runs():
    exec(blocks(ROOT / "docs/push.md", "python")[0], scope := {})
    report = posegen.push(policy=scope["make"], axis="instruction=paraphrase", episodes=1)
    assert report.ok and [row.data["n_episodes"] for row in report.rows] == [1, 1, 1]


def test_the_toml_examples_are_recipes(tmp_path):
    (tmp_path / "head_camera.yaml").write_text("{fx: 500, fy: 500, cx: 320, cy: 240, width: 640, height: 480}")
    for text in (text for page in ROOT.glob("docs/*.md") for text in blocks(page, "toml")):
        (tmp_path / "recipe.toml").write_text(text)
        assert load_recipe(tmp_path / "recipe.toml").objects
