"""Plays an episode of the push task. The scripted policy sees the true state, so no sensing axis alters the motion."""

import numpy as np

from posegen.conditions import Condition
from posegen.generation.sampling.layout import Layout, Request, UnplacedBody
from posegen.pushing.task import look
from posegen.pushing.task.scripted import ScriptedPolicy
from posegen.pushing.task.simulation import Simulation


def place(request: Request) -> Layout:
    recipe, pushed = request.recipe, request.objects[0]
    assert recipe.sequence is not None and pushed.model is not None
    simulation, policy = Simulation(pushed.model, Condition.parse(recipe.axis)), ScriptedPolicy()
    simulation.reset(request.rng)
    first, poses, meta = look.scene(simulation), [], []
    for _ in range(recipe.sequence.frames):
        poses.append([body.T_world_obj for body in look.scene(simulation).bodies])
        meta.append({"joint_angles": simulation.joint_angles.tolist()})
        state = simulation.tool, simulation.puck, simulation.goal
        simulation.step(policy(dict(zip(policy.inputs, state, strict=True))))
    items = [UnplacedBody.from_body(body) for body in first.bodies]
    own = recipe.placement.task_look
    return Layout(
        items if own and pushed.drawable.has_colours else [pushed, *items[1:]],
        np.array(poses),
        [[look.overview(request.camera)]],
        sampled={"goal": simulation.goal},
        meta=meta,
        shadowed=look.SHADOWED,
        backdrop=first if own else None,
    )
