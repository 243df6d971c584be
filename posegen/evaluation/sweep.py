"""Widens an axis until a score breaks."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

from posegen.conditions import AXES, Condition

_BISECTIONS = 3


@dataclass(frozen=True)
class Limit:
    """One direction of a sweep."""

    axis: str
    holds: float
    breaks: float | None  # None if it held as far as the axis goes

    def __str__(self) -> str:
        holds = f"{self.axis} holds at {Condition(self.axis, self.holds).label}"
        if self.breaks is None:
            return f"{holds}, the end of its range"
        return f"{holds} and breaks at {Condition(self.axis, self.breaks).label}"


def sweep(name: str, holds: Callable[[Condition], bool]) -> Iterator[Limit]:
    """In each direction, the step doubles until the score breaks, and the last gap is then halved a few times."""
    axis = AXES[name]
    nominal = float(axis.nominal)
    for end in (end for end in axis.limits if end != nominal):
        good, bad = nominal, None
        for value in _ladder(nominal, end, min(abs(float(row)) for row in axis.rows)):
            if not holds(Condition(name, value)):
                bad = value
                break
            good = value
        for _ in range(_BISECTIONS):
            if bad is not None:
                middle = float(f"{(good + bad) / 2:.3g}")
                good, bad = (middle, bad) if holds(Condition(name, middle)) else (good, middle)
        yield Limit(name, good, bad)


def _ladder(nominal: float, end: float, first: float) -> Iterator[float]:
    """An amount is multiplied or divided, and an offset from zero doubles."""
    factor = 2 if not nominal else 3 if end > nominal else 1 / 3
    value = nominal * factor if nominal else first if end > 0 else -first
    while abs(value - nominal) < abs(end - nominal):
        yield float(f"{value:.3g}")
        value *= factor
    yield float(end)
