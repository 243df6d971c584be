"""Turns one source of settings, such as a file or a call's arguments, into checked keys that are spelt out in full."""

import math
import os
import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
from msgspec import inspect

from posegen.errors import InputError, suggestion
from posegen.recipe.placements import PLACEMENTS
from posegen.recipe.schema import Recipe
from posegen.runtime.store import LOCAL, as_path, refuse_url, store_of

Settings = dict[str, Any]

_LONGEST_NAME = 255  # bytes
_BRITISH = {"aluminum": "aluminium", "anodized": "anodised"}


@dataclass(frozen=True)
class GivenCamera:
    """A layer's `camera`. It replaces an earlier layer's whole, and is read once the recipe's `size` is known."""

    value: Any
    folder: Path
    origin: str


def checked_layer(settings: Mapping[str, Any], folder: Path, origin: str) -> Settings:
    """Spell settings out, anchor their paths at `folder`, and check them. An error starts with `origin`."""
    try:
        given = plain(settings)
        camera = given.pop("camera", None)
        full = checked_table(_spelt_out(given, folder), Recipe)
    except (ValueError, RuntimeError) as error:
        raise InputError(f"{origin}: {error}") from None
    if camera is not None:
        full["camera"] = GivenCamera(camera, folder, origin)
    return full


def checked_table(table: Settings, schema: type[msgspec.Struct]) -> Settings:
    """The table with its ranges spelt out. Raises `ValueError` if it does not fit the schema."""
    full: Settings = _conform(table, inspect.type_info(schema), "")
    try:
        msgspec.convert(full, schema)
    except msgspec.ValidationError as error:
        raise ValueError(re.sub(r"(.*) - at `\$\.(.*)`", r"\2: \1", str(error))) from None
    return full


def plain(value: Any) -> Any:
    """Convert Python arguments to the lists, tables and scalars that TOML gives."""
    if isinstance(value, msgspec.Struct):
        value = msgspec.structs.asdict(value)
    if isinstance(value, Mapping):
        return {key: plain(entry) for key, entry in value.items()}
    if isinstance(value, list | tuple):
        return [plain(entry) for entry in value]
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    return os.fspath(value) if isinstance(value, os.PathLike) else value


def _spelt_out(settings: Settings, folder: Path) -> Settings:
    """Spell out the short forms that flags use, and anchor the paths."""
    objects = settings.get("objects", [])
    if isinstance(objects, str):
        objects = _split_objects(objects, folder)
    if objects and isinstance(objects, list):
        settings["objects"] = [_object_table(entry, folder) for entry in objects]
    if "scene" in settings:
        settings["scene"] = _anchored_name(settings["scene"], folder)
    if isinstance(settings.get("out"), str) and store_of(as_path(settings["out"])) is LOCAL:
        settings["out"] = str(folder / Path(settings["out"]).expanduser())
    for key in ("textures", "hdri"):
        _anchor_path(settings, key, folder)
    if "container" in settings and isinstance(settings.setdefault("placement", {}), dict):
        settings["placement"]["container"] = settings.pop("container")
    if isinstance(settings.get("placement"), dict):
        _anchor_path(settings["placement"], "mjcf", folder)
        _anchor_path(settings["placement"], "container", folder)
        _list_materials(settings["placement"], "container_material")
    _list_materials(settings, "material")
    _spell_out_controls(settings, folder)
    if isinstance(settings.get("depth_sensor"), str):
        settings["depth_sensor"] = {"model": settings["depth_sensor"].lower()}
    _parse_pair(settings, "size", r"(\d+) *[xX] *(\d+)", example="640x480")
    _parse_pair(settings, "copies", r"(\d+)(?::(\d+))?", example="2:5")
    devices = settings.get("devices")
    if isinstance(devices, str | int):
        if not re.fullmatch(r"\d+( *, *\d+)*", str(devices).strip()):
            raise ValueError(f'devices: cannot read "{devices}". Write it like 0,1. `posegen doctor` lists them.')
        settings["devices"] = [int(index) for index in str(devices).split(",")]
    return settings


def _spell_out_controls(settings: Settings, folder: Path) -> None:
    """Anchor the paths of the distractors, the occluder and a placement in Python, which also sets its kind."""
    if not isinstance(settings.get("distractors"), str | None):
        raise ValueError("distractors: give a folder of meshes. Their number is placement.distractors.")
    _anchor_path(settings, "distractors", folder)
    if isinstance(settings.get("occlusion"), dict):
        _anchor_path(settings["occlusion"], "mesh", folder)
    placement = settings.get("placement")
    if isinstance(placement, dict) and placement.get("python"):
        _anchor_path(placement, "python", folder)
        placement.setdefault("kind", "python")


def _split_objects(text: str, folder: Path) -> list[str]:
    """Split a list of objects at its commas, unless the whole of it names a file."""
    if "," in text and os.path.exists(_anchored_name(text, folder)):  # noqa: PTH110 (a long list is no valid name)
        return [text]
    return [name.strip() for name in text.split(",") if name.strip()]


def _object_table(entry: Any, folder: Path) -> Settings:
    table = entry if isinstance(entry, dict) else {"source": entry}
    if "source" in table:
        table["source"] = _anchored_name(table["source"], folder)
    _list_materials(table, "material")
    return table


def _list_materials(table: Settings, key: str) -> None:
    """Make a list of one name or of names with commas. Capitals, spaces and American spellings are taken too."""
    names = table.get(key)
    if isinstance(names, str):
        names = names.split(",")
    if isinstance(names, list):
        spelt = [re.sub(r"[ _]+", "-", str(name).strip().lower()) for name in names]
        table[key] = [_BRITISH.get(name, name) for name in spelt]


def _anchored_name(name: Any, folder: Path) -> Any:
    """Anchor a name if it is a path. One that is no file beside the recipe may be a built-in's or an MJCF body's."""
    if not isinstance(name, str):
        return name
    if "/" in name:
        refuse_url(name)
    path = folder / Path(name).expanduser()
    is_path = os.path.exists(path) or re.search(r"[/.]", name)  # noqa: PTH110
    return str(path) if is_path else name


def _anchor_path(table: Settings, key: str, folder: Path) -> None:
    if isinstance(table.get(key), str):
        refuse_url(table[key])
        table[key] = str(folder / Path(table[key]).expanduser())


def _parse_pair(settings: Settings, key: str, pattern: str, example: str) -> None:
    text = settings.get(key)
    if not isinstance(text, str):
        return
    match = re.fullmatch(pattern, text.strip())
    if not match:
        raise ValueError(f'{key}: cannot read "{text}". Write it like {example}.')
    settings[key] = [int(match[1]), int(match[2] or match[1])]


def _conform(value: Any, expected: inspect.Type, where: str) -> Any:
    """Widen numbers to ranges, and refuse what msgspec would pass or would refuse without naming the valid choices."""
    if isinstance(value, float) and not math.isfinite(value):
        raise ValueError(f"{where}: {value} is not a finite number.")
    if isinstance(value, str) and not _can_be_path(value):
        raise ValueError(f"{where}: {value[:40]!r} is too long for a name, or holds a null character.")
    if isinstance(expected, inspect.UnionType):
        return None if value is None else _conform(value, _member_for(value, expected), where)
    if isinstance(expected, inspect.StructType) and isinstance(value, dict):
        return _conform_table(value, expected, where)
    if isinstance(expected, inspect.ListType) and isinstance(value, list):
        return [_conform(entry, expected.item_type, f"{where}[{index}]") for index, entry in enumerate(value)]
    if isinstance(expected, inspect.TupleType) and where not in ("size", "rectified"):
        return _conform_range(value, expected.item_types[0], where)
    if isinstance(expected, inspect.LiteralType):
        _require_one_of(value, expected.values, where)
    if where == "placement.kind":
        _require_one_of(value, sorted(PLACEMENTS), where)
    return value + 0.0 if isinstance(value, float) else value  # numpy takes -0.0 to lie below 0.0.


def _can_be_path(text: str) -> bool:
    return "\0" not in text and max(len(name) for name in os.fsencode(text).split(b"/")) <= _LONGEST_NAME


def _member_for(value: Any, union: inspect.UnionType) -> inspect.Type:
    """The union's table for a dictionary, and otherwise its first other member."""
    tables = [member for member in union.types if isinstance(member, inspect.StructType)]
    if tables and isinstance(value, dict):
        return tables[0]
    return next(member for member in union.types if member not in tables)


def _conform_table(table: Settings, expected: inspect.StructType, where: str) -> Settings:
    fields = {field.name: field.type for field in expected.fields}
    paths = {key: f"{where}.{key}".lstrip(".") for key in table}
    for key in table:
        if key not in fields:
            raise ValueError(
                f'unknown key "{paths[key]}".{suggestion(str(key), fields)} Valid keys: {", ".join(fields)}.'
            )
    return {key: _conform(value, fields[key], paths[key]) for key, value in table.items()}


def _conform_range(value: Any, expected: inspect.Type, where: str) -> Any:
    ends = value if isinstance(value, list) else [value, value]
    pair = [_conform(end, expected, where) for end in ends]
    if len(pair) == 2 and all(isinstance(end, int | float) for end in pair) and pair[0] > pair[1]:
        raise ValueError(f"{where}: the range {pair} runs backwards. Give the lower number first.")
    return pair if isinstance(value, list | int | float) else value


def _require_one_of(value: Any, valid: Collection[Any], where: str) -> None:
    if value not in valid:
        raise ValueError(f'{where}: "{value}" is not one of {", ".join(map(str, valid))}.')
