"""Lays out one plot for each axis, in the unit square. The page draws them."""

from collections import defaultdict
from dataclasses import dataclass

from posegen.conditions import AXES, NOMINAL, Condition, Value
from posegen.evaluation.intervals import Estimate


@dataclass(frozen=True)
class Plot:
    title: str
    top: float  # the score at the upper edge
    ticks: list[str]  # evenly spaced
    joined: bool  # whether the values are numbers, in order
    series: dict[str, list[tuple[float, float, float, float]]]  # x, score, and the interval's ends


def plots(rows: list[tuple[str, Condition, Estimate]]) -> list[Plot]:
    """Each shows the nominal rows too. All have one scale and one order of series."""
    by_axis: dict[str, dict[tuple[str, Value], Estimate]] = defaultdict(dict)
    for subject, condition, score in rows:
        if condition.value is not None and condition.axis in AXES:
            by_axis[condition.axis][subject, condition.value] = score
    top = max([1.0, *((score.bounds or (0, score.value))[1] for *_, score in rows)])
    found = []
    for name, scores in by_axis.items():
        axis = AXES[name]
        scores |= {(subject, axis.nominal): score for subject, condition, score in rows if condition.axis == NOMINAL}
        values = sorted(
            {value for _, value in scores}, key=lambda v: (v != axis.nominal, v) if isinstance(v, str) else (2, v)
        )
        series: dict[str, list[tuple[float, float, float, float]]] = {subject: [] for subject, *_ in rows}
        for place, value in enumerate(values):
            for subject in series:
                if score := scores.get((subject, value)):  # type: ignore[assignment]
                    low, high = score.bounds or (score.value, score.value)
                    series[subject].append(((place + 0.5) / len(values), score.value / top, low / top, high / top))
        ticks = [value if isinstance(value, str) else f"{value:.3g}" for value in values]
        title = f"{name}: {axis.meaning}" + (f" ({axis.unit.strip()})" if axis.unit else "")
        found.append(Plot(title, top, ticks, not isinstance(axis.nominal, str), series))
    return found
