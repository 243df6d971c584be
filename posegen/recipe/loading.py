"""Merges a scene file, a recipe file and arguments into one checked `Recipe`. Later ones win."""

import os
import tomllib
from importlib.resources import files
from pathlib import Path
from typing import Unpack

import msgspec

from posegen.conditions import PUCK_COLOUR, Condition
from posegen.errors import InputError, invisible_cause, suggestion
from posegen.recipe.conflicts import conflicts
from posegen.recipe.keys import RecipeKeys
from posegen.recipe.layers import GivenCamera, Settings, checked_layer, plain
from posegen.recipe.placements import placement_of
from posegen.recipe.schema import LoadedRecipe, ObjectSpec, Recipe
from posegen.runtime.limits import MAX_RECIPE_BYTES
from posegen.runtime.store import refuse_url
from posegen.runtime.user_code import is_python_file, split_name

PRESETS = Path(str(files("posegen.scenes")))


def load_recipe(recipe: str | os.PathLike[str] | Recipe | None = None, **overrides: Unpack[RecipeKeys]) -> Recipe:
    """Read a recipe and apply overrides, which take the recipe's own keys. `None` overrides nothing."""
    given = checked_layer({key: value for key, value in overrides.items() if value is not None}, Path(), "arguments")
    if isinstance(recipe, LoadedRecipe):
        if "scene" in given:
            given = _merge(_scene(given["scene"]), given)
        settings = _merge(plain(recipe), given)
    else:
        if isinstance(recipe, Recipe):
            given = _merge(checked_layer(_without_defaults(recipe), Path(), "Recipe"), given)
        elif recipe is not None:
            given = _merge(_read(Path(recipe)), given)
        settings = _merge(_scene(given.get("scene", Recipe().scene)), given)
    _allow_distractors(settings, given)
    if isinstance(settings.get("camera"), GivenCamera):
        from posegen.recipe.cameras import load_cameras

        size = settings.get("size")
        settings["camera"] = load_cameras(settings["camera"], size and tuple(size))
    loaded = msgspec.convert(settings, LoadedRecipe)
    conflict = next(conflicts(loaded), None)
    if conflict is not None:
        raise InputError(f"the recipe cannot be used: {conflict}.")
    return _with_parsed_axis(loaded)


def _allow_distractors(settings: Settings, given: Settings) -> None:
    """Meshes for clutter bring the default number of distractors to a scene, such as the bin, that has none."""
    placement = settings.get("placement", {})
    is_scenes_own = "distractors" not in given.get("placement", {})
    if settings.get("distractors") and is_scenes_own and placement.get("distractors") == [0, 0]:
        del placement["distractors"]


def _without_defaults(table: msgspec.Struct) -> Settings:
    """The keys that the table's maker has set."""
    settings = {}
    for field in msgspec.structs.fields(table):
        value = getattr(table, field.name)
        default = field.default
        if field.default_factory is not msgspec.NODEFAULT:
            default = field.default_factory()
        if value is None or (type(value) is type(default) and plain(value) == plain(default)):
            continue
        settings[field.name] = _without_defaults(value) if isinstance(value, msgspec.Struct) else value
    return settings


def _with_parsed_axis(recipe: Recipe) -> Recipe:
    """Check the axis against the placement's, and spell it in the one way that a manifest records."""
    if recipe.axis is None:
        return recipe
    condition = Condition.parse(recipe.axis, placement_of(recipe).axes)
    if condition.axis == "shape":
        puck = ObjectSpec(condition["shape"], colour=[*PUCK_COLOUR])
        recipe = msgspec.structs.replace(recipe, objects=[puck])
    return msgspec.structs.replace(recipe, axis=None if condition.value is None else str(condition))


def _scene(name: str) -> Settings:
    """The settings of a preset, a TOML file, an MJCF file or a placement in Python."""
    presets = {path.stem: path for path in sorted(PRESETS.glob("*.toml"))}
    if is_python_file(split_name(name)[0]):
        return {"placement": {"kind": "python", "python": name, "distractors": [0, 0]}}
    path = presets.get(name, Path(name))
    if not path.is_file():
        raise InputError(
            f'no scene "{name}".{suggestion(name, presets)} Built in: {", ".join(presets)}. '
            "Or give the path of a TOML or MJCF file, or FILE.py:NAME."
        )
    if path.suffix.lower() in (".xml", ".mjcf"):
        return {"placement": {"kind": "mjcf", "mjcf": str(path), "distractors": [0, 0]}}
    settings = _read(path)
    base = settings.get("scene", "")
    if (base in presets or is_python_file(split_name(base)[0])) and name not in presets:
        return _merge(_scene(base), settings)
    return settings


def _read(path: Path) -> Settings:
    refuse_url(path)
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
    return checked_layer(settings, path.parent, str(path))


def _merge(base: Settings, over: Settings) -> Settings:
    """Lay settings over others. Tables are merged key by key."""
    merged = dict(base)
    for key, value in over.items():
        if isinstance(value, dict) and isinstance(base.get(key), dict):
            value = _merge(base[key], value)
        merged[key] = value
    return merged
