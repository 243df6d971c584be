"""Plays an episode of the push task. The scripted policy sees the true state, so no sensing axis alters the motion."""

import numpy as np

from posegen.conditions import Condition
from posegen.generation.sampling.appearance import has_colours
from posegen.generation.sampling.layout import Layout, Request, UnplacedBody
from posegen.generation.scene import Body
from posegen.pushing.task import look
from posegen.pushing.task.scripted import ScriptedPolicy
from posegen.pushing.task.simulation import Simulation


def place(request: Request) -> Layout:
    """Record the poses of the pushed object, the arm's links and the goal's marker through one episode."""
    recipe = request.recipe
    pushed = request.labelled[0]
    assert recipe.sequence is not None and pushed.obj is not None
    simulation = Simulation(pushed.obj, Condition.parse(recipe.axis))
    simulation.reset(request.rng)
    policy = ScriptedPolicy()
    first = look.scene(simulation)
    poses = []
    meta = []
    for _ in range(recipe.sequence.frames):
        poses.append([body.T_world_obj for body in look.scene(simulation).bodies])
        meta.append({"joint_angles": simulation.joint_angles.tolist()})
        state = simulation.tool, simulation.puck, simulation.goal
        simulation.step(policy(dict(zip(policy.inputs, state, strict=True))))
    bodies = [_unplaced(body) for body in first.bodies]
    task_look = recipe.placement.task_look
    if not (task_look and has_colours(pushed.mesh)):
        bodies[0] = pushed  # whose material is drawn at random
    return Layout(
        bodies,
        np.array(poses),
        [[look.overview(request.camera)]],
        sampled={"goal": simulation.goal},
        meta=meta,
        shadowed=look.SHADOWED,
        backdrop=first if task_look else None,
    )


def _unplaced(body: Body) -> UnplacedBody:
    """A body of the task, which keeps its material."""
    return UnplacedBody(
        body.mesh,
        body.mesh.vertices,
        2 * float(np.linalg.norm(body.half)),
        body.obj,
        material=body.material,
        casts_shadow=body.casts_shadow,
        solid=body.solid,
    )
