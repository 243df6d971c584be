"""These need LeRobot, and so Python 3.12. `.ci/lerobot` makes such an environment and runs them."""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import posegen

os.environ |= {"HF_HUB_OFFLINE": "1", "HF_HUB_DISABLE_TELEMETRY": "1", "WANDB_MODE": "disabled"}
lerobot_dataset = pytest.importorskip("lerobot.datasets.lerobot_dataset")


def test_lerobot_reads_a_recording(tmp_path):
    root = posegen.record(tmp_path / "episodes", episodes=2)
    dataset = lerobot_dataset.LeRobotDataset("posegen/push", root, video_backend="pyav")
    assert (dataset.num_episodes, len(dataset)) == (2, 200)
    last = dataset[199]
    assert last["observation.images.overview"].shape == (3, 240, 320)
    puck, goal = last["observation.environment_state"].numpy().reshape(2, 2)
    assert np.linalg.norm(puck - goal) < 0.05


def test_lerobot_eval_plays_the_same_episodes_as_push(tmp_path):
    command = [
        Path(sys.executable).with_name("lerobot-eval"),
        "--env.discover_packages_path=posegen.lerobot",
        "--env.type=posegen",
        "--env.axis=nominal tilt=2",
        "--policy.type=posegen_scripted",
        "--policy.device=cpu",
        "--eval.n_episodes=1",
        "--eval.batch_size=1",
        f"--output_dir={tmp_path / 'eval'}",
    ]
    subprocess.run(command, check=True, cwd=tmp_path)
    tasks = json.loads((tmp_path / "eval/eval_info.json").read_text())["per_task"]
    successes = {task["task_group"]: [e["success"] for e in task["metrics"]["per_episode"]] for task in tasks}

    rows = posegen.push(axis="tilt=2", episodes=1, seed=1000, workers=1).rows
    native = {row.condition.axis: row.data["successes"] for row in rows if row.subject == "centroid"}
    assert successes == native == {"nominal": [True], "tilt": [False]}
