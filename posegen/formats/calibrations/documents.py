"""Parses a calibration file, whatever its suffix: JSON, YAML, OpenCV's XML, TOML, rows of text, or NumPy's arrays."""

import codecs
import io
import json
import re
import tomllib
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np

from posegen.errors import invisible_cause
from posegen.formats import npyfiles
from posegen.formats.jsonfiles import unique_keys
from posegen.formats.yamlfiles import from_yaml

_MAX_BYTES = 4 << 20
_TOO_LARGE = "it is larger than 4 MB, the limit"
_ROWS = re.compile(r"[\s\[]*[-+.\d][^:={]*")


def read_document(path: Path) -> dict[str, Any] | list[list[str]]:
    """The file's table, or the words on each line of a file of bare numbers. Raises `OSError` and `ValueError`."""
    with path.open("rb") as file:
        data = file.read(_MAX_BYTES + 1)
    if len(data) > _MAX_BYTES:
        raise ValueError(_TOO_LARGE)
    if data.startswith((b"\x93NUMPY", b"PK\x03\x04")):
        return _from_numpy(data)
    text = _text(data)
    try:
        document = _parse(text, path.suffix.lower())
    except (ValueError, ElementTree.ParseError, RecursionError) as error:
        raise ValueError(f"{error}.{invisible_cause(text)}".rstrip(".")) from None
    return document


def _from_numpy(data: bytes) -> dict[str, Any]:
    """The named arrays of `np.savez`, or the lone K of `np.save`."""
    with npyfiles.parsing("it is damaged, or holds Python objects. Save plain arrays, with np.savez"):
        arrays = np.load(io.BytesIO(data), allow_pickle=False)
        if isinstance(arrays, np.ndarray):
            arrays = {"K": arrays}
        elif sum(member.file_size for member in arrays.zip.infolist()) <= _MAX_BYTES:
            arrays = {name: np.asarray(array) for name, array in arrays.items()}
    if not isinstance(arrays, dict) or sum(map(npyfiles.extent, arrays.values())) > _MAX_BYTES:
        raise ValueError(_TOO_LARGE)
    return {name: array.tolist() for name, array in arrays.items()}


def _text(data: bytes) -> str:
    # PowerShell redirects a command's output into UTF-16.
    encoding = "utf-16" if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) else "utf-8-sig"
    try:
        text = data.decode(encoding)
    except UnicodeDecodeError:
        raise ValueError("it is not UTF-8 text. Save it as text, with the encoding UTF-8") from None
    if "\0" in text:
        raise ValueError("it is a binary file. Save it as text")
    if not text.strip():
        raise ValueError("it is empty")
    return "\n".join(text.splitlines())


def _parse(text: str, suffix: str) -> dict[str, Any] | list[list[str]]:
    bare = re.sub(r"#.*", "", text).strip()
    if _ROWS.fullmatch(bare):
        rows = [re.findall(r"[^\s,;\[\]]+", line) for line in bare.splitlines()]
        return [row for row in rows if row]
    if bare.startswith("<"):
        table = _from_xml(ElementTree.fromstring(text.strip()))
    elif suffix == ".toml":
        table = tomllib.loads(text)
    elif suffix == ".json":
        table = _from_json(text)
    else:  # OpenCV's first line is not valid YAML.
        table = from_yaml(re.sub(r"(?m)^[ \t]*%YAML.*", "", text).encode())
    if not isinstance(table, dict):
        raise ValueError("it is not a table of keys and values, nor rows of bare numbers")
    return table


def _from_json(text: str) -> Any:
    """OpenCV writes comments, and numbers that end in their point."""
    text = re.sub(r"(?m)^[ \t]*//.*", "", text)
    return json.loads(re.sub(r"(?<=\d)\.(?=[\s,\]}eE])", ".0", text), object_pairs_hook=unique_keys)


def _from_xml(element: ElementTree.Element) -> Any:
    """OpenCV names each entry of a list `_`, and parts numbers by spaces."""
    if not len(element):
        words = [word.strip('"') for word in (element.text or "").split()]
        return words[0] if len(words) == 1 else words
    if element[0].tag == "_":
        return [_from_xml(child) for child in element]
    return unique_keys([(child.tag, _from_xml(child)) for child in element])
