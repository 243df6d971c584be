"""The probe turns away drivers that draw wrongly, and only those."""

import os
import re
from functools import cache
from pathlib import Path

import pytest
from faulty_shaders import spoil
from hand_scenes import looking, scene_of
from support import run, run_process

import posegen
from posegen.generation.rendering import context, programs, renderer
from posegen.generation.rendering.devices import no_device
from posegen.generation.rendering.probe import verdicts
from posegen.geometry.camera import Camera
from posegen.geometry.lens import Lens


def start():
    """Choose a device as a new process would."""
    made, driver = context._started.__wrapped__()
    made.release()
    return driver


@pytest.fixture(scope="module", autouse=True)
def warm(cache):
    """The sound driver's verdict is in the cache, and must excuse no other."""
    start()


@pytest.fixture(autouse=True)
def no_lens_yet(monkeypatch):
    monkeypatch.setattr(context, "_draws_lenses", False)


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ("4 bits", "slivers wrongly"),
        ("6 bits", "slivers wrongly"),
        ("coarse z-buffer", "close faces wrongly"),
        ("inexact depth", "depth is wrong"),
        ("black", r"shades a red patch as RGB \[0, 0, 0\]"),
        ("swapped channels", "shades a red patch"),
        ("too dark", "shades a red patch"),
        ("speckles", r"pixels of a sheet under 0 lamps wrongly: one as RGB \[0, 0, 0\]"),
        ("black margin", "shades 61,440 pixels"),
        ("black under two lamps", "19,200 pixels of a sheet under 2 lamps"),
        ("far depth", "depth is wrong"),
        ("no shadows", "in shadow"),
        ("flipped textures", "a textured patch"),
        ("dome syntax", '"light" does not compile .*error'),
    ],
)
def test_a_faulty_driver_is_refused(monkeypatch, fault, cause):
    name = re.escape(context.driver().name)
    spoil(monkeypatch.setattr, fault)
    with pytest.raises(posegen.GLUnavailable, match=f"{name}: .*{cause}"):
        start()


def test_a_driver_that_is_exact_enough_passes(monkeypatch):
    spoil(monkeypatch.setattr, "7 bits")
    assert start() == context.driver()


def test_a_faulty_gpu_is_passed_over_unless_it_was_chosen(monkeypatch, caplog):
    sound = context.driver()
    spoil(monkeypatch.setattr, "syntax", gpu=True)
    assert start().name == sound.name
    assert "Imagined 9000" in caplog.text and "does not compile" in caplog.text
    monkeypatch.setenv("POSEGEN_DEVICES", f"9,{sound.device}")
    with pytest.raises(posegen.GLUnavailable, match=r"the chosen device fails.*Imagined 9000"):
        start()


def test_a_gpu_that_fails_through_a_lens_is_passed_over_for_a_lens_alone(monkeypatch, caplog):
    sound = context.driver()
    spoil(monkeypatch.setattr, "black through a lens", gpu=True)
    pinhole = Camera.from_fov(50, 64, 48)
    view = looking((1, 0, 1), (0, 0, 0), Camera(pinhole.K, 64, 48, Lens("opencv", (-0.1, 0, 0, 0))))
    monkeypatch.setattr(context, "_started", cache(context._started.__wrapped__))
    assert "Imagined 9000" in context.driver().name
    with pytest.raises(posegen.GLUnavailable, match=r"Imagined 9000.*through a lens, it shades"):
        renderer.render_geometry(scene_of(), view)
    context._started.cache_clear()
    renderer.render_geometry(scene_of(), view)
    assert context.driver().name == sound.name and "through a lens, it shades" in caplog.text


def test_a_driver_that_does_not_start_names_its_variables(monkeypatch):
    monkeypatch.setenv("GALLIUM_DRIVER", "llvmpip")
    assert re.search("without .*GALLIUM_DRIVER=llvmpip", str(no_device([])))


def test_workers_that_pass_a_gpu_over_warn_once_and_write_the_usual_bytes(tmp_path):
    (tmp_path / "sitecustomize.py").write_text(
        "import os, faulty_shaders\nif 'POSEGEN_WORKER' in os.environ: faulty_shaders.spoil(setattr, 'black', gpu=True)"
    )
    path = os.pathsep.join([str(tmp_path), str(Path(__file__).parents[1]), str(Path(posegen.__file__).parents[1])])
    build = "build", "--objects", "puck", "--size", "64x48", "--n", 12
    result = run_process("-m", "posegen", *build, "--workers", 2, "--out", tmp_path / "a", PYTHONPATH=path)
    assert result.returncode == 0 and result.stderr.count("Imagined 9000") == 1, result.stderr
    run(*build, "--workers", 1, "--out", tmp_path / "b")
    assert (tmp_path / "a/shard-000000.tar").read_bytes() == (tmp_path / "b/shard-000000.tar").read_bytes()


def test_the_cache_spares_only_a_driver_that_has_passed(tmp_path, monkeypatch):
    runs = []
    monkeypatch.setattr(verdicts, "_quick_checks", lambda: runs.append(1))
    monkeypatch.setenv("POSEGEN_CACHE", str(tmp_path))
    start()
    start()
    assert len(runs) == 1
    (entry,) = tmp_path.iterdir()
    entry.write_bytes(b"\xff\x00 damaged")
    start()
    monkeypatch.setenv("MESA_NO_DITHER", "1")
    start()
    monkeypatch.setenv("POSEGEN_CACHE", str(entry / "unwritable"))
    start()
    assert len(runs) == 4


def test_what_only_doctor_finds_is_remembered(tmp_path, monkeypatch):
    monkeypatch.setenv("POSEGEN_CACHE", str(tmp_path))
    spoil(monkeypatch.setattr, "lens")
    monkeypatch.setattr(programs, "every", programs.hardest)  # The others take long to compile.
    start()
    result = run("doctor")
    assert result.exit_code == 2 and "through a lens" in result.stderr and "moderngl" in result.stderr
    with pytest.raises(posegen.GLUnavailable, match=r"doctor.*through a lens"):
        start()


def test_an_image_beyond_the_drivers_limit_is_refused(monkeypatch):
    monkeypatch.setitem(context.gl_context().info, "GL_MAX_RENDERBUFFER_SIZE", 100)
    view = looking((1, 0, 1), (0, 0, 0), Camera.from_fov(50, 101, 33))
    with pytest.raises(posegen.GLUnavailable, match="at most 100 pixels"):
        renderer.render(scene_of(), view)
