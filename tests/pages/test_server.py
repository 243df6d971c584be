"""`view --serve`, as a process of its own."""

import json
import os
import re
import signal
import socket
import subprocess
import sys
from contextlib import closing, contextmanager
from http.client import HTTPConnection

import psutil
import pytest
from support import members_of, run, write_tar

import posegen


@contextmanager
def serving(path):
    command = [sys.executable, "-m", "posegen", "view", str(path), "--serve"]
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True, "start_new_session": True}
    with subprocess.Popen(command, **options) as process:
        try:
            yield process, int(re.search(r"http://127\.0\.0\.1:(\d+)/", process.stdout.readline())[1])
        finally:
            process.kill()


def request(port, path, method="GET", **headers):
    with closing(HTTPConnection("127.0.0.1", port)) as connection:
        connection.request(method, path, headers=headers)
        response = connection.getresponse()
        return response.status, response.read()


@pytest.fixture(scope="module")
def served(dataset, tmp_path_factory):
    """The port of a server with 30 frames, of which the last shard's are not in the index, and its wrong frames."""
    broken = posegen.inject("pose-error", dataset, tmp_path_factory.mktemp("served") / "d", frames=2, strength=2)
    wrong = posegen.verify(broken, workers=1).faults[0].keys
    copied = [(f"z{name}", data) for name, data in members_of(dataset / "shard-000000.tar") if "." in name]
    write_tar(broken / "shard-000002.tar", copied)
    with serving(broken) as (process, port):
        yield process, port, wrong


def test_every_frame_can_be_found_and_opened(browser, dataset, served):
    _, port, wrong = served
    keys = [frame.key for frame in posegen.load(dataset)]
    keys += [f"z{key}" for key in keys[:10]]
    url = f"http://127.0.0.1:{port}/"
    browser.open(f"{url}#frame={keys[-1]}")
    assert browser.text("#frame-name") == keys[-1] and "Labelled pose" in browser.text("#details")
    browser.open(url)
    assert browser.texts(".card b") == keys[:24]
    browser.click("#next-page")
    assert browser.texts(".card b") == keys[24:] and "showing 25 to 30" in browser.text("#count")
    browser.click("#search")
    browser.fill("#search", keys[23])
    browser.press("Enter")
    assert browser.text("#frame-name") == keys[23]

    browser.open(f"{url}#frame={keys[0]}")
    browser.wait_for("document.querySelector('#progress').textContent.startsWith('All frames are measured')")
    browser.click("#close")
    browser.fill("#sort", "worst")
    assert sorted(browser.texts(".card b")[:2]) == sorted(wrong) and "in 2 frames" in browser.text("#warnings")
    browser.click("#show-charts")
    browser.wait_for("document.querySelector('#charts svg')")
    assert "in 30 frames" in browser.text("#charts")
    assert all(address.startswith(url) for address in browser.fetched())


def test_the_page_says_what_is_measured_so_far(browser, served):
    browser.open(f"http://127.0.0.1:{served[1]}/")
    text = browser.evaluate("""(() => {
        const source = new ServerSource({names: ["a", "b", "c"], warnings: []});
        source.take({frames: [[0, null, []], [1, null, []]]});
        source.take({frames: [[0, false, []]]});
        return source.progress();
    })()""")
    assert re.findall(r"\d+", text) == ["3", "2", "1"]


def test_it_serves_nothing_else(served):
    process, port, _ = served
    listening = [each.laddr for each in psutil.Process(process.pid).net_connections() if each.status == "LISTEN"]
    assert listening == [("127.0.0.1", port)]
    assert json.loads(request(port, "/frames/29")[1])["width"] == 320
    for path in ("/manifest.json", "/../manifest.json", "/frames/../models", "/frames/30", "/frames/-1", "/frames/1e1"):
        assert request(port, path) == (404, b"There is no such page.")
    assert request(port, "/", Host=f"localhost:{port}")[0] == 200
    for host in (f"other.invalid:{port}", f"127.0.0.1.other.invalid:{port}", ""):
        assert request(port, "/frames/0", Host=host)[0] == 403
    assert request(port, "/", "POST")[0] == 501


def test_ctrl_c_ends_it_cleanly(dataset):
    with serving(dataset) as (process, port):
        assert request(port, "/frames/0")[0] == 200
        children = psutil.Process(process.pid).children(recursive=True)
        os.killpg(process.pid, signal.SIGINT)
        errors = process.communicate(timeout=60)[1]
    assert process.returncode == 0 and "Traceback" not in errors
    assert not any(child.is_running() for child in children)


def test_wrong_options_are_refused(dataset):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        result = run("view", dataset, "--serve", "--port", taken.getsockname()[1])
    assert result.exit_code == 2 and "another --port" in result.stderr
    assert "needs --serve" in run("view", dataset, "--port", 0).stderr
    assert "writes no file" in run("view", dataset, "--serve", "--frames", 3).stderr
