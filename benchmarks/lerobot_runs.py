"""Runs the benchmark under LeRobot's own commands: locally, served, and with a briefly trained ACT checkpoint."""

import argparse
import json
import os
import subprocess
import sys
from importlib import metadata
from pathlib import Path
from typing import Any

import posegen
from posegen.lerobot import FOLDER

AXES = "nominal tilt=1,2 mass=0.8"
PLUGIN = ["--env.discover_packages_path=posegen.lerobot", "--env.type=posegen", "--policy.device=cpu"]
SMOKE_STEPS = 20


def command(name: str, *arguments: object) -> list[str]:
    return [str(Path(sys.executable).with_name(name)), *map(str, arguments)]


def evaluate(out: Path, episodes: int, *arguments: object) -> dict[tuple[str, int], list[Any]]:
    """Each task's episodes."""
    sizes = f"--eval.n_episodes={episodes}", f"--eval.batch_size={min(episodes, 2)}"
    subprocess.run(command("lerobot-eval", *PLUGIN, *sizes, f"--output_dir={out}", *arguments), check=True)
    tasks = json.loads((out / "eval_info.json").read_text())["per_task"]
    return {(task["task_group"], task["task_id"]): task["metrics"]["per_episode"] for task in tasks}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path)
    parser.add_argument("--episodes", type=int, default=50)
    parser.add_argument("--port", type=int, default=7448)
    given = parser.parse_args()
    out, scripted, endpoint = given.out, "--policy.type=posegen_scripted", f"tcp/127.0.0.1:{given.port}"
    os.environ |= {"HF_HUB_OFFLINE": "1", "HF_HUB_DISABLE_TELEMETRY": "1"}

    native = posegen.push(axis=AXES.split(), episodes=given.episodes, seed=1000).rows[1:]
    local = evaluate(out / "local", given.episodes, scripted, f"--env.axis={AXES}")
    options = f"--sim.kwargs={json.dumps({'make_env_kwargs': {'axis': AXES}})}"
    serve = f"--envhub={FOLDER}", "--trust_remote_code=true", "--deployment=posegen", options
    with subprocess.Popen(command("lerobot-env-server", *serve, f"--zenoh.listen_endpoints=[{endpoint}]")) as server:
        try:
            reach = f"--env.server.endpoint={endpoint}", "--env.server.handshake_timeout_s=60"
            served = evaluate(out / "served", given.episodes, scripted, *reach)
        finally:
            server.terminate()

    dataset = f"--dataset.root={posegen.record(out / 'episodes', episodes=4)}", "--dataset.repo_id=posegen/push"
    act = "--policy.type=act", "--policy.device=cpu", "--policy.push_to_hub=false", "--trackio.enable=false"
    small = "--policy.pretrained_backbone_weights=null", "--policy.chunk_size=10", "--policy.n_action_steps=10"
    steps = "--steps=5", "--batch_size=2", "--num_workers=0", f"--output_dir={out / 'act'}"
    subprocess.run(command("lerobot-train", *dataset, *act, *small, *steps), check=True)
    checkpoint = out / "act/checkpoints/last/pretrained_model"
    capped = f"--policy.path={checkpoint}", "--env.axis=nominal", f"--eval.max_episode_steps={SMOKE_STEPS}"
    smoke = evaluate(out / "smoke", 2, *capped)
    mark = {"smoke": True, "checkpoint": str(checkpoint.resolve()), "max_episode_steps": SMOKE_STEPS}
    mark |= {name: metadata.version(name) for name in ("posegen", "lerobot")}
    (out / "smoke/smoke.json").write_text(json.dumps(mark, indent=1))

    agree = local == served
    for row, episodes in zip(native, local.values(), strict=True):
        same = [episode["success"] for episode in episodes] == row.data["successes"]
        print(f"{row.condition}: {row.cells['count']} in posegen push, {row.score}; the same seed by seed: {same}")
        agree &= same
    print(f"served and local episodes agree, rewards and metrics too: {local == served}")
    print(f"smoke run, not a score: ACT played {len(smoke['nominal', 0])} episodes of {SMOKE_STEPS} steps")
    sys.exit(not agree)


if __name__ == "__main__":
    main()
