"""The push task as a Gymnasium environment."""

from dataclasses import replace
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

from posegen.conditions import PUSH_AXES, Condition
from posegen.errors import InputError, choose
from posegen.geometry.arrays import Array
from posegen.pushing.camera import Exposure, OverviewCamera
from posegen.pushing.inputs import SIMULATOR, Input, Inputs, resolve
from posegen.pushing.task.instructions import STANDARD, instruction
from posegen.pushing.task.look import pushed_model
from posegen.pushing.task.simulation import PERIOD, STEPS, TOLERANCE, Simulation, start_guess
from posegen.pushing.tracking import TRACKERS
from posegen.pushing.tracking.masks import MASKS
from posegen.pushing.tracking.tracker import Tracker

PRIVILEGED = "privileged"
Observation = dict[str, Any]


class PushEnv(gymnasium.Env[Observation, Array]):
    """Push a puck to a goal within 100 steps. Success is judged at the last step alone, which is a truncation.

    Args:
        observation: "state", "pixels", or a list of `Input`s and their names.
        tracker: What `puck_position` comes from: "centroid", "fit", "calibrated", or "privileged", which reads the
            simulator.
        mask: Where the tracker's mask comes from: "segmentation" or "colour".
        axis: The one factor to change, such as "tilt=2".
        size: The image's width and height; by default 320 by 240.
        render_mode: "rgb_array" makes `render` return the camera's image.
    """

    metadata = {"render_modes": ["rgb_array"], "render_fps": round(1 / PERIOD)}  # noqa: RUF012

    def __init__(
        self,
        observation: Inputs = "state",
        tracker: str = "centroid",
        mask: str = "segmentation",
        axis: str | None = None,
        size: tuple[int, int] | None = None,
        render_mode: str | None = None,
    ) -> None:
        self.render_mode = render_mode
        self.condition = Condition.parse(axis, PUSH_AXES)
        self._tracker_class = TRACKERS.get(choose("tracker", tracker, [*TRACKERS, PRIVILEGED]))
        self.inputs = resolve(observation)
        if self._tracker_class is None:
            self.inputs = [_privileged(entry) for entry in self.inputs]
        self.simulation: Simulation = Simulation(pushed_model(self.condition["shape"]), self.condition)
        self.camera: OverviewCamera = OverviewCamera(self.simulation, choose("mask", mask, MASKS), size)
        shape = self.camera.view.camera.height, self.camera.view.camera.width
        self.observation_space = spaces.Dict([(entry.name, entry.space(shape)) for entry in self.inputs])
        self.action_space = spaces.Box(-1, 1, (2,), np.float32)
        self.task_description: str = STANDARD
        self._tracker: Tracker | None = None
        self._episode = 0
        self._steps = 0
        self._misses = 0
        self._errors: list[float] = []

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Observation, dict[str, Any]]:
        """Start an episode. `options` may give `puck` and `goal`, each as x and y."""
        super().reset(seed=seed)
        simulation = self.simulation
        options = options or {}
        simulation.reset(self.np_random, options.get("puck"), options.get("goal"))
        self._episode = int(self.np_random.integers(1 << 62))  # Every condition draws alike, to stay paired.
        rng = np.random.default_rng(self._episode)
        self.task_description = instruction(self.condition["instruction"], simulation.goal, rng)
        if self._tracker_class is not None:
            mesh = simulation.pushed.assets.mesh
            self._tracker = self._tracker_class(mesh, start_guess(mesh))
        self._steps = 0
        self._misses = 0
        self._errors = []
        return self.observe(), self._info()

    def step(self, action: Array) -> tuple[Observation, float, bool, bool, dict[str, Any]]:
        """Move the tool's target by an action of x and y, each from -1 to 1, in units of 20 mm."""
        simulation = self.simulation
        simulation.step(_checked(action))
        self._steps += 1
        reward = -simulation.distance - _horizontal_distance(simulation.tool, simulation.puck) / 2
        return self.observe(), reward, False, self._steps >= STEPS, self._info()

    def render(self) -> Any:
        """The camera's image, if there is a `render_mode`."""
        return self.exposure.rgb.copy() if self.render_mode else None

    def observe(self) -> Observation:
        """Sense the present state anew. The values are the caller's own."""
        self.exposure: Exposure = Exposure(self.camera, f"{self._episode} {self._steps}")
        self._estimate: Array | None = None
        observation = {}
        for entry in sorted(self.inputs, key=lambda entry: entry.name != "image"):  # Its pass gives the depth too.
            value = entry.read(self)
            dtype = self.observation_space[entry.name].dtype  # type: ignore[index]
            observation[entry.name] = value if isinstance(value, str) else np.array(value, dtype)
        return {entry.name: observation[entry.name] for entry in self.inputs}

    @property
    def estimate(self) -> Array:
        """Where the tracker puts the puck. It runs at most once for each observation."""
        if self._tracker is None:
            return self.simulation.puck
        if self._estimate is None:
            if not self._tracker.update(self.exposure.reading()):
                self._misses += 1
            self._estimate = self._tracker.position
            self._errors.append(_horizontal_distance(self._estimate, self.simulation.puck))
        return self._estimate

    def _info(self) -> dict[str, Any]:
        simulation = self.simulation
        metrics = {"distance_mm": 1000 * simulation.distance}
        if self._errors:
            metrics |= {"tracker_error_mm": 1000 * sum(self._errors) / len(self._errors), "misses": float(self._misses)}
        success = self._steps >= STEPS and simulation.distance < TOLERANCE
        return {"is_success": success, "touching": simulation.touching, "metrics": metrics}


def _privileged(entry: Input) -> Input:
    """Without a tracker, the puck's position must declare that it comes from the simulator."""
    return replace(entry, source=SIMULATOR) if entry.name == "puck_position" else entry


def _horizontal_distance(a: Array, b: Array) -> float:
    return float(np.hypot(*(a - b)[:2]))


def _checked(action: Any) -> Array:
    try:
        values = np.asarray(action, np.float32)
    except (TypeError, ValueError, RuntimeError):
        values = np.zeros(0, np.float32)
    if values.shape != (2,) or not np.isfinite(values).all():
        raise InputError(f"an action must be two finite numbers, for x and y, and not {action!r:.80}.")
    return values
