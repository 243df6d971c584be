import cv2
from browser import inspect_page
from support import run

import posegen


def test_the_report_in_a_browser(dataset, tmp_path):
    broken = posegen.inject("pose-error", dataset, tmp_path / 'a<b> & "c"', frames=3)
    assert run("verify", broken, "--html", tmp_path / "report.html").exit_code == 1
    page = inspect_page(tmp_path / "report.html", tmp_path)
    assert "rejected: 3 of 20 frames" in page["text"] and 'a<b> & "c"' in page["text"]
    assert page["widths"] == [320] * 6 and page["fetched"] == 0


def test_the_viewer_in_a_browser(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    name = 'a<b> & "c"'
    posegen.build(objects=[{"source": "bracket", "name": name}, "puck"], n=30, size="160x120", out="d", workers=1)
    assert run("view", "d", "--frames", 5).exit_code == 0
    page = inspect_page(tmp_path / "d-view.html", tmp_path)
    assert f"1: {name}" in page["text"] and "30 frames" in page["text"] and "svg" in page["tags"]
    assert page["widths"] == [288] * 2 + [160] * 20 and page["fetched"] == 0
    assert cv2.imread("d-view.png").shape == (240, 640, 3)
    (tmp_path / "mine.html").write_text("mine")
    assert run("view", "d").exit_code == 0 and run("view", "d", "--out", "mine.html").exit_code == 2
