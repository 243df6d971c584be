import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from support import files, run

# Ray gets a network that has only loopback, and its processes end with the first.
APART = ["unshare", "--map-root-user", "--net", "--pid", "--fork", "--kill-child", "--mount-proc"]
QUIET = {"RAY_USAGE_STATS_ENABLED": "0", "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}
FLAGS = ["--objects", "puck,block", "--size", "96x72", "--shard-size", "50", "--n", "1500"]


def test_ray_gives_the_same_bytes_though_a_node_dies(tmp_path):
    pytest.importorskip("ray")
    if not (shutil.which("ip") and shutil.which("unshare")) or subprocess.run([*APART, "true"]).returncode:
        pytest.skip("it needs iproute2, and the right to make namespaces")
    command = [*APART, sys.executable, Path(__file__).with_name("two_nodes.py"), *FLAGS]
    result = subprocess.run(command, cwd=tmp_path, env=os.environ | QUIET, capture_output=True, text=True, timeout=400)
    assert result.returncode == 0, result.stdout + result.stderr
    assert "killed a busy node" in result.stdout and "verified: 1,500 frames" in result.stdout
    run("build", *FLAGS, "--out", tmp_path / "local", "--workers", 1)
    assert files(tmp_path / "data") == files(tmp_path / "local")
