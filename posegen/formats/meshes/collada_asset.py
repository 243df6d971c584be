"""What a COLLADA file says of its unit and up axis, read without parsing the rest."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import Literal
from xml.etree import ElementTree

from posegen.errors import InputError

Axis = Literal["x", "y", "z"]
_AXES: dict[str, Axis] = {"X_UP": "x", "Y_UP": "y", "Z_UP": "z"}


@dataclass(frozen=True)
class Asset:
    """A file's unit and up axis. The defaults are the format's own."""

    metres: float = 1.0  # in one unit of length
    up: Axis = "y"


def read_asset(path: Path) -> Asset:
    """Read the file's first <asset> element."""
    try:
        with path.open("rb") as file:
            for _, element in ElementTree.iterparse(file):
                if element.tag.rpartition("}")[2] == "asset":
                    return parse_asset(element)
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}.") from None
    except (ElementTree.ParseError, ValueError, LookupError) as error:
        raise InputError(f"cannot read {path} as COLLADA: {error}. Export or copy it again.") from None
    return Asset()


def parse_asset(asset: ElementTree.Element) -> Asset:
    """The unit and up axis in an <asset> element."""
    metres = 1.0
    unit = asset.find("{*}unit")
    if unit is not None:
        metres = float(unit.get("meter", 1))
    if not 0 < metres < math.inf:
        raise ValueError(f"its unit is {metres} m")
    return Asset(metres, _AXES.get(asset.findtext("{*}up_axis", "").strip(), "y"))
