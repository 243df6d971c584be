"""The baselines of commands.py that run one of posegen's parts with nothing around it: `bare.py JOB COUNT OUT`."""

import os
import sys
from functools import cache
from typing import Any

import numpy as np

import posegen

os.environ.setdefault("MUJOCO_GL", "egl")


def _network(crops: int, training: bool) -> None:
    import torch

    from posegen.estimator.crops import SIDE
    from posegen.estimator.device import start_torch
    from posegen.estimator.network import Network

    start_torch("cpu")
    network = Network(2, [2, 2, 2], False).to(memory_format=torch.channels_last).train(training)
    for module in network.backbone.early:
        module.requires_grad_(False)
    optimiser = torch.optim.AdamW(network.parameters()) if training else None
    rgb, slots = torch.rand(32, SIDE, SIDE, 3).permute(0, 3, 1, 2), torch.zeros(32, dtype=torch.int64)
    with torch.set_grad_enabled(training):
        for _ in range(crops // 32):
            output = network(rgb, torch.rand(32, 4), None, slots)
            if optimiser:
                output.square().mean().backward()
                optimiser.step()
                optimiser.zero_grad()


def train(steps: int, out: str) -> None:
    """The network and AdamW on one batch of noise."""
    _network(32 * steps, True)


def predict(boxes: int, out: str) -> None:
    """The network on four crops of noise for each box."""
    _network(4 * boxes, False)


def _drawing_with_mujoco() -> Any:
    """The scripted policy, in a process whose environments now draw with `mujoco.Renderer` at its cheapest."""
    import mujoco

    from posegen.generation.objects.arm import push_scene
    from posegen.pushing.camera import Exposure
    from posegen.pushing.task.scripted import ScriptedPolicy

    @cache
    def renderer() -> Any:
        model = push_scene().spec.copy().compile()
        model.vis.quality.offsamples = model.vis.quality.shadowsize = 0
        model.vis.global_.offwidth, model.vis.global_.offheight = 320, 240
        found = mujoco.Renderer(model, 240, 320)
        found.scene.flags[[int(mujoco.mjtRndFlag.mjRND_SHADOW), int(mujoco.mjtRndFlag.mjRND_REFLECTION)]] = 0
        return found

    def geometry(exposure: Exposure) -> tuple[Any, Any]:
        if exposure._camera.covered:
            return np.zeros((240, 320)), np.zeros((240, 320))
        simulation, drawing = exposure._camera.simulation, renderer()
        drawing.update_scene(simulation.data, "overview")
        drawing.enable_depth_rendering()
        depth = drawing.render()
        drawing.enable_segmentation_rendering()
        ids = drawing.render()
        return depth, np.asarray((ids[..., 0] == simulation.puck_geom) & (ids[..., 1] == int(mujoco.mjtObj.mjOBJ_GEOM)))

    vars(Exposure)["_geometry"].func = geometry
    return ScriptedPolicy()


def push(episodes: int, out: str) -> None:
    posegen.push(policy=_drawing_with_mujoco, reference=True, episodes=episodes)


def check_push(_: int, out: str) -> None:
    posegen.check_push(policy=_drawing_with_mujoco)


def record(episodes: int, out: str) -> None:
    """LeRobot's writer, given one frame over and over."""
    from lerobot.datasets.lerobot_dataset import LeRobotDataset

    image = posegen.PushEnv("pixels").reset(seed=0)[0]["image"]
    features = {"observation.images.x": {"dtype": "video", "shape": image.shape, "names": ["h", "w", "channels"]}}
    dataset = LeRobotDataset.create("posegen/bare", 20, features, out)
    for _ in range(episodes):
        for step in range(100):
            dataset.add_frame({"observation.images.x": np.roll(image, step, 1), "task": "Push."})
        dataset.save_episode()
    dataset.finalize()


if __name__ == "__main__":
    jobs = {job.__name__: job for job in (train, predict, push, check_push, record)}
    jobs[sys.argv[1]](int(sys.argv[2]), sys.argv[3])
