import pickle
import re
from pathlib import Path

import pytest
import trimesh

from posegen import InputError, Recipe
from posegen.recipe.loading import load_recipe


def test_flags_override_the_recipe_which_overrides_the_scene(tmp_path):
    (tmp_path / "scene.toml").write_text("[views]\nper_scene = 2\nroll = 5\nfov = 60")
    (tmp_path / "r.toml").write_text('objects = ["puck"]\nscene = "scene.toml"\nn = 7\n[views]\nfov = 50\naim = 0.1')
    recipe = load_recipe(tmp_path / "r.toml", n=9, views={"aim": 0.2}, size="320x240", copies="2:3")
    assert (recipe.n, recipe.size, recipe.copies) == (9, (320, 240), (2, 3))
    assert (recipe.views.per_scene, recipe.views.roll, recipe.views.fov, recipe.views.aim) == (2, (5, 5), 50, 0.2)


def test_paths_are_relative_to_the_recipe(tmp_path):
    (tmp_path / "r.toml").write_text('objects = ["puck", {source = "parts/a.stl", units = "mm"}]\nout = "data"')
    recipe = load_recipe(tmp_path / "r.toml")
    assert [spec.source for spec in recipe.objects] == ["puck", str(tmp_path / "parts/a.stl")]
    assert recipe.out == str(tmp_path / "data")


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("[views]\nelevaton = 3", r'unknown key "views.elevaton". Did you mean "elevation"\? Valid keys: per_scene'),
        ('objects = [{source = "puck", color = [1, 0, 0]}]', 'Did you mean "colour"'),
        ("[views]\nelevation = [10, 200]", "views.elevation"),
        ("[views]\ndistance = nan", "finite"),
        ('n = "many"', "n: Expected `int`"),
        ("n = ", "not valid TOML"),
    ],
)
def test_errors_name_the_file_and_the_key(text, words, tmp_path):
    (tmp_path / "r.toml").write_text(text)
    with pytest.raises(InputError, match=rf"r\.toml.*{words}"):
        load_recipe(tmp_path / "r.toml")


def test_a_misspelt_argument_is_an_error():
    with pytest.raises(InputError, match="shard_size"):
        load_recipe(shardsize=3)


def test_a_file_saved_on_windows(tmp_path):
    (tmp_path / "r.toml").write_bytes(b"\xef\xbb\xbfn = 3\r\nseed = 4\r\n")
    assert load_recipe(tmp_path / "r.toml") == load_recipe(n=3, seed=4)


@pytest.mark.parametrize("path", sorted(Path(__file__).parents[2].glob("datasets/*.toml")), ids=lambda path: path.name)
def test_example_recipes_build(path, tmp_path):
    import posegen

    text = path.read_text()
    path = tmp_path / path.name
    path.write_text(text)
    # Stand-ins for the files of a dataset that a recipe is written for.
    (tmp_path / "models").mkdir()
    for name in re.findall(r"models/\w+\.ply", text):
        trimesh.creation.box((20, 30, 40)).export(tmp_path / name)
    (tmp_path / "camera.json").write_text('{"fx": 600, "fy": 600, "cx": 320, "cy": 240, "width": 640, "height": 480}')
    objects = None if load_recipe(path).objects else "nut"
    assert posegen.build(path, objects=objects, n=2, size="160x120", out=tmp_path / "d", workers=1).frames == 2


@pytest.mark.parametrize(
    "settings",
    [
        {"scene": "bin"},
        {"scene": "bin", "copies": (1, 1), "views": {"aim": 0.4}},
        {"scene": "push", "placement": {"task_look": False}},
        {"scene": "sequence", "objects": ["puck", {"source": "nut", "metallic": 1}]},
        {"objects": "puck,block", "size": "320x240", "copies": 2, "out": Path("data"), "camera": None},
    ],
    ids=str,
)
def test_a_recipe_object_means_what_its_keywords_do(settings):
    expected = load_recipe(**settings)
    assert load_recipe(Recipe(**settings)) == expected
    assert load_recipe(pickle.loads(pickle.dumps(Recipe(**settings)))) == expected
    assert load_recipe(Recipe(**settings), n=7) == load_recipe(expected, n=7) == load_recipe(**settings, n=7)


def test_a_recipe_object_takes_its_scene_and_is_checked():
    assert load_recipe(Recipe(scene="bin")).placement.kind == "bin"
    assert load_recipe(Recipe(copies=3), scene="bin").copies == (3, 3)
    with pytest.raises(InputError, match="Recipe: n: Expected `int` >= 1"):
        load_recipe(Recipe(n=0))
