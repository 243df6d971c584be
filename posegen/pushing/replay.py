"""Pictures of an episode that failed."""

import cv2
import numpy as np

from posegen.evaluation.table import Exhibit
from posegen.generation.labels import camera_pose
from posegen.generation.rendering.renderer import render
from posegen.geometry.arrays import Array
from posegen.geometry.camera import Camera, intrinsics, project
from posegen.geometry.transforms import transform
from posegen.pushing.episodes import Episode, Trial
from posegen.pushing.task import look
from posegen.pushing.task.simulation import PERIOD, TOLERANCE

_PICTURES = 6
_CLOSE_UP = Camera(intrinsics(1400, 1400, 280, 190), 640, 480)
_TRUE, _TOLD = (255, 255, 255), (220, 0, 200)


def exhibit(trial: Trial, episode: Episode) -> Exhibit:
    assert episode.states is not None
    env, states, pictures = trial.make_env(), episode.states, {}
    simulation, view = env.simulation, look.overview(_CLOSE_UP)
    simulation.goal = episode.goal
    for step in np.linspace(0, len(states) - 1, _PICTURES).astype(int):
        simulation.data.qpos[:] = states[step, :-2]
        simulation.refresh()
        picture = np.ascontiguousarray(render(look.scene(simulation), view).rgbx[..., :3])
        for path, colour in ((states[: step + 1, -9:-7], _TRUE), (states[: step + 1, -2:], _TOLD)):
            points = np.column_stack([path, np.full(len(path), 2 * states[0, -7])])  # on the puck's top
            _draw(picture, project(transform(camera_pose(view), points), _CLOSE_UP.K), colour)
        pictures[f"{step * PERIOD:.1f} s: {1000 * simulation.distance:.0f} mm from the goal"] = picture
    text = (
        f"{trial.condition}, seed {episode.seed}. Success needs the puck within {1000 * TOLERANCE:.0f} mm of the green "
        "goal at the end. White is its true path, and magenta the path that a tracker reported."
    )
    return Exhibit("A failing episode", text, pictures)


def _draw(picture: Array, pixels: Array, colour: tuple[int, int, int]) -> None:
    if np.isfinite(pixels).all():
        corners = np.clip(pixels, -1e4, 1e4).round().astype(np.int32)
        cv2.polylines(picture, [corners], False, colour, 2, cv2.LINE_AA)
        cv2.circle(picture, corners[-1].tolist(), 5, colour, -1, cv2.LINE_AA)
