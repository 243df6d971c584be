"""Lays out one plot for each axis, in the unit square. The page draws them."""

from collections import defaultdict
from dataclasses import dataclass

from posegen.conditions import AXES, NOMINAL, Condition, Value
from posegen.evaluation.intervals import ConfidenceInterval

_Point = tuple[float, float, float, float]  # x, score, and the interval's ends
_Scores = dict[tuple[str, Value], ConfidenceInterval]  # by subject and the axis's value


@dataclass(frozen=True)
class Plot:
    """The scores along one axis, with a series for each subject."""

    title: str
    top: float  # the score at the upper edge
    ticks: list[str]  # evenly spaced
    joined: bool  # whether the values are numbers, in order
    series: dict[str, list[_Point]]


def plots(rows: list[tuple[str, Condition, ConfidenceInterval]]) -> list[Plot]:
    """Plot each axis, with the nominal rows. All plots have one scale and one order of series."""
    by_axis: dict[str, _Scores] = defaultdict(dict)
    nominal = {}
    top = 1.0
    for subject, condition, score in rows:
        top = max(top, _ends(score)[1])
        if condition.axis == NOMINAL:
            nominal[subject] = score
        elif condition.value is not None and condition.axis in AXES:
            by_axis[condition.axis][subject, condition.value] = score
    for name, scores in by_axis.items():
        for subject, score in nominal.items():
            scores[subject, AXES[name].nominal] = score
    subjects = [subject for subject, _, _ in rows]
    return [_plot(name, scores, subjects, top) for name, scores in by_axis.items()]


def _plot(name: str, scores: _Scores, subjects: list[str], top: float) -> Plot:
    axis = AXES[name]
    distinct = {value for _, value in scores}
    words = sorted(value for value in distinct if isinstance(value, str))
    words.sort(key=lambda word: word != axis.nominal)
    numbers = sorted(value for value in distinct if not isinstance(value, str))
    values: list[Value] = [*words, *numbers]
    series: dict[str, list[_Point]] = {subject: [] for subject in subjects}
    for place, value in enumerate(values):
        x = (place + 0.5) / len(values)
        for subject, points in series.items():
            if score := scores.get((subject, value)):
                low, high = _ends(score)
                points.append((x, score.value / top, low / top, high / top))
    ticks = [*words, *(f"{number:.3g}" for number in numbers)]
    title = f"{name}: {axis.meaning}"
    if axis.unit:
        title += f" ({axis.unit.strip()})"
    return Plot(title, top, ticks, joined=not isinstance(axis.nominal, str), series=series)


def _ends(score: ConfidenceInterval) -> tuple[float, float]:
    return score.bounds or (score.value, score.value)
