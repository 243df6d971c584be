"""Lays out one plot for each axis, in the unit square. The page draws them."""

from collections import defaultdict
from dataclasses import dataclass

from posegen.conditions import AXES, NOMINAL, Condition, Value
from posegen.evaluation.intervals import ConfidenceInterval

_Point = tuple[float, float, float, float]  # x, score, and the interval's ends
_Scores = dict[tuple[str, Value], ConfidenceInterval]  # by subject and the axis's value

_MARGIN = 0.07  # beside the outermost numbers
_CHARACTER_WIDTH = 0.022
_LABEL_ROWS = 2


@dataclass(frozen=True)
class Tick:
    """A value on a plot's horizontal axis."""

    x: float
    label: str
    row: int | None  # of its label, which is left out where no row has room


@dataclass(frozen=True)
class Plot:
    """The scores along one axis, with a series for each subject."""

    title: str
    top: float  # the score at the upper edge
    axis_label: str
    ticks: list[Tick]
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
    places = _places(numbers) if not words else [(place + 0.5) / len(values) for place in range(len(values))]
    for x, value in zip(places, values, strict=True):
        for subject, points in series.items():
            if score := scores.get((subject, value)):
                low, high = _ends(score)
                points.append((x, score.value / top, low / top, high / top))
    ticks = _ticks(places, [*words, *(f"{number:.3g}" for number in numbers)])
    unit = f" ({axis.unit.strip()})" if axis.unit else ""
    axis_label = f"{name}{unit}; nominal: {axis.nominal}"
    return Plot(f"{name}: {axis.meaning}{unit}", top, axis_label, ticks, joined=not words, series=series)


def _places(numbers: list[float]) -> list[float]:
    """Space sorted numbers in proportion to their differences."""
    span = numbers[-1] - numbers[0]
    if not span:
        return [0.5]
    return [_MARGIN + (1 - 2 * _MARGIN) * (number - numbers[0]) / span for number in numbers]


def _ticks(places: list[float], labels: list[str]) -> list[Tick]:
    """Put each label in the first row in which it is clear of the one before."""
    ends = [-1.0] * _LABEL_ROWS
    ticks = []
    for x, label in zip(places, labels, strict=True):
        half = _CHARACTER_WIDTH * (len(label) + 0.5) / 2
        row = next((row for row, end in enumerate(ends) if end <= x - half), None)
        if row is not None:
            ends[row] = x + half
        ticks.append(Tick(x, label, row))
    return ticks


def _ends(score: ConfidenceInterval) -> tuple[float, float]:
    return score.bounds or (score.value, score.value)
