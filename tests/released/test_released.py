"""What released versions wrote and documented still works. `make_fixture.py` wrote each archive beside this file."""

import re
import shlex
import tarfile
from pathlib import Path

import click
import gymnasium
import numpy as np
import pytest
from support import files

import posegen
from posegen.cli import cli
from posegen.conditions import PUSH_AXES
from posegen.recipe.loading import load_recipe

pytest.importorskip("torch")

from make_fixture import RECIPE, network_output


@pytest.fixture(params=sorted(Path(__file__).parent.glob("*.tar.xz")), ids=lambda path: path.name)
def release(request, tmp_path, monkeypatch):
    with tarfile.open(request.param) as archive:
        archive.extractall(tmp_path, filter="data")
    monkeypatch.chdir(tmp_path)
    return tmp_path


def examples(release, language, pages="*.md"):
    text = "".join(page.read_text() for page in sorted(release.glob(f"docs/{pages}")))
    return re.findall(rf"```{language}\n(.*?)```", text, re.DOTALL)


def test_the_dataset_verifies_loads_and_exports(release):
    assert posegen.verify("dataset").verdict == "verified"
    frames = posegen.load("dataset")
    assert len(frames) == 5
    assert {instance.name for frame in frames for instance in frame.instances} == {"puck", "block"}
    posegen.export("bop", "dataset", "exported")
    assert posegen.verify("exported").frames == 5


def test_the_dataset_extends_and_keeps_its_full_shard(release):
    before = files(release / "dataset")
    summary = posegen.build(**RECIPE, n=8, out="dataset", workers=1)
    assert (summary.frames, summary.built) == (8, 5)
    assert files(release / "dataset")["shard-000000.tar"] == before["shard-000000.tar"]
    report = posegen.verify("dataset")
    assert (report.verdict, report.frames) == ("verified", 8)


def test_a_lost_shard_of_the_dataset_is_built_again_with_the_same_labels(release):
    poses = [frame.stored.poses for frame in posegen.load("dataset")]
    (release / "dataset/shard-000000.tar").unlink()
    assert posegen.build(**RECIPE, n=5, out="dataset", workers=1).built == 3
    for before, frame in zip(poses, posegen.load("dataset"), strict=True):
        assert frame.stored.poses[:, :3, 3] == pytest.approx(before[:, :3, 3], abs=0.005)


def test_the_checkpoint_computes_what_it_did(release):
    """Some processors run the network in 16 bits, and others in 32."""
    expected = np.load("output.npy")
    assert np.abs(network_output(release / "model.safetensors") - expected).max() < 0.2 * expected.std()


def test_the_checkpoint_predicts_and_resumes(release):
    posegen.predict("model.safetensors", "dataset", out="poses.csv", workers=1)
    assert Path("poses.csv").read_text().startswith("scene_id,im_id,obj_id,score,R,t,time\n")
    trained = posegen.train("dataset", out="model.safetensors", steps=4, backbone="none", depth=True)
    assert trained.steps == 4 and sum(trained.examples.values()) == 4 * 32
    assert trained.resumed_at == 2


def test_the_python_examples_run(release, monkeypatch):
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    monkeypatch.setenv("HF_HOME", str(release / "hub"))
    scope = {}
    exec("\n".join(examples(release, "python", "python.md")), scope)
    assert scope["batch"]["rgb"].shape == (8, 3, 240, 320)
    assert (release / "exports/yolo/data.yaml").is_file()
    exec(examples(release, "python", "push.md")[0], scope)
    assert posegen.push(policy=scope["make"], axis="nominal", episodes=1).ok


def test_the_recipes_load(release):
    Path("head_camera.yaml").write_text("{fx: 500, fy: 500, cx: 320, cy: 240, width: 640, height: 480}")
    recipes = examples(release, "toml")
    assert recipes
    for text in recipes:
        Path("recipe.toml").write_text(text)
        assert load_recipe("recipe.toml").objects


def test_the_commands_are_understood(release):
    lines = "".join(examples(release, "sh")).replace("\\\n", "").splitlines()
    commands = [shlex.split(line, comments=True)[1:] for line in lines if line.startswith("posegen ")]
    assert len(commands) > 30
    for name, *arguments in commands:
        assert isinstance(cli.commands[name].make_context(name, arguments), click.Context)


def test_the_documented_names_are_there():
    assert posegen.conditions.PUSH_AXES is PUSH_AXES and "tilt" in PUSH_AXES
    environment = gymnasium.make("posegen.pushing:posegen/Push-v0")
    assert isinstance(environment.unwrapped, posegen.PushEnv)
    assert "puck_position" in environment.reset(seed=0)[0]
