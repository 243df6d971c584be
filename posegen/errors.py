"""The errors that posegen raises on purpose. Each message names the cause and the fix."""

import difflib
import re
from collections.abc import Collection, Iterable

# A password or a query in a URL that a message quotes, also where `Path` has made s3:/x of s3://x.
_URL_SECRETS = re.compile(r"(?<=\w:/)/?[^\s/:@]{1,200}:\S{1,200}(?=@)|(?<=\?)[\w-]{1,40}=\S+")


class PosegenError(Exception):
    """Base class. The command line prints the message and exits with `exit_status`."""

    exit_status = 2

    def __init__(self, message: str = "") -> None:
        super().__init__(_URL_SECRETS.sub("***", message))


class InputError(PosegenError):
    """A wrong call, or a recipe, mesh or folder that cannot be used."""


class GLUnavailable(PosegenError):
    """No EGL driver could be started, or none draws correctly."""


class StorageError(PosegenError):
    """A bucket cannot be reached or used. It says nothing of the data in it."""


class CorruptData(PosegenError):
    """Part of a dataset is missing or cannot be decoded."""

    exit_status = 1


class DataRejected(PosegenError):
    """The validator found wrong labels, so nothing was published from them."""

    exit_status = 1


def invisible_cause(text: str) -> str:
    """A sentence about a character that breaks a parser and that an editor does not show, or nothing."""
    line = text.count("\n", 0, text.find("\xa0")) + 1
    return f" Line {line} holds a non-breaking space; type a plain one." if "\xa0" in text else ""


def suggestion(word: str, valid: Iterable[str]) -> str:
    """A question that offers the nearest valid word, or nothing."""
    close = difflib.get_close_matches(word, list(valid), n=1)
    return f' Did you mean "{close[0]}"?' if close else ""


def choose(kind: str, name: str, valid: Collection[str]) -> str:
    if name not in valid:
        raise InputError(f'no {kind} "{name}".{suggestion(name, valid)} Choose from: {", ".join(valid)}.')
    return name
