"""`posegen.record`: the scripted policy's episodes as a LeRobotDataset."""

import itertools
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from posegen.data.dataset import PathArg
from posegen.errors import InputError
from posegen.pushing import suites
from posegen.pushing.task.scripted import ScriptedPolicy
from posegen.pushing.task.simulation import STEPS
from posegen.runtime.progress import bar
from posegen.runtime.staging import check_folder, staged

_MAX_FAILURES = 20  # in a row
_IMAGE = f"observation.images.{suites.CAMERA}"


def record(
    out: PathArg, *, episodes: int = 50, seed: int = 1_000_000, tracker: str = "centroid", progress: bool = False
) -> Path:
    """Write the scripted policy's successful episodes as a LeRobotDataset, and return its folder.

    Args:
        out: A new or empty folder.
        episodes: The number of episodes to keep.
        seed: The seed of the first episode. The default lies beyond the seeds that evaluations use.
        tracker: What the puck's position comes from: "centroid", "fit", "calibrated" or "privileged".
        progress: Show a bar on standard error.
    """
    check_folder(Path(out))
    try:
        from lerobot.datasets.lerobot_dataset import LeRobotDataset
    except ImportError:
        raise InputError("recording needs LeRobot. On Python 3.12 or later, run `pip install '.[lerobot]'`.") from None
    env = suites.LeRobotPushEnv(tracker=tracker)
    settings = suites.sim_settings()
    features = _features(env, settings["action_names"])
    seeds = itertools.count(seed)
    with staged(Path(out)) as draft:
        draft.rmdir()  # LeRobot makes it.
        dataset = LeRobotDataset.create("posegen/push", settings["fps"], features, draft, settings["robot_type"])
        for _ in bar(range(episodes), "recording", episodes, "episode", progress):
            for step in _demonstration(env, seeds, tracker):
                dataset.add_frame(step)
            dataset.save_episode()
        dataset.finalize()
    return Path(out)


def _features(env: suites.LeRobotPushEnv, action_names: list[str]) -> dict[str, Any]:
    """The dataset's columns, as LeRobot describes them."""
    vectors = {suites.STATE: suites.STATE_NAMES, suites.ENVIRONMENT: suites.ENVIRONMENT_NAMES, "action": action_names}
    features = {key: {"dtype": "float32", "shape": (len(names),), "names": names} for key, names in vectors.items()}
    observation, _ = env.reset()
    shape = observation["pixels"][suites.CAMERA].shape
    features[_IMAGE] = {"dtype": "video", "shape": shape, "names": ["height", "width", "channels"]}
    return features


def _demonstration(env: suites.LeRobotPushEnv, seeds: Iterator[int], tracker: str) -> list[dict[str, Any]]:
    """Play the next seeds until an episode succeeds, and return its steps."""
    policy = ScriptedPolicy()
    for seed in itertools.islice(seeds, _MAX_FAILURES):
        observation, info = env.reset(seed=seed)
        steps = []
        for _ in range(STEPS):
            action = policy(suites.by_name(observation["agent_pos"], observation["environment_state"]))
            steps.append(
                {
                    suites.STATE: observation["agent_pos"],
                    suites.ENVIRONMENT: observation["environment_state"],
                    "action": action,
                    _IMAGE: observation["pixels"][suites.CAMERA],
                    "task": env.task_description,
                }
            )
            observation, *_, info = env.step(action)
        if info["is_success"]:
            return steps
    raise InputError(f"{_MAX_FAILURES} episodes in a row failed with the tracker {tracker}. Choose another.")
