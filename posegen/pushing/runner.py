"""Plays trials on the workers, and makes the table's rows of them."""

from dataclasses import replace
from typing import Any

import numpy as np

from posegen.conditions import CALIBRATION, IMAGING, Condition
from posegen.errors import InputError
from posegen.evaluation import sweep as sweeps
from posegen.evaluation.intervals import wilson
from posegen.evaluation.table import Row
from posegen.pushing.env import PRIVILEGED
from posegen.pushing.episodes import Episode, Trial, play
from posegen.pushing.inputs import TRACKED, Input
from posegen.runtime.workers import Workers

_EPISODES_PER_TASK = 5


class Runner:
    """Plays each trial once, and keeps its row."""

    def __init__(self, pool: Workers, bar: Any, inputs: list[Input], tracked: bool) -> None:
        self._pool, self._bar, self._inputs, self._tracked = pool, bar, inputs, tracked
        self._rows: dict[tuple[str, Condition], Row] = {}
        self.failure: tuple[float, Trial, Episode] | None = None  # of the worst row

    def subject(self, trial: Trial) -> str:
        return trial.tracker if self._tracked else "none"

    def run(self, trials: list[Trial]) -> list[Row]:
        fresh = [trial for trial in trials if (trial.tracker, trial.condition) not in self._rows]
        played = [trial for trial in fresh if not self._skipped(trial)]
        self._bar.total += sum(len(trial.seeds) for trial in played)
        results = self._pool.map(play, ((trial, numbers) for trial in played for numbers in _chunks(trial)))
        for trial in fresh:
            episodes: list[Episode] = []
            for _ in [] if self._skipped(trial) else _chunks(trial):
                episodes += (batch := next(results))
                self._bar.update(len(batch))
            self._rows[trial.tracker, trial.condition] = self._row(trial, episodes)
        return [self._rows[trial.tracker, trial.condition] for trial in trials]

    def sweep(self, nominal: Trial, axis: str) -> list[sweeps.Limit]:
        def successes(condition: Condition) -> Any:
            return self.run([replace(nominal, condition=condition)])[0].data["n_success"]

        if unread := self._unread(replace(nominal, condition=Condition(axis, 1.0))):
            raise InputError(f"cannot sweep {axis}: {unread}. Choose another axis.")
        if not (full := successes(Condition())):
            raise InputError(f"cannot sweep {axis}: no episode succeeds even nominally. Improve the policy first.")
        return list(sweeps.sweep(axis, lambda condition: 2 * successes(condition) >= full))

    @property
    def rows(self) -> list[Row]:
        return list(self._rows.values())

    def _skipped(self, trial: Trial) -> bool:
        return trial.condition.axis == "instruction" and bool(self._unread(trial))

    def _unread(self, trial: Trial) -> str:
        """Why the axis cannot reach the policy, if it cannot."""
        axis, names = trial.condition.axis, {entry.name for entry in self._inputs}
        sources = {entry.source for entry in self._inputs} - ({TRACKED} if trial.tracker == PRIVILEGED else set())
        if axis == "instruction" and "instruction" not in names:
            return "the policy reads no text"
        if axis in IMAGING and not sources & {TRACKED, "calibration" if axis in CALIBRATION else "camera"}:
            return f"the policy uses no {'calibration' if axis in CALIBRATION else 'camera'}"
        if axis == "depth-noise" and TRACKED not in sources and "depth" not in names:
            return "the policy uses no depth"
        if axis == "lighting" and "camera" not in sources and trial.mask != "colour":
            return "nothing reads colour; use --mask colour"
        return ""

    def _row(self, trial: Trial, episodes: list[Episode]) -> Row:
        successes = [episode.success for episode in episodes]
        errors = [episode.metrics["tracker_error_mm"] for episode in episodes if "tracker_error_mm" in episode.metrics]
        rate, error = wilson(sum(successes), len(episodes)) if episodes else None, np.mean(errors) if errors else None
        misses = round(sum(episode.metrics.get("misses", 0) for episode in episodes))
        data = {
            "n_success": sum(successes),
            "n_episodes": len(episodes),
            "ci95": rate and rate.bounds,
            "mean_error_mm": error,
            "misses": misses,
            "successes": successes,
        }
        if rate is None:
            return Row(self.subject(trial), trial.condition, None, {}, data, f"not applicable: {self._unread(trial)}")
        cells = {"count": f"{sum(successes)}/{len(episodes)}"}
        cells |= {"error, mm": f"{error:.1f}", "misses": str(misses)} if errors else {}
        failed = next((episode for episode in episodes if not episode.success), None)
        if failed and (self.failure is None or rate.value < self.failure[0]):
            self.failure = rate.value, trial, failed
        note = "reads the simulator" if self.subject(trial) == PRIVILEGED else self._unread(trial)
        return Row(self.subject(trial), trial.condition, rate, cells, data, note)


def _chunks(trial: Trial) -> list[range]:
    numbers = range(len(trial.seeds))
    return [numbers[start : start + _EPISODES_PER_TASK] for start in numbers[::_EPISODES_PER_TASK]]
