"""The one rule for outputs: posegen replaces only a file that it wrote itself, and only with one of the same kind.

Before the work starts, give `check_outputs` all of a command's outputs. Paths that are None are skipped:

    check_outputs((json_file, VERIFY_JSON), (html, VERIFY_PAGE))

Afterwards, `write_output(path, VERIFY_JSON, data)` checks the path again and writes atomically. Every page goes
through it. A folder that is written whole goes through `staging.staged`. For any other output folder, call
`staging.check_folder`, or `store.refuse_url` alone.
"""

import json
import os
import re
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from posegen.errors import InputError
from posegen.runtime.staging import check_folder, write_atomically
from posegen.runtime.store import refuse_url

_HEAD_BYTES = 2048
_LABELS_HEADER = b"key,instance,obj_id,status,offset_px,offset_mm,offset_deg,evidence,score,path\n"
_STANDARD_STREAMS = {"/dev/stdout": 1, "/dev/stderr": 2}
GENERATOR_TAG = b'<meta name="generator" content="posegen">'
# A page bears one of these. The second is the style sheet of release 0.2.0, which wrote no generator tag.
_PAGE_MARKS = (GENERATOR_TAG, b"color: #1c2128; background: #fff; max-width: 1320px;")


@dataclass(frozen=True)
class Kind:
    """A kind of output, and the test of whether an existing file is of that kind."""

    name: str
    recognises: Callable[[Path], bool]
    streams: bool = True  # whether it may go to a pipe or a device


def head_of(path: Path) -> bytes:
    """The file's first bytes, which are enough to tell its kind."""
    with path.open("rb") as file:
        return file.read(_HEAD_BYTES)


def own_json(path: Path) -> dict[str, Any]:
    """The table in a JSON file that is laid out as posegen writes them, or an empty one."""
    if not head_of(path).startswith(b'{\n "'):
        return {}
    try:
        return dict(json.loads(path.read_bytes()))
    except (ValueError, RecursionError):
        return {}


def _is_verify_json(path: Path) -> bool:
    return own_json(path).keys() >= {"verdict", "frames", "failed_frames", "faults", "checks_skipped"}


def _is_evaluation_json(path: Path) -> bool:
    match own_json(path):
        case {"notes": list(), "rows": [{"axis": _, "value": _, "family": _, "note": _}, *_]}:
            return True
    return False


def _is_checkpoint(path: Path) -> bool:
    """A safetensors file starts with the length of its JSON header, in 8 bytes."""
    return head_of(path)[8:].startswith(b'{"__metadata__":{"posegen":')


def _page(commands: str, title: bytes) -> Kind:
    def recognises(path: Path) -> bool:
        head = head_of(path)
        marked = any(mark in head for mark in _PAGE_MARKS)
        return marked and head.startswith(b"<!doctype html>") and b"<title>" + title in head

    return Kind(f"a page of {commands}", recognises)


_EVALUATIONS = "`posegen score`, `axes`, `track` or `push`"
VERIFY_JSON = Kind("a JSON report of `posegen verify`", _is_verify_json)
VERIFY_PAGE = _page("`posegen verify`", b"posegen verify")
EVALUATION_JSON = Kind(f"a JSON report of {_EVALUATIONS}", _is_evaluation_json)
LABELS_CSV = Kind("a table of `posegen verify --labels`", lambda path: head_of(path).startswith(_LABELS_HEADER))
CHECKPOINT = Kind("a whole posegen checkpoint", _is_checkpoint, streams=False)
FOLDER = Kind("a folder", Path.is_dir, streams=False)
PAGES = {
    "view": _page("`posegen view`", b"posegen view"),
    "evaluation": _page(_EVALUATIONS, b"posegen: "),
}


def check_outputs(*outputs: tuple[str | os.PathLike[str] | None, Kind]) -> None:
    """Refuse outputs that cannot be written, that would replace a file of another kind, or that collide."""
    taken = set()
    for given, kind in outputs:
        if given is None:
            continue
        refuse_url(given)
        path = Path(given)
        if kind.streams and is_stream(path):
            continue
        if kind is FOLDER:
            check_folder(path)
        else:
            _check_file(path, kind)
        target = os.path.realpath(path)
        if target in taken:
            raise InputError(f"{path} is given for two outputs, and one would overwrite the other. Give each its own.")
        taken.add(target)


def write_output(path: str | os.PathLike[str], kind: Kind, data: bytes) -> None:
    """Check the path, and write the file atomically. A symbolic link stays, and its target is replaced."""
    check_outputs((path, kind))
    path = Path(path)
    descriptor = descriptor_of(path)
    if descriptor is not None:
        # Opening it by name would truncate a file that the shell has redirected it to.
        sys.stdout.flush()
        with os.fdopen(os.dup(descriptor), "wb") as stream:
            stream.write(data)
    elif is_stream(path):
        path.write_bytes(data)
    else:
        write_atomically(path.resolve(), [data])


def descriptor_of(path: Path) -> int | None:
    """The file descriptor that a path such as /dev/stdout or /dev/fd/3 stands for."""
    if numbered := re.fullmatch(r"/(?:dev|proc/self)/fd/(\d+)", str(path)):
        return int(numbered[1])
    return _STANDARD_STREAMS.get(str(path))


def is_stream(path: Path) -> bool:
    """Whether this is a pipe, a terminal or an open descriptor, where writing replaces nothing."""
    if descriptor_of(path) is not None:
        return path.exists()
    return path.is_fifo() or path.is_char_device()


def _check_file(path: Path, kind: Kind) -> None:
    target = Path(os.path.realpath(path))
    if target.is_dir():
        raise InputError(f"{path} is a folder. Give a file's name.")
    if not target.parent.is_dir():
        raise InputError(f"{path} cannot be written: there is no folder {target.parent}. Make it, or choose another.")
    if target.exists():
        replaceable = target.is_file() and (target.stat().st_size == 0 or kind.recognises(target))
        if not replaceable:
            raise InputError(f"{path} is not {kind.name}, so it is not overwritten. Give another name, or delete it.")
        if not os.access(target, os.W_OK):
            raise InputError(f"{path} cannot be written: it is read-only. Give another name.")
    if not os.access(target.parent, os.W_OK | os.X_OK):
        raise InputError(f"{path} cannot be written: the folder {target.parent} is read-only. Choose another.")
