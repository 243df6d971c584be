"""Pictures of an episode that failed."""

import cv2
import numpy as np

from posegen.evaluation.table import Figure
from posegen.generation.rendering.renderer import render
from posegen.geometry.arrays import Image, Pixels
from posegen.geometry.camera import Camera, intrinsics
from posegen.geometry.transforms import transform
from posegen.pushing.episodes import Episode, Trial
from posegen.pushing.task import look
from posegen.pushing.task.simulation import PERIOD, TOLERANCE

_PICTURES = 6
_CLOSE_UP = Camera(intrinsics(1400, 1400, 280, 190), 640, 480)
_TRUE_COLOUR = (255, 255, 255)
_TRACKED_COLOUR = (220, 0, 200)


def figure(trial: Trial, episode: Episode) -> Figure:
    """Draw a few instants of an episode, with the puck's true and tracked paths."""
    assert episode.states is not None
    qpos = episode.states[:, :-2]  # Its last seven values are the puck's.
    true_path = qpos[:, -7:-5]
    tracked_path = episode.states[:, -2:]
    puck_top = 2 * qpos[0, -5]
    simulation = trial.make_env().simulation
    simulation.goal = episode.goal
    view = look.overview(_CLOSE_UP)
    pictures = {}
    for step in np.linspace(0, len(qpos) - 1, _PICTURES).astype(int):
        simulation.data.qpos[:] = qpos[step]
        simulation.refresh()
        picture = np.ascontiguousarray(render(look.scene(simulation), view).rgbx[..., :3])
        for path, colour in ((true_path, _TRUE_COLOUR), (tracked_path, _TRACKED_COLOUR)):
            points = np.column_stack([path[: step + 1], np.full(step + 1, puck_top)])
            _draw_path(picture, view.camera.project(transform(view.T_cam_world, points)), colour)
        pictures[f"{step * PERIOD:.1f} s: {1000 * simulation.distance:.0f} mm from the goal"] = picture
    text = (
        f"{trial.condition}, seed {episode.seed}. Success needs the puck within {1000 * TOLERANCE:.0f} mm of the green "
        "goal at the end. White is its true path, and magenta the path that a tracker reported."
    )
    return Figure("A failing episode", text, pictures)


def _draw_path(picture: Image, pixels: Pixels, colour: tuple[int, int, int]) -> None:
    if np.isfinite(pixels).all():
        corners = np.clip(pixels, -1e4, 1e4).round().astype(np.int32)
        cv2.polylines(picture, [corners], False, colour, 2, cv2.LINE_AA)
        cv2.circle(picture, corners[-1].tolist(), 5, colour, -1, cv2.LINE_AA)
