import hashlib
import json
import shutil

import numpy as np
import pytest
from support import files, frames_of, members_of, run, run_process

import posegen

SMALL = {"objects": "puck,bracket", "size": "160x120", "workers": 1}


def test_the_two_main_commands(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    built = run("build", "--objects", "puck,block", "--n", 12, "--shard-size", 8)
    assert built.exit_code == 0 and "datasets/puck-block" in built.stdout
    checked = run("verify", *sorted(tmp_path.glob("datasets/puck-block/shard-*.tar")), "--json", "report.json")
    report = json.loads((tmp_path / "report.json").read_text())
    assert checked.exit_code == 0
    assert (report["verdict"], report["frames"], report["failed_frames"], report["faults"]) == ("verified", 12, 0, [])


def test_one_worker_and_two_write_the_same_bytes(tmp_path):
    for workers in (1, 2):
        posegen.build(**SMALL | {"workers": workers}, n=33, shard_size=14, out=tmp_path / str(workers))
    assert files(tmp_path / "1") == files(tmp_path / "2")


def test_a_frame_depends_on_the_seed_but_not_on_n_or_shard_size(tmp_path):
    def frames(name, **settings):
        posegen.build(**SMALL, out=tmp_path / name, **settings)
        return [dict(frame.members) for frame in frames_of(tmp_path / name)]

    assert frames("a", n=7, shard_size=3) == frames("b", n=12)[:7] != frames("c", n=7, seed=1)


def test_lighting_is_a_factor_of_its_own(tmp_path):
    posegen.build(**SMALL, n=5, out=tmp_path / "a")
    posegen.build(**SMALL, n=5, out=tmp_path / "b", lighting={"count": 4})
    for a, b in zip(frames_of(tmp_path / "a"), frames_of(tmp_path / "b"), strict=True):
        assert [name for name in a.members if a.members[name] != b.members[name]] == ["meta.json", "rgb.jpg"]


def test_manifest_and_index(dataset):
    text = (dataset / "manifest.json").read_text()
    manifest = json.loads(text)
    assert (manifest["format_version"], manifest["frames"], manifest["complete"]) == (1, 20, True)
    assert str(dataset.parent) not in text
    for entry in manifest["shards"]:
        assert entry["sha256"] == hashlib.sha256((dataset / entry["name"]).read_bytes()).hexdigest()
    index = json.loads((dataset / "key_to_shard.json").read_text())
    keys = {name.partition(".")[0] for name, _ in members_of(dataset / "shard-000001.tar") if "." in name}
    assert len(index) == 20 and {key for key, shard in index.items() if shard == 1} == keys
    info = json.loads((dataset / "models/models_info.json").read_text())
    assert info["1"]["diameter"] == pytest.approx(np.hypot(70, 40)) and len(info["2"]["symmetries_discrete"]) == 23


def test_a_shard_copied_alone_verifies(dataset, tmp_path):
    assert posegen.verify(shutil.copy(dataset / "shard-000001.tar", tmp_path)).verdict == "verified"


def test_objects_rest_on_the_floor(dataset):
    from posegen.data.dataset import Dataset

    models = Dataset(dataset).models(0)
    for frame in frames_of(dataset):
        for obj_id, T in zip(frame.obj_ids, frame.poses, strict=True):
            T_world_obj = np.linalg.inv(frame.T_cam_world) @ T
            assert abs((models[obj_id].vertices @ T_world_obj[2, :3] + T_world_obj[2, 3]).min()) < 5e-4


def test_floating_rotations_are_uniform_and_in_view(tmp_path):
    posegen.build(objects="bracket", scene="floating", size="64x48", n=150, out=tmp_path / "d", workers=1)
    frames = frames_of(tmp_path / "d")
    R = np.array([frame.poses[0][:3, :3] for frame in frames])
    assert np.abs(R.mean(axis=0)).max() < 0.17 and np.abs((R**2).mean(axis=0) - 1 / 3).max() < 0.1
    assert np.mean([frame.info[0].px_count_all == frame.amodal_masks[0].count for frame in frames]) > 0.9


def test_png_colour_and_float_depth(tmp_path):
    posegen.build(**SMALL, n=2, out=tmp_path / "d", output={"rgb": "png", "float_depth": True, "depth_scale": 0.5})
    frame = frames_of(tmp_path / "d")[0]
    assert frame.colour_member == "rgb.png" and frame.rgb.shape == (120, 160, 3)
    assert np.abs(frame.float_depth * 1000 - frame.stored_depth * 0.5).max() < 0.251


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["--objects", "pukc"], 'Did you mean "puck"'),
        ([], "no objects"),
        (["--objects", "puck", "--n", "0"], "n: Expected `int` >= 1"),
        (["--objects", "puck", "--size", "big"], "640x480"),
        (["--objects", "puck", "--size", "90000x10"], "8192"),
        (["--objects", "puck", "--copies", "5:2"], "backwards"),
        (["--objects", "puck", "--units", "feet"], "cm, in, m, mm"),
        (["--objects", "puck", "--scene", "tabeltop"], 'Did you mean "tabletop"'),
        (["missing.toml"], "missing.toml"),
        (["--objects", "noise.stl", "--units", "mm"], "noise.stl"),
    ],
)
def test_bad_input_is_named_and_leaves_nothing(arguments, words, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "noise.stl").write_bytes(b"not a mesh")
    result = run("build", *arguments, "--out", "out", "--workers", 1)
    assert result.exit_code == 2 and words in result.stderr
    assert not (tmp_path / "out").exists()


def test_other_data_is_never_overwritten(tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    assert run("build", "--objects", "puck", "--out", tmp_path).exit_code == 2
    assert files(tmp_path) == {"notes.txt": b"mine"}


def test_doctor():
    assert "OpenGL" in run("doctor").stdout
    result = run_process("-m", "posegen", "doctor", GLCONTEXT_LINUX_LIBEGL="libmissing.so")
    assert result.returncode == 2 and "apt-get install libegl1" in result.stderr and "Traceback" not in result.stderr


def test_help_imports_no_heavy_library():
    result = run_process("-X", "importtime", "-m", "posegen", "--help")
    assert "build" in result.stdout and "numpy" not in result.stderr


def test_a_script_needs_no_main_guard(tmp_path):
    script = tmp_path / "script.py"
    script.write_text(
        f"import posegen\nprint(posegen.build(objects='puck', n=4, workers=2, out={str(tmp_path / 'd')!r}).frames)"
    )
    assert run_process(script).stdout == "4\n"


@pytest.mark.parametrize("url", ["gs://bucket", "https://example.invalid/data"])
def test_an_unknown_url_is_no_output_folder(url, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "recipes").mkdir()
    (tmp_path / "recipes/r.toml").write_text(f'out = "{url}"')
    for arguments in (["--out", url], ["recipes/r.toml"]):
        result = run("build", "--objects", "puck", "--n", 1, *arguments)
        assert result.exit_code == 2 and "is a URL" in result.stderr
    assert sorted(path.name for path in tmp_path.rglob("*")) == ["r.toml", "recipes"]


def test_an_error_of_a_library_is_not_blamed_on_the_output_folder(tmp_path, monkeypatch):
    def unloadable(*_):
        raise OSError("libplugin.so: undefined symbol: mj_step")

    monkeypatch.setattr("posegen.generation.building.frames.draw_scene", unloadable)
    with pytest.raises(posegen.InputError, match=r"libplugin\.so: undefined symbol") as error:
        posegen.build(**SMALL, n=1, out=tmp_path / "d")
    assert "cannot write" not in str(error.value)


def test_a_stream_shows_progress_when_asked(capsys, monkeypatch):
    monkeypatch.setattr("sys.stderr.isatty", lambda: True)
    assert len(list(posegen.stream(**SMALL, n=2))) == 2 and not capsys.readouterr().err
    assert len(list(posegen.stream(**SMALL, n=2, progress=True))) == 2 and "streaming" in capsys.readouterr().err
