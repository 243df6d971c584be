"""Plays trials on the workers, and makes the table's rows of them."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from posegen.conditions import CALIBRATION, IMAGING, Condition
from posegen.errors import InputError
from posegen.evaluation.intervals import wilson
from posegen.evaluation.sweep import SweepResult, sweep
from posegen.evaluation.table import Row
from posegen.pushing.env import PRIVILEGED
from posegen.pushing.episodes import Episode, Trial, play
from posegen.pushing.inputs import TRACKED, Input
from posegen.runtime.workers import Workers

_EPISODES_PER_TASK = 5


class FailedEpisode(NamedTuple):
    """An episode to show in the report."""

    success_rate: float  # of its row
    trial: Trial
    episode: Episode


class Runner:
    """Plays each trial once, and keeps its row."""

    def __init__(self, pool: Workers, meter: Any, inputs: list[Input], tracked: bool) -> None:
        self._pool = pool
        self._meter = meter
        self._inputs = inputs
        self._tracked = tracked
        self._rows: dict[tuple[str, Condition], Row] = {}
        self.worst_failure: FailedEpisode | None = None

    @property
    def rows(self) -> list[Row]:
        return list(self._rows.values())

    def subject(self, trial: Trial) -> str:
        """The tracker's name in the table."""
        return trial.tracker if self._tracked else "none"

    def run(self, trials: list[Trial]) -> list[Row]:
        """Play the trials that have no row yet, and return the rows of all."""
        fresh = [trial for trial in trials if (trial.tracker, trial.condition) not in self._rows]
        tasks = [(trial, numbers) for trial in fresh for numbers in self._chunks(trial)]
        self._meter.total += sum(len(numbers) for _, numbers in tasks)
        results = self._pool.map(play, tasks)
        for trial in fresh:
            episodes = []
            for numbers in self._chunks(trial):
                episodes += next(results)
                self._meter.update(len(numbers))
            self._rows[trial.tracker, trial.condition] = self._row(trial, episodes)
            self._keep_worst_failure(trial, episodes)
        return [self._rows[trial.tracker, trial.condition] for trial in trials]

    def sweep(self, nominal: Trial, axis: str) -> list[SweepResult]:
        """Widen an axis until fewer than half as many episodes succeed as in the nominal trial."""

        def successes(condition: Condition) -> int:
            (row,) = self.run([replace(nominal, condition=condition)])
            return int(row.data["n_success"])

        if reason := self._why_no_effect(replace(nominal, condition=Condition(axis, 1.0))):
            raise InputError(f"cannot sweep {axis}: {reason}. Choose another axis.")
        baseline = successes(Condition())
        if not baseline:
            raise InputError(f"cannot sweep {axis}: no episode succeeds even nominally. Improve the policy first.")
        return list(sweep(axis, lambda condition: 2 * successes(condition) >= baseline))

    def _chunks(self, trial: Trial) -> list[range]:
        """The numbers of the episodes of each task. Instructions are not tried on a policy that reads none."""
        if trial.condition.axis == "instruction" and self._why_no_effect(trial):
            return []
        numbers = range(len(trial.seeds))
        return [numbers[start : start + _EPISODES_PER_TASK] for start in numbers[::_EPISODES_PER_TASK]]

    def _why_no_effect(self, trial: Trial) -> str:
        """Why the axis cannot reach the policy, if it cannot."""
        axis = trial.condition.axis
        names = {entry.name for entry in self._inputs}
        sources = {entry.source for entry in self._inputs}
        if trial.tracker == PRIVILEGED:
            sources.discard(TRACKED)
        if axis == "instruction" and "instruction" not in names:
            return "the policy reads no text"
        affected = "calibration" if axis in CALIBRATION else "camera"
        if axis in IMAGING and not sources & {TRACKED, affected}:
            return f"the policy uses no {affected}"
        if axis == "depth-noise" and TRACKED not in sources and "depth" not in names:
            return "the policy uses no depth"
        if axis == "lighting" and "camera" not in sources and trial.mask != "colour":
            return "nothing reads colour; use --mask colour"
        return ""

    def _row(self, trial: Trial, episodes: list[Episode]) -> Row:
        subject = self.subject(trial)
        successes = [episode.success for episode in episodes]
        rate = wilson(sum(successes), len(episodes)) if episodes else None
        errors = [episode.metrics["tracker_error_mm"] for episode in episodes if "tracker_error_mm" in episode.metrics]
        error = np.mean(errors) if errors else None
        misses = round(sum(episode.metrics.get("misses", 0) for episode in episodes))
        data = {
            "n_success": sum(successes),
            "n_episodes": len(episodes),
            "ci95": rate.bounds if rate else None,
            "mean_error_mm": error,
            "misses": misses,
            "successes": successes,
        }
        if rate is None:
            return Row(subject, trial.condition, None, {}, data, f"not applicable: {self._why_no_effect(trial)}")
        cells = {"count": f"{sum(successes)}/{len(episodes)}"}
        if errors:
            cells |= {"error, mm": f"{error:.1f}", "misses": str(misses)}
        note = "reads the simulator" if subject == PRIVILEGED else self._why_no_effect(trial)
        return Row(subject, trial.condition, rate, cells, data, note)

    def _keep_worst_failure(self, trial: Trial, episodes: list[Episode]) -> None:
        """Keep the first failure of the row with the lowest success rate."""
        failures = [episode for episode in episodes if not episode.success]
        if not failures:
            return
        success_rate = (len(episodes) - len(failures)) / len(episodes)
        if self.worst_failure is None or success_rate < self.worst_failure.success_rate:
            self.worst_failure = FailedEpisode(success_rate, trial, failures[0])
