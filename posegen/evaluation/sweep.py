"""Widens an axis until a score breaks."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

from posegen.conditions import AXES, Condition

_BISECTIONS = 3


@dataclass(frozen=True)
class SweepResult:
    """The values between which a score breaks, in one direction of an axis."""

    axis: str
    holds: float
    breaks: float | None  # None if it held as far as the axis goes

    def __str__(self) -> str:
        holds = f"{self.axis} holds at {Condition(self.axis, self.holds).label}"
        if self.breaks is None:
            return f"{holds}, the end of its range"
        return f"{holds} and breaks at {Condition(self.axis, self.breaks).label}"


def sweep(name: str, holds: Callable[[Condition], bool]) -> Iterator[SweepResult]:
    """In each direction, grow the step until the score breaks, and then bisect the last gap a few times."""
    axis = AXES[name]
    nominal = float(axis.nominal)
    first_step = min(abs(float(row)) for row in axis.rows)
    for end in axis.limits:
        if end == nominal:
            continue
        good = nominal
        for value in _geometric_steps(nominal, end, first_step):
            if not holds(Condition(name, value)):
                yield _bisect(name, holds, good, value)
                break
            good = value
        else:
            yield SweepResult(name, good, None)


def _bisect(name: str, holds: Callable[[Condition], bool], good: float, bad: float) -> SweepResult:
    for _ in range(_BISECTIONS):
        middle = _rounded((good + bad) / 2)
        if holds(Condition(name, middle)):
            good = middle
        else:
            bad = middle
    return SweepResult(name, good, bad)


def _geometric_steps(nominal: float, end: float, first_step: float) -> Iterator[float]:
    """An amount is multiplied or divided by three, and an offset from zero doubles."""
    if nominal:
        factor = 3 if end > nominal else 1 / 3
        value = nominal * factor
    else:
        factor = 2
        value = first_step if end > 0 else -first_step
    while abs(value - nominal) < abs(end - nominal):
        yield _rounded(value)
        value *= factor
    yield float(end)


def _rounded(value: float) -> float:
    return float(f"{value:.3g}")
