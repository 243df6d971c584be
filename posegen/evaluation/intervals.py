"""Means and rates with 95% confidence intervals."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from posegen.geometry.arrays import Array

_Z = 1.959963984540054


@dataclass(frozen=True)
class ConfidenceInterval:
    """A point estimate, and the bounds that hold the true value with 95% confidence."""

    value: float
    bounds: tuple[float, float] | None  # None where one scene is all there is

    def __str__(self) -> str:
        return self._formatted(".2f")

    def signed(self) -> str:
        """As text, with a sign before each number."""
        return self._formatted("+z.2f")

    def _formatted(self, spec: str) -> str:
        if self.bounds is None:
            return f"{self.value:{spec}}"
        low, high = self.bounds
        return f"{self.value:{spec}} [{low:{spec}}, {high:{spec}}]"


def wilson(successes: float, trials: float) -> ConfidenceInterval:
    """Wilson's score interval, without a continuity correction."""
    rate = successes / trials
    weight = _Z**2 / trials
    middle = (rate + weight / 2) / (1 + weight)
    half = _Z * math.sqrt(rate * (1 - rate) / trials + weight / (4 * trials)) / (1 + weight)
    low = max(middle - half, 0.0) if rate else 0.0
    high = min(middle + half, 1.0) if rate < 1 else 1.0
    return ConfidenceInterval(rate, (low, high))


def scene_mean(scenes: Sequence[Array]) -> ConfidenceInterval:
    """The mean of values that are not negative. Those of one scene err together, so the scene is the unit."""
    mean, influences = _pooled_mean(scenes)
    if len(scenes) < 2:
        return ConfidenceInterval(mean, None)
    half = _half_width(influences)
    return ConfidenceInterval(mean, (max(mean - half, 0.0), mean + half))


def scene_rate(scenes: Sequence[Array]) -> ConfidenceInterval:
    """The mean of values from 0 to 1: Wilson's interval, for the sample size that the scenes' spread is worth."""
    rate, influences = _pooled_mean(scenes)
    if len(scenes) < 2:
        return ConfidenceInterval(rate, None)
    variance = _variance(influences)
    if variance > 1e-20:
        effective_size = rate * (1 - rate) / variance * (_Z / _t_quantile(len(scenes))) ** 2
    else:
        effective_size = len(scenes)
    trials = min(effective_size, sum(map(len, scenes)))
    return ConfidenceInterval(rate, wilson(rate * trials, trials).bounds)


def scene_change(scenes: Mapping[str, Array], baseline: Mapping[str, Array]) -> ConfidenceInterval:
    """How far the mean lies above that of the baseline. Scenes of one name are paired."""
    names = sorted(scenes.keys() | baseline.keys())
    mean, influences = _pooled_mean([scenes.get(name, np.zeros(0)) for name in names])
    baseline_mean, baseline_influences = _pooled_mean([baseline.get(name, np.zeros(0)) for name in names])
    change = mean - baseline_mean
    if len(names) < 2:
        return ConfidenceInterval(change, None)
    half = _half_width(influences - baseline_influences)
    return ConfidenceInterval(change, (change - half, change + half))


def _pooled_mean(scenes: Sequence[Array]) -> tuple[float, Array]:
    """The mean of all values, and each scene's influence on it."""
    sums, counts = np.array([(values.sum(), len(values)) for values in scenes], float).T
    mean = float(sums.sum() / counts.sum())
    return mean, (sums - mean * counts) / counts.sum()


def _variance(influences: Array) -> float:
    """The cluster-robust variance of the mean."""
    return float(influences @ influences) * len(influences) / (len(influences) - 1)


def _half_width(influences: Array) -> float:
    return _t_quantile(len(influences)) * math.sqrt(_variance(influences))


def _t_quantile(scenes: int) -> float:
    from scipy.special import stdtrit

    return float(stdtrit(scenes - 1, 0.975))
