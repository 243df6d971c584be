"""Expands wildcards and braces in a dataset's path, which no shell can do for a bucket."""

import re
from collections.abc import Iterator
from pathlib import Path

from posegen.errors import InputError
from posegen.runtime.store import as_path, store_of

_BRACES = re.compile(r"\{(?:(\d{1,9})\.\.(\d{1,9})|([^{},]*,[^{}]*))\}")
_WILDCARD = re.compile(r"[*?[]")


def expanded(path: Path) -> list[Path]:
    """The paths that a pattern such as shard-*.tar or shard-{000000..000009}.tar stands for. Any other path stays."""
    text = str(path)
    if not (_BRACES.search(text) or _WILDCARD.search(text)) or path.exists():
        return [path]
    found = []
    for name in _without_braces(text):
        matches = _matches(as_path(name))
        if not matches:
            raise InputError(f"{name} does not exist, and matches nothing. Correct it, or give the dataset's folder.")
        found += matches
    return found


def _without_braces(text: str) -> Iterator[str]:
    braces = _BRACES.search(text)
    if braces is None:
        yield text
        return
    first, last, listed = braces.groups()
    choices = iter(listed.split(",")) if listed else _counted(first, last)
    for choice in choices:
        yield from _without_braces(text[: braces.start()] + choice + text[braces.end() :])


def _counted(first: str, last: str) -> Iterator[str]:
    """The numbers from one to the other, with as many digits as the first has."""
    low, high = sorted([first, last], key=int)
    return (str(number).zfill(len(low)) for number in range(int(low), int(high) + 1))


def _matches(path: Path) -> list[Path]:
    """As in a shell, a wildcard passes over hidden names, such as the ._ files of macOS."""
    if path.exists():
        return [path]
    folder = next(parent for parent in path.parents if not _WILDCARD.search(str(parent)) or parent.exists())
    pattern = path.parts[len(folder.parts) :]
    if any("**" in part for part in pattern):
        raise InputError(f"{path}: ** is not expanded. Write one * for each level, or give the dataset's folder.")
    matches = store_of(folder).list(folder, "/".join(pattern))
    return [match for match in matches if _hidden(match.parts[len(folder.parts) :]) == _hidden(pattern)]


def _hidden(names: tuple[str, ...]) -> list[bool]:
    return [name.startswith(".") for name in names]
