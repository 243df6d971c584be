"""`posegen.record`: the scripted policy's episodes as a LeRobotDataset."""

import itertools
from pathlib import Path

from posegen.data.dataset import PathArg
from posegen.errors import InputError
from posegen.pushing import suites
from posegen.pushing.task.scripted import ScriptedPolicy
from posegen.pushing.task.simulation import STEPS
from posegen.runtime.progress import bar
from posegen.runtime.staging import check_folder, staged

_MAX_FAILURES = 20  # in a row


def record(
    out: PathArg, *, episodes: int = 50, seed: int = 1_000_000, tracker: str = "centroid", progress: bool = False
) -> Path:
    """Record successful episodes, from this seed on. The default lies beyond the seeds that evaluations use."""
    check_folder(Path(out))
    try:
        from lerobot.datasets.lerobot_dataset import LeRobotDataset
    except ImportError:
        raise InputError("recording needs LeRobot. On Python 3.12 or later, run `pip install '.[lerobot]'`.") from None
    env, policy, settings = suites.CanonicalEnv(tracker=tracker), ScriptedPolicy(), suites.sim_settings()
    image = f"observation.images.{suites.CAMERA}"
    vectors = {
        "observation.state": suites.STATE_NAMES,
        "observation.environment_state": suites.ENVIRONMENT_NAMES,
        "action": settings["action_names"],
    }
    features = {key: {"dtype": "float32", "shape": (len(names),), "names": names} for key, names in vectors.items()}
    shape = env.reset()[0]["pixels"][suites.CAMERA].shape
    features[image] = {"dtype": "video", "shape": shape, "names": ["height", "width", "channels"]}
    seeds = itertools.count(seed)

    def demonstration() -> list[dict[str, object]]:
        for _ in range(_MAX_FAILURES):
            (seen, info), frames = env.reset(seed=next(seeds)), []
            for _ in range(STEPS):
                state = seen["agent_pos"], seen["environment_state"]
                action = policy(suites.by_name(*state))
                frames.append(dict(zip(vectors, (*state, action), strict=True)))
                frames[-1] |= {image: seen["pixels"][suites.CAMERA], "task": env.task_description}
                seen, *_, info = env.step(action)
            if info["is_success"]:
                return frames
        raise InputError(f"{_MAX_FAILURES} episodes in a row failed with the tracker {tracker}. Choose another.")

    with staged(Path(out)) as draft:
        draft.rmdir()  # LeRobot makes it.
        dataset = LeRobotDataset.create("posegen/push", settings["fps"], features, draft, settings["robot_type"])
        for _ in bar(range(episodes), "recording", episodes, "episode", progress):
            for frame in demonstration():
                dataset.add_frame(frame)
            dataset.save_episode()
        dataset.finalize()
    return Path(out)
