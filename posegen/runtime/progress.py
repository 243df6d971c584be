"""Progress bars, on standard error."""

import sys
from collections.abc import Iterable
from typing import Any

from tqdm import tqdm


def bar(items: Iterable[Any] | None, doing: str, total: float, unit: str, shown: bool, **options: Any) -> Any:
    """Iterate over it, or with no `items` call its `update`. A terminal shows it at once; a log, if it lasts."""
    pace = {"delay": 0, "mininterval": 0.25} if sys.stderr and sys.stderr.isatty() else {"delay": 1, "mininterval": 1}
    hidden = not shown or (items is not None and not total)
    return tqdm(items, doing, total, leave=False, unit=unit, disable=hidden, **pace, **options)
