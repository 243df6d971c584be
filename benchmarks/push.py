"""Times the reference table, and the same episodes with depth and segmentation from `mujoco.Renderer`."""

import argparse
import os
from functools import cache, partial
from typing import Any

from measure import measure

import posegen

os.environ.setdefault("MUJOCO_GL", "egl")


def install(samples: int) -> None:
    """Make this process's environments draw with MuJoCo's renderer. Shadows and reflections are off."""
    import mujoco
    import numpy as np

    from posegen.pushing.camera import Exposure
    from posegen.task.arm import setting

    @cache
    def renderer() -> Any:
        model = setting().spec.copy().compile()
        model.vis.quality.offsamples, model.vis.quality.shadowsize = samples, 0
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


def scripted(samples: int) -> Any:
    from posegen.task.scripted import ScriptedPolicy

    install(samples)
    return ScriptedPolicy()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--episodes", type=int, default=50)
    parser.add_argument("--table", type=int, metavar="SAMPLES", help="Only print MuJoCo's table, multisampled so.")
    given = parser.parse_args()
    if given.table is not None:
        print(posegen.push(policy=partial(scripted, given.table), reference=True, episodes=given.episodes))
        return
    ours = measure("-m", "posegen", "push", "--reference", "--episodes", given.episodes)
    theirs = measure(__file__, "--table", 0, "--episodes", given.episodes)
    print(f"posegen {ours.seconds:.1f} s, mujoco.Renderer {theirs.seconds:.1f} s: {ours.seconds / theirs.seconds:.2f}")


if __name__ == "__main__":
    main()
