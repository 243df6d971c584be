"""Progress bars, on standard error."""

import sys
from collections.abc import Iterable
from typing import Any

from tqdm import tqdm

_TERMINAL_PACE = {"delay": 0, "mininterval": 0.25}
_LOG_PACE = {"delay": 1, "mininterval": 1}  # A log gets only the bars that last.


def bar(items: Iterable[Any] | None, doing: str, total: float, unit: str, shown: bool, **options: Any) -> Any:
    """Make a progress bar. Iterate over it, or with no `items` call its `update`. `options` go to tqdm."""
    on_terminal = sys.stderr and sys.stderr.isatty()
    pace = _TERMINAL_PACE if on_terminal else _LOG_PACE
    hidden = not shown or (items is not None and not total)
    return tqdm(items, doing, total, leave=False, unit=unit, disable=hidden, **pace, **options)
