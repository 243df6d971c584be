"""Estimates with 95% intervals."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from posegen.geometry.arrays import Array

_Z = 1.959963984540054


@dataclass(frozen=True)
class Estimate:
    value: float
    bounds: tuple[float, float] | None  # None where one scene is all there is

    def __str__(self) -> str:
        return f"{self.value:.2f}" + (f" [{self.bounds[0]:.2f}, {self.bounds[1]:.2f}]" if self.bounds else "")

    def signed(self) -> str:
        return f"{self.value:+z.2f}" + (f" [{self.bounds[0]:+z.2f}, {self.bounds[1]:+z.2f}]" if self.bounds else "")


def wilson(successes: float, trials: float) -> Estimate:
    """Without a continuity correction."""
    rate, weight = successes / trials, _Z**2 / trials
    middle = (rate + weight / 2) / (1 + weight)
    half = _Z * math.sqrt(rate * (1 - rate) / trials + weight / (4 * trials)) / (1 + weight)
    return Estimate(rate, (max(middle - half, 0.0) if rate else 0.0, min(middle + half, 1.0) if rate < 1 else 1.0))


def scene_mean(scenes: Sequence[Array]) -> Estimate:
    """The mean of values that are not negative. Those of one scene err together, so the scene is the unit."""
    mean, pulls = _pulls(scenes)
    half = _student(len(scenes)) * math.sqrt(_variance(pulls))
    return Estimate(mean, (max(mean - half, 0.0), mean + half) if len(scenes) > 1 else None)


def scene_rate(scenes: Sequence[Array]) -> Estimate:
    """The mean of values from 0 to 1: Wilson's interval, for as many trials as the spread between scenes is worth."""
    rate, pulls = _pulls(scenes)
    variance = _variance(pulls)
    if len(scenes) < 2:
        return Estimate(rate, None)
    worth = rate * (1 - rate) / variance * (_Z / _student(len(scenes))) ** 2 if variance > 1e-20 else len(scenes)
    trials = min(worth, sum(map(len, scenes)))
    return Estimate(rate, wilson(rate * trials, trials).bounds)


def scene_change(scenes: Mapping[str, Array], others: Mapping[str, Array]) -> Estimate:
    """How far the mean lies above that of the others. Scenes of one name are paired."""
    names = sorted(scenes.keys() | others.keys())
    (mean, pulls), (other, other_pulls) = (
        _pulls([side.get(name, np.zeros(0)) for name in names]) for side in (scenes, others)
    )
    half = _student(len(names)) * math.sqrt(_variance(pulls - other_pulls))
    return Estimate(mean - other, (mean - other - half, mean - other + half) if len(names) > 1 else None)


def _pulls(scenes: Sequence[Array]) -> tuple[float, Array]:
    """The pooled mean, and how far each scene moves it."""
    sums, counts = np.array([(values.sum(), len(values)) for values in scenes], float).T
    mean = float(sums.sum() / counts.sum())
    return mean, (sums - mean * counts) / counts.sum()


def _variance(pulls: Array) -> float:
    return float(pulls @ pulls) * len(pulls) / max(len(pulls) - 1, 1)


def _student(scenes: int) -> float:
    from scipy.special import stdtrit

    return float(stdtrit(max(scenes - 1, 1), 0.975))
