import errno
import json
import os
import re
import shutil
import signal
import subprocess
import sys
import time
from types import SimpleNamespace

import psutil
import pytest
from PIL import Image
from support import chiral_part, files, members_of, run, write_tar

import posegen
from posegen.generation.building import batches, drafts, progress
from posegen.generation.building.parts import ArrayPart
from posegen.generation.building.workspace import workspace
from posegen.runtime.store import LocalStore

SMALL = {"objects": "puck,block", "size": "96x72", "workers": 1, "shard_size": 10}
FLAGS = ["--objects", "puck,block", "--size", "96x72", "--shard-size", "10"]


@pytest.fixture(scope="module")
def clean(tmp_path_factory):
    return posegen.build(**SMALL, n=43, out=tmp_path_factory.mktemp("clean") / "data").path


@pytest.fixture
def copy(clean, tmp_path):
    return shutil.copytree(clean, tmp_path / "copy")


def manifest(folder):
    return json.loads((folder / "manifest.json").read_text())


def test_extending_gives_the_bytes_of_one_run_and_keeps_whole_shards(clean, tmp_path):
    posegen.build(**SMALL, n=27, out=tmp_path)
    before = (tmp_path / "shard-000001.tar").stat()
    summary = posegen.build(**SMALL, n=43, out=tmp_path)
    assert (summary.frames, summary.built) == (43, 23) and files(tmp_path) == files(clean)
    assert os.path.samestat(before, (tmp_path / "shard-000001.tar").stat())
    assert posegen.build(**SMALL, n=43, out=tmp_path).built == 0 and files(tmp_path) == files(clean)


def flip(path, where):
    data = bytearray(path.read_bytes())
    data[where(data)] ^= 1
    path.write_bytes(data)


DAMAGE = {
    "lost": lambda path: path.unlink(),
    "empty": lambda path: path.write_bytes(b""),
    "cut": lambda path: os.truncate(path, 30_000),
    "pixel": lambda path: flip(path, lambda data: data.index(b"IDAT") + 40),
    "seed": lambda path: flip(path, lambda data: data.index(b'"seed":0,"scene"') + 7),
    "filling": lambda path: flip(path, lambda data: data.index(b"IEND") + 9),
    "appended": lambda path: path.write_bytes(path.read_bytes() + b"more"),
    "misnamed": lambda path: shutil.copy(path.with_name("shard-000001.tar"), path),
}


@pytest.mark.parametrize("listed", [True, False])
@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_shard_is_replaced(clean, copy, damage, listed):
    DAMAGE[damage](copy / "shard-000004.tar")
    if not listed:
        (copy / "manifest.json").unlink()
    assert posegen.build(**SMALL, n=43, out=copy).built == 3
    assert files(copy) == files(clean)


def test_damaged_indexes_and_models_are_written_again(clean, copy):
    for name in ("manifest.json", "key_to_shard.json", "models/obj_000001.ply", "models/models_info.json"):
        os.truncate(copy / name, 100)
    assert posegen.build(**SMALL, n=43, out=copy).built == 0
    assert files(copy) == files(clean)


def test_shards_with_injected_faults_do_not_count_as_built(clean, tmp_path):
    posegen.inject("camera-axes", clean, tmp_path / "wrong")
    posegen.build(**SMALL, n=43, out=tmp_path / "wrong")
    assert files(tmp_path / "wrong") == files(clean)


@pytest.mark.parametrize("listed", [True, False])
@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"seed": 3}, "seed was 0 and is 3"),
        ({"views": {"fov": 50}}, "views.fov was 45.0 and is 50.0"),
        ({"objects": "puck,nut"}, 'objects.1.source was "block" and is "nut"'),
        ({"shard_size": 20}, "--shard-size 10 and not 20"),
        ({"shard_size": 5}, "--shard-size 10 and not 5"),
        ({"n": 42}, "--n 43 or more"),
    ],
)
def test_other_settings_are_refused_by_name(copy, change, words, listed):
    if not listed:
        (copy / "manifest.json").unlink()
    before = files(copy)
    with pytest.raises(posegen.InputError, match=words):
        posegen.build(**SMALL | {"n": 60} | change, out=copy)
    assert files(copy) == before


def test_changed_files_are_refused_and_moved_ones_are_not(tmp_path):
    (inputs := tmp_path / "inputs").mkdir()
    chiral_part().export(inputs / "part.stl")
    (inputs / "photos").mkdir()
    Image.new("RGB", (32, 32), "red").save(inputs / "photos/a.png")
    (inputs / "cell.xml").write_text('<mujoco><worldbody><geom type="plane" size="1 1 .1"/></worldbody></mujoco>')

    def build(folder, n):
        given = {"objects": folder / "part.stl", "textures": folder / "photos", "scene": folder / "cell.xml"}
        return posegen.build(**SMALL | given, units="mm", n=n, out=tmp_path / "data")

    build(inputs, 2)
    assert build(shutil.copytree(inputs, tmp_path / "moved"), 3).frames == 3
    chiral_part().apply_scale(1.01).export(inputs / "part.stl")
    Image.new("RGB", (32, 32), "red").save(inputs / "photos/b.png")
    (inputs / "cell.xml").write_text((inputs / "cell.xml").read_text().replace("1 1", "2 2"))
    with pytest.raises(posegen.InputError, match=r"mesh of object 1 \(part\) changed.*photographs changed.*MJCF"):
        build(inputs, 4)


def test_a_dataset_that_records_less_about_itself_can_be_extended(copy):
    described = manifest(copy)
    del described["inputs"], described["recipe"]["axis"], described["recipe"]["placement"]["task_look"]
    (copy / "manifest.json").write_text(json.dumps(described))
    assert posegen.build(**SMALL, n=50, out=copy).built == 10


def test_somebody_elses_shards_are_never_overwritten(clean, tmp_path):
    write_tar(tmp_path / "shard-000000.tar", [m for m in members_of(clean / "shard-000000.tar") if "." in m[0]])
    before = files(tmp_path)
    assert "never overwritten" in run("build", *FLAGS, "--out", tmp_path).stderr and files(tmp_path) == before


@pytest.mark.parametrize(("held", "asked"), [(None, None), (None, "0/2"), ("1/2", None), ("0/2", "2/2")])
def test_two_builds_cannot_collide(tmp_path, held, asked):
    with workspace(tmp_path, held and ArrayPart.parse(held)) as scratch:
        with pytest.raises(posegen.InputError, match="another build"):
            posegen.build(**SMALL, n=1, out=tmp_path, part=asked)
        assert scratch.is_dir()


def test_parts_give_the_bytes_of_one_run(clean, tmp_path):
    common = ["build", *FLAGS, "--n", 43, "--workers", 1, "--out", tmp_path]
    with workspace(tmp_path, ArrayPart.parse("1/3")):  # as if that part were running
        assert "--finish" in run(*common, "--part", "2/3").stdout
        run(*common, "--part", "3/3")
    assert "other settings" in run(*common, "--part", "1/3", "--seed", 1).stderr
    early = run(*common, "--finish")
    assert early.exit_code == 1 and "shard-000001.tar, shard-000004.tar are missing" in early.stderr
    assert not manifest(tmp_path)["complete"] and "unfinished" in run("verify", tmp_path).stdout
    run(*common, "--part", "1/3")
    assert "nothing to build" in run(*common, "--part", "7/9").stdout
    assert run(*common, "--finish").exit_code == 0 and files(tmp_path) == files(clean)
    assert run(*common, "--part", "1/3").exit_code == 0 and manifest(tmp_path)["complete"]
    assert [run(*common, "--part", text).exit_code for text in ("4/3", "0/0", "half")] == [2, 2, 2]


@pytest.mark.parametrize(
    ("module", "name", "calls"),
    [(batches, "write_frame", 25), (drafts, "assemble", 3), *((LocalStore, "publish", n) for n in (0, 1, 3))],
)
def test_a_full_disk_loses_nothing(clean, tmp_path, monkeypatch, module, name, calls):
    real, made = getattr(module, name), iter(range(calls))

    def failing(*arguments):
        if next(made, None) is None:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        return real(*arguments)

    with monkeypatch.context() as patch:
        patch.setattr(module, name, failing)
        result = run("build", *FLAGS, "--n", 43, "--workers", 1, "--out", tmp_path)
    assert result.exit_code == 2 and "No space left on device. Make room" in result.stderr
    kept = len(list(tmp_path.glob("*.tar")))
    assert not (tmp_path / "manifest.json").exists() or not manifest(tmp_path)["complete"]
    assert posegen.build(**SMALL, n=43, out=tmp_path).built == max(43 - 10 * kept, 0)
    assert files(tmp_path) == files(clean)


def test_shards_gathered_from_several_machines_can_be_finished(clean, tmp_path):
    for shard in clean.glob("*.tar"):
        shutil.copy(shard, tmp_path)
    assert posegen.build(**SMALL, n=43, out=tmp_path, finish=True).built == 0 and files(tmp_path) == files(clean)


def test_a_long_build_says_what_to_expect(tmp_path, monkeypatch):
    for name in ("_SAMPLE_SECONDS", "_LONG_SECONDS"):
        monkeypatch.setattr(progress, name, 1e-4)
    monkeypatch.setattr(progress.shutil, "disk_usage", lambda path: SimpleNamespace(free=1000))
    monkeypatch.setattr(progress, "_warn", (warnings := []).append)
    expected = re.search(
        r"Expect ([\d.]+)kB for 40 frames", run("build", *FLAGS, "--n", 40, "--workers", 1, "--out", tmp_path).stderr
    )
    assert float(expected[1]) * 1000 == pytest.approx(sum(map(len, files(tmp_path).values())), rel=0.4)
    assert "the disk has 1.00kB free" in warnings[0]


def test_an_unfinished_dataset_says_so_when_loaded(tmp_path, caplog):
    posegen.build(**SMALL, n=20, out=tmp_path, part="0/2")
    assert len(posegen.load(tmp_path)) == 10 and "unfinished" in caplog.text


def until(condition):
    for _ in range(12_000):
        if condition():
            return
        time.sleep(0.01)
    raise TimeoutError


def alive(process):
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def test_signals_leave_no_orphan_and_no_bad_shard(tmp_path):
    out = tmp_path / "stopped"
    command = [sys.executable, "-m", "posegen", "build", *FLAGS, "--workers", "2", "--out", out, "--n"]
    for sent in (signal.SIGINT, signal.SIGTERM, signal.SIGKILL):
        count = len(list(out.glob("*.tar")))
        build = psutil.Popen([*command, "100000"], stderr=subprocess.PIPE, text=True, start_new_session=True)
        until(lambda: len(list(out.glob("*.tar"))) > count)  # noqa: B023
        children = build.children(recursive=True)
        (os.killpg if sent == signal.SIGINT else os.kill)(build.pid, sent)
        errors = build.communicate()[1]
        until(lambda: not any(map(alive, children)))  # noqa: B023
        assert children and "Traceback" not in errors
        assert sent == signal.SIGKILL or (build.returncode == 130 and "same command goes on" in errors)
        assert posegen.verify(out, workers=1).verdict == "verified" and not manifest(out)["complete"]

    n = 10 * len(list(out.glob("*.tar"))) + 45
    build = psutil.Popen([*command, str(n)], stderr=subprocess.PIPE, text=True)
    until(build.children)
    build.children()[0].kill()
    assert "does its work again" in build.communicate()[1] and build.returncode == 0
    assert files(out) == files(posegen.build(**SMALL, n=n, out=tmp_path / "clean").path)
