"""The typed keyword arguments and the docstrings say what the schema does."""

import inspect
import re
from typing import Literal, get_args, get_origin, get_type_hints, is_typeddict

import msgspec
import pytest

import posegen
from posegen.cli import cli
from posegen.recipe import schema
from posegen.recipe.keys import CalibrationKeys, RecipeKeys, SharedKeys
from posegen.recipe.loading import load_recipe

TABLES = schema.Table.__subclasses__()


def within(hint):
    """A type, and all the types that it is built from."""
    yield hint
    if get_origin(hint) is not Literal:
        for argument in get_args(hint):
            yield from within(argument)


def choices(hint):
    return {value for part in within(hint) if get_origin(part) is Literal for value in get_args(part)}


def mirrored(table, keys):
    """Compare a table with its keys, and return it with all the tables below it."""
    hints = get_type_hints(keys)
    fields = msgspec.structs.fields(table)
    assert set(hints) == {field.name for field in fields} | ({"container"} if table is schema.Recipe else set())
    assert keys.__required_keys__ == {field.name for field in fields if field.required}
    seen = {table}
    for field in fields:
        hint = hints[field.name]
        short_form = schema.DepthSensorModel if field.name == "depth_sensor" else None  # stands for its whole table
        assert choices(hint) == choices(field.type) | choices(short_form), field.name
        if field.type in (bool, int, float):
            assert field.type in within(hint), field.name
        tables = dict.fromkeys(part for part in within(field.type) if part in TABLES)
        # A calibration file's entry has no table, since loading replaces it by the file's cameras.
        dictionaries = dict.fromkeys(
            part for part in within(hint) if is_typeddict(part) and part is not CalibrationKeys
        )
        for inner, inner_keys in zip(tables, dictionaries, strict=True):
            seen |= mirrored(inner, inner_keys)
    return seen


def test_the_keys_mirror_every_table_of_the_schema():
    assert mirrored(schema.Recipe, RecipeKeys) == set(TABLES)


@pytest.mark.parametrize("table", TABLES)
def test_a_tables_docstring_documents_its_keys(table):
    assert tuple(re.findall(r"^    (\w+): ", inspect.getdoc(table), re.MULTILINE)) == table.__struct_fields__


@pytest.mark.parametrize("name", ["build", "stream"])
def test_the_settings_are_typed(name):
    assert get_args(inspect.signature(getattr(posegen, name)).parameters["settings"].annotation) == (RecipeKeys,)


def test_every_flag_that_preview_and_axes_pass_on_is_a_key():
    flags = {option.name for option in cli.commands["build"].params} - {"recipe", "preview", "ray", "part", "finish"}
    assert flags <= set(get_type_hints(RecipeKeys))
    flags = {option.name for option in cli.commands["axes"].params} - {"json_file", "html"}
    assert "container" in flags
    assert flags <= {*get_type_hints(SharedKeys), *inspect.signature(posegen.axes).parameters}


def test_a_container_joins_the_placement(tmp_path):
    recipe = load_recipe(objects="puck", scene="bin", container=tmp_path / "a.stl", placement={"container_up": "y"})
    assert (recipe.placement.container, recipe.placement.container_up) == (str(tmp_path / "a.stl"), "y")
    (tmp_path / "r.toml").write_text('objects = "puck"\nscene = "bin"\ncontainer = "b.stl"')
    assert load_recipe(tmp_path / "r.toml").placement.container == str(tmp_path / "b.stl")
