import os
import signal

import pytest
from browser import Browser

os.environ.setdefault("MUJOCO_GL", "egl")
os.environ.setdefault("LP_NUM_THREADS", "0")

import posegen

CAMERA = {"fx": 300.0, "fy": 310.0, "cx": 166.0, "cy": 111.0, "width": 320, "height": 240}


@pytest.fixture(scope="session", autouse=True)
def cache(tmp_path_factory):
    os.environ["POSEGEN_CACHE"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture(scope="session")
def dataset(tmp_path_factory, cache):
    """Twenty frames in two shards. Tests must not change it."""
    out = tmp_path_factory.mktemp("data") / "clean"
    posegen.build(objects="puck,block,bracket", n=20, shard_size=10, camera=CAMERA, out=out, workers=1)
    return out


@pytest.fixture(scope="session", autouse=True)
def interruptible():
    """A shell's background job ignores SIGINT, and would hand that down to the processes that tests interrupt."""
    signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    with Browser(tmp_path_factory.mktemp("chromium")) as opened:
        yield opened
