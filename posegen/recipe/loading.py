"""Merges a scene file, a recipe file and arguments into one checked `Recipe`. Later ones win."""

import math
import os
import re
import tomllib
from collections.abc import Mapping
from importlib.resources import files
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
from msgspec import inspect

from posegen.conditions import ESTIMATOR_AXES, PHYSICAL, PUCK_COLOUR, Condition
from posegen.errors import InputError, invisible_cause, suggestion
from posegen.recipe.schema import Lighting, LoadedRecipe, Materials, ObjectSpec, Recipe
from posegen.runtime.limits import MAX_RECIPE_BYTES
from posegen.runtime.store import refuse_url

Settings = dict[str, Any]

_LONGEST_NAME = 255  # bytes
PRESETS = Path(str(files("posegen.scenes")))


def load_recipe(recipe: str | os.PathLike[str] | Recipe | None = None, **overrides: Any) -> Recipe:
    """Read a recipe and apply overrides, which take the recipe's own keys. `None` overrides nothing."""
    given = _layer({key: value for key, value in overrides.items() if value is not None}, Path(), "arguments")
    if isinstance(recipe, LoadedRecipe):
        settings = _merge(_plain(recipe), _merge(_scene(given["scene"]) if "scene" in given else {}, given))
    else:
        if isinstance(recipe, Recipe):
            given = _merge(_layer(_without_defaults(recipe), Path(), "Recipe"), given)
        elif recipe is not None:
            given = _merge(_read(Path(recipe)), given)
        settings = _merge(_scene(given.get("scene", Recipe().scene)), given)
    if isinstance(path := settings.get("camera"), str):
        from posegen.formats.calibration import read_calibration

        settings |= _layer({"camera": read_calibration(Path(path), settings.get("size"))}, Path(), path)
    return _consistent(msgspec.convert(settings, LoadedRecipe))


def _without_defaults(table: msgspec.Struct) -> Settings:
    """The keys that the table's maker has set."""
    settings = {}
    for field in msgspec.structs.fields(table):
        value = getattr(table, field.name)
        default = field.default
        if field.default_factory is not msgspec.NODEFAULT:
            default = field.default_factory()
        if value is None or (type(value) is type(default) and _plain(value) == _plain(default)):
            continue
        settings[field.name] = _without_defaults(value) if isinstance(value, msgspec.Struct) else value
    return settings


def _consistent(recipe: Recipe) -> Recipe:
    """Refuses keys that would be ignored in silence beside others."""
    placement, views, kind = recipe.placement, recipe.views, recipe.placement.kind
    moving = recipe.sequence is not None and recipe.sequence.motion != "still"
    pushes, dropped = kind == "push", kind in ("tabletop", "mjcf")
    styled = recipe.textures or recipe.lighting != Lighting() or recipe.materials != Materials()
    conflicts = {
        'placement.kind = "mjcf" and placement.mjcf go together. Or give the file as the scene': (kind == "mjcf")
        != bool(placement.mjcf),
        "views.cameras names cameras of an MJCF scene. Use views.poses here": views.cameras and kind != "mjcf",
        "views.cameras and views.poses both fix the cameras. Keep one": views.cameras and views.poses,
        "a floating scene is laid out for its own camera. Remove views.poses": views.poses and kind == "floating",
        "a floating scene has one view. Remove views.per_scene": views.per_scene > 1 and kind == "floating",
        'placement.bin_size needs scene = "bin"': placement.bin_size and kind != "bin",
        "placement.rest is for tabletop and MJCF scenes": placement.rest != "drop" and not dropped,
        "only in tabletop and MJCF scenes can objects fall or slide": moving and not dropped,
        "a camera in views.poses looks at its own position": any(pose.position == pose.look_at for pose in views.poses),
        "a push scene is a sequence at 20 fps": pushes and (not recipe.sequence or recipe.sequence.fps != 20),
        "a push scene holds one object, once, and no distractors": pushes
        and (placement.objects_per_scene, recipe.copies, placement.distractors) != ((1, 1), (1, 1), (0, 0)),
        'placement.task_look needs scene = "push"': placement.task_look and not pushes,
        "lighting, materials and textures need placement.task_look = false": placement.task_look and styled,
    }
    for message in (message for message, found in conflicts.items() if found):
        raise InputError(f"the recipe cannot be used: {message}.")
    if recipe.axis is None:
        return recipe
    condition = Condition.parse(recipe.axis, PHYSICAL | ESTIMATOR_AXES if pushes else ESTIMATOR_AXES)
    if condition.axis == "shape":
        puck = ObjectSpec(condition["shape"], colour=PUCK_COLOUR)
        recipe = msgspec.structs.replace(recipe, objects=[puck])
    return msgspec.structs.replace(recipe, axis=None if condition.value is None else str(condition))


def _scene(name: str) -> Settings:
    presets = {path.stem: path for path in sorted(PRESETS.glob("*.toml"))}
    path = presets.get(name, Path(name))
    if not path.is_file():
        raise InputError(
            f'no scene "{name}".{suggestion(name, presets)} Built in: {", ".join(presets)}. '
            "Or give the path of a TOML or MJCF file."
        )
    if path.suffix.lower() in (".xml", ".mjcf"):
        return {"placement": {"kind": "mjcf", "mjcf": str(path), "distractors": [0, 0]}}
    settings = _read(path)
    if settings.get("scene") in presets and name not in presets:
        return _merge(_scene(settings["scene"]), settings)
    return settings


def _read(path: Path) -> Settings:
    try:
        if path.stat().st_size > MAX_RECIPE_BYTES:
            raise InputError(f"{path} has more than {MAX_RECIPE_BYTES:,} bytes, the limit. Give a TOML recipe.")
        text = path.read_text(encoding="utf-8-sig")
        settings = tomllib.loads(text)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}. Give the path of a TOML recipe.") from None
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text, as TOML must be. Save it with the encoding UTF-8.") from None
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise InputError(
            f"{path} is not valid TOML: {error}.{invisible_cause(text)} "
            "Text needs straight quotes, numbers a decimal point, and paths forward slashes."
        ) from None
    return _layer(settings, path.parent, str(path))


def _layer(settings: Mapping[str, Any], folder: Path, origin: str) -> Settings:
    """One source of settings, spelt out in full and checked, with its paths anchored at `folder`."""
    try:
        full: Settings = _conform(_expand(_plain(settings), folder), inspect.type_info(Recipe), "")
        msgspec.convert(full, Recipe)
    except (ValueError, RuntimeError, msgspec.ValidationError) as error:
        message = re.sub(r"(.*) - at `\$\.(.*)`", r"\2: \1", str(error))
        raise InputError(f"{origin}: {message}") from None
    return full


def _plain(value: Any) -> Any:
    """Python arguments as the lists, tables and scalars that TOML gives."""
    if isinstance(value, msgspec.Struct):
        value = msgspec.structs.asdict(value)
    if isinstance(value, Mapping):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    return os.fspath(value) if isinstance(value, os.PathLike) else value


def _expand(settings: Settings, folder: Path) -> Settings:
    """Spell out the short forms that flags use."""

    def anchored(name: Any) -> Any:
        """A name that is no file beside the recipe may be a built-in's or an MJCF body's."""
        if not isinstance(name, str):
            return name
        path = folder / Path(name).expanduser()
        return str(path) if os.path.exists(path) or re.search(r"[/.]", name) else name  # noqa: PTH110

    objects = settings.get("objects", [])
    if isinstance(objects, str):
        whole = "," in objects and os.path.exists(anchored(objects))  # noqa: PTH110 (a long list is no valid name)
        objects = [objects] if whole else [name.strip() for name in objects.split(",") if name.strip()]
    if objects and isinstance(objects, list):
        tables = [item if isinstance(item, dict) else {"source": item} for item in objects]
        settings["objects"] = [{k: anchored(v) if k == "source" else v for k, v in table.items()} for table in tables]
    if "scene" in settings:
        settings["scene"] = anchored(settings["scene"])
    if isinstance(settings.get("out"), str):
        refuse_url(settings["out"])
    placement = settings.get("placement")
    for table, key in ((settings, "out"), (settings, "camera"), (settings, "textures"), (placement, "mjcf")):
        if isinstance(table, dict) and isinstance(table.get(key), str):
            table[key] = str(folder / Path(table[key]).expanduser())
    for key, pattern, example in (("size", r"(\d+) *[xX] *(\d+)", "640x480"), ("copies", r"(\d+)(?::(\d+))?", "2:5")):
        if isinstance(text := settings.get(key), str):
            if not (match := re.fullmatch(pattern, text.strip())):
                raise ValueError(f'{key}: cannot read "{text}". Write it like {example}.')
            settings[key] = [int(match[1]), int(match[2] or match[1])]
    if isinstance(devices := settings.get("devices"), str | int):
        if not re.fullmatch(r"\d+( *, *\d+)*", str(devices).strip()):
            raise ValueError(f'devices: cannot read "{devices}". Write it like 0,1. `posegen doctor` lists them.')
        settings["devices"] = [int(index) for index in str(devices).split(",")]
    return settings


def _conform(value: Any, kind: inspect.Type, where: str) -> Any:
    """Widen numbers to ranges, and refuse what msgspec would pass or would refuse without naming the valid choices."""
    if isinstance(value, float) and not math.isfinite(value):
        raise ValueError(f"{where}: {value} is not a finite number.")
    if isinstance(value, str) and ("\0" in value or max(map(len, os.fsencode(value).split(b"/"))) > _LONGEST_NAME):
        raise ValueError(f"{where}: {value[:40]!r} is too long for a name, or holds a null character.")
    if isinstance(kind, inspect.UnionType):
        tables = [option for option in kind.types if isinstance(option, inspect.StructType)]
        others = [option for option in kind.types if option not in tables]
        chosen = tables[0] if tables and isinstance(value, dict) else others[0]
        return None if value is None else _conform(value, chosen, where)
    if isinstance(kind, inspect.StructType) and isinstance(value, dict):
        fields = {field.name: field.type for field in kind.fields}
        paths = {key: f"{where}.{key}".lstrip(".") for key in value}
        if unknown := [key for key in value if key not in fields]:
            raise ValueError(
                f'unknown key "{paths[unknown[0]]}".{suggestion(str(unknown[0]), fields)} '
                f"Valid keys: {', '.join(fields)}."
            )
        return {key: _conform(item, fields[key], paths[key]) for key, item in value.items()}
    if isinstance(kind, inspect.ListType) and isinstance(value, list):
        return [_conform(item, kind.item_type, f"{where}[{index}]") for index, item in enumerate(value)]
    if isinstance(kind, inspect.LiteralType) and value not in kind.values:
        raise ValueError(f'{where}: "{value}" is not one of {", ".join(map(str, kind.values))}.')
    if isinstance(kind, inspect.TupleType) and where != "size":
        pair = [
            _conform(item, kind.item_types[0], where) for item in (value if isinstance(value, list) else [value] * 2)
        ]
        if len(pair) == 2 and all(isinstance(item, int | float) for item in pair) and pair[0] > pair[1]:
            raise ValueError(f"{where}: the range {pair} runs backwards. Give the lower number first.")
        return pair if isinstance(value, list | int | float) else value
    return value + 0.0 if isinstance(value, float) else value  # numpy takes -0.0 to lie below 0.0.


def _merge(base: Settings, over: Settings) -> Settings:
    return base | {
        key: _merge(base[key], value) if isinstance(value, dict) and isinstance(base.get(key), dict) else value
        for key, value in over.items()
    }
