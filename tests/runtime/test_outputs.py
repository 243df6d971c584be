"""No output replaces a file that is not of its own kind, and paths are checked before the work starts."""

import json
import os
import shutil
import signal
import subprocess
import sys

import cv2
import numpy as np
import pytest
from support import files, run, run_process

import posegen
from posegen.formats.results import HEADER, check_results_path, write_results
from posegen.pages.sheet import sheet_path
from posegen.runtime.staging import staged

# The input does not exist, so only a check that comes before the work can give the expected message.
FILE_OUTPUTS = [
    ["verify", "absent", "--json"],
    ["verify", "absent", "--html"],
    *(["track", "absent", flag] for flag in ("--json", "--html")),
    *(["score", "absent", "r.csv", flag] for flag in ("--json", "--html")),
    *(["axes", "absent", flag] for flag in ("--json", "--html")),
    *(["push", "--episodes", 0, flag] for flag in ("--json", "--html")),
    ["train", "absent", "--out"],
    ["predict", "absent.safetensors", "absent", "--out"],
]
THEIRS = {
    "scene_gt.json": json.dumps({"0": []}, indent=1),
    "notes.json": json.dumps({"notes": [], "rows": [{"a": 1}], "verdict": "mine"}, indent=1),
    "index.html": "<!doctype html><title>posegen: my notes</title><title>posegen verify</title>",
    "other-tool.csv": ",".join(HEADER) + "\n0,0,1,1,1 0 0 0 1 0 0 0 1,0 0 500,-1\n",
}
HOLD_A_DRAFT = """
import sys, pathlib
from posegen.runtime.staging import staged
with staged(pathlib.Path(sys.argv[1])) as draft:
    (draft / "file").write_text("whole")
    print(flush=True)
    input()
"""


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("command", FILE_OUTPUTS, ids=lambda command: f"{command[0]}{command[-1]}")
def test_bad_file_outputs_are_refused_before_the_work(command, dataset, tmp_path):
    for name, text in THEIRS.items():
        (tmp_path / name).write_text(text)
    shutil.copy(dataset / "shard-000000.tar", tmp_path)
    (tmp_path / "link").symlink_to("notes.json")
    before = files(tmp_path)
    expected = dict.fromkeys([*THEIRS, "shard-000000.tar", "link"], "is not overwritten")
    expected |= {"nowhere/out": "there is no folder", "s3://bucket/out": "is a URL", ".": "is a folder"}
    for name, message in expected.items():
        result = run(*command, name)
        assert result.exit_code == 2 and message in result.stderr, name
    assert files(tmp_path) == before


def test_bad_folder_outputs_are_refused(dataset, tmp_path):
    (tmp_path / "file").write_text("mine")
    commands = [["export", "coco", dataset], ["repair", dataset], ["inject", "units", dataset], ["record"]]
    for command in [*commands, ["axes", dataset, "--out"]]:
        for name, message in {"gs://bucket/x": "is a URL", "file": "is a file", "file/sub": "is a file"}.items():
            assert message in run(*command, name).stderr
    assert [path.name for path in tmp_path.iterdir()] == ["file"]


def test_two_outputs_are_not_one_file(dataset, tmp_path):
    (tmp_path / "link").symlink_to("r")
    assert "two outputs" in run("verify", dataset, "--json", "r", "--html", "link").stderr
    assert "two outputs" in run("axes", dataset, "--out", "r", "--json", tmp_path / "r").stderr
    assert "Give r.html" in run("view", dataset, "--out", "r.png").stderr
    assert not (tmp_path / "r").exists()


def test_a_report_replaces_only_its_own_kind(dataset, tmp_path):
    verify = ["verify", dataset / "shard-000000.tar", "--json", "v.json", "--html", "v.html"]
    track = ["track", dataset / "shard-000000.tar", "--tracker", "centroid", "--json", "t.json", "--html", "t.html"]
    assert run(*verify).exit_code == run(*track).exit_code == 0
    (tmp_path / "v.json").chmod(0o600)
    page = tmp_path / "v.html"  # Release 0.2.0 wrote no generator tag.
    page.write_text(page.read_text().replace('<meta name="generator" content="posegen">\n', ""))
    assert run(*verify).exit_code == run(*track).exit_code == 0
    assert "generator" in page.read_text() and (tmp_path / "v.json").stat().st_mode & 0o777 == 0o600
    assert run(*verify[:2], "--json", "t.json").exit_code == run(*track[:2], "--html", "v.html").exit_code == 2
    evaluation = posegen.Evaluation("Title", "object", "AR", [], [])
    for write in (evaluation.write_json, evaluation.write_html):
        with pytest.raises(posegen.InputError, match="not overwritten"):
            write("v.json")


def test_a_failed_write_keeps_the_earlier_report(dataset, tmp_path, monkeypatch):
    def full(descriptor):
        raise OSError(28, "No space left on device")

    command = ["track", dataset / "shard-000000.tar", "--tracker", "centroid", "--json", "t.json"]
    run(*command)
    before = files(tmp_path)
    monkeypatch.setattr(os, "fsync", full)
    assert "No space" in run(*command, "--mask", "colour").stderr and files(tmp_path) == before


def test_standard_output_gets_the_report_alone(dataset):
    command = ["track", dataset / "shard-000000.tar", "--tracker", "centroid", "--json", "/dev/stdout"]
    result = run_process("-m", "posegen", *command)
    assert json.loads(result.stdout)["rows"] and "Tracker error" in result.stderr
    assert "Wrote" not in result.stderr


def test_verify_names_its_reports_beside_its_summary(dataset, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    result = run("verify", dataset, "--json", "report.json", "--workers", 1)
    assert "Wrote report.json." in result.stderr and "Wrote" not in result.stdout


def test_results_replace_only_untouched_results_of_ours(tmp_path):
    path = tmp_path / "r.csv"
    for _ in range(2):
        write_results(path, [], {"true_boxes": True})
    path.write_text(THEIRS["other-tool.csv"])
    with pytest.raises(posegen.InputError, match=r"r\.csv is not a results file"):
        check_results_path(path)
    path.unlink()
    (tmp_path / "r.csv.json").write_text(THEIRS["notes.json"])
    with pytest.raises(posegen.InputError, match=r"r\.csv\.json is not"):
        check_results_path(path)


def test_views_keep_apart_and_spare_other_pictures(dataset, tmp_path):
    pages = [posegen.view(shutil.copytree(dataset, name), frames=1) for name in ("part.v1", "part.v2")]
    assert [page.name for page in pages] == ["part.v1-view.html", "part.v2-view.html"]
    assert sheet_path(tmp_path / "page.v1") != sheet_path(tmp_path / "page.v2")
    assert run("view", "part.v1", "--frames", 1).exit_code == 0
    cv2.imwrite("part.v1-view.png", np.zeros((4, 4), np.uint8))
    assert "not a contact sheet" in run("view", "part.v1").stderr
    # The sheets of release 0.2.0 bear no mark either, but lie beside a page of that release.
    pages[0].write_text(pages[0].read_text().replace('<meta name="generator" content="posegen">\n', ""))
    assert run("view", "part.v1", "--frames", 1).exit_code == 0


@pytest.mark.parametrize("ending", [signal.SIGKILL, signal.SIGHUP])
def test_the_next_run_removes_dead_drafts_and_spares_live_ones(tmp_path, ending):
    def start(name):
        command = [sys.executable, "-c", HOLD_A_DRAFT, name]
        process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        process.stdout.readline()
        return process

    (tmp_path / ".next.mine").mkdir()
    with start("live") as live, start("dead") as dead:
        dead.send_signal(ending)
        dead.communicate()
        with staged(tmp_path / "next"):
            pass
        live.communicate(b"\n")
    assert sorted(path.name for path in tmp_path.iterdir()) == [".next.mine", "live", "next"]
    assert (tmp_path / "live/file").read_text() == "whole"
