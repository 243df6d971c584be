"""Builds and verifies on a Ray cluster of two nodes, one of which is killed midway. test_ray.py starts it."""

import socket
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import psutil
from ray.cluster_utils import Cluster

if [name for name, state in psutil.net_if_stats().items() if state.isup] or socket.if_nameindex()[0][1] != "lo":
    sys.exit("Run this in a new network namespace.")
subprocess.run(["ip", "link", "set", "lo", "up"], check=True)

posegen = [sys.executable, "-m", "posegen"]
Path("a.tar").touch()
unreachable = subprocess.run([*posegen, "verify", "a.tar", "--ray", "127.0.0.1:6399"], capture_output=True, text=True)
assert "cannot reach Ray" in unreachable.stderr, unreachable.stderr

node = {"num_cpus": 1, "object_store_memory": 100 << 20, "node_ip_address": "127.0.0.1"}
cluster = Cluster(initialize_head=True, head_node_args=node | {"include_dashboard": False})
second = cluster.add_node(**node)
try:
    build = subprocess.Popen([*posegen, "build", *sys.argv[1:], "--out", "data", "--ray", cluster.address])
    raylet = psutil.Process(second.all_processes["raylet"][0].process.pid)
    while build.poll() is None:
        children, busy = raylet.children(recursive=True), False
        with suppress(psutil.NoSuchProcess):  # Workers come and go.
            busy = any(child.name().startswith("ray::_call") for child in children)
        if busy and any(Path("data").glob("*.tar")):
            for process in (raylet, *children):
                with suppress(psutil.NoSuchProcess):  # They may die with the raylet.
                    process.kill()
            print("killed a busy node", flush=True)
            break
        time.sleep(0.02)
    sys.exit(build.wait() or subprocess.run([*posegen, "verify", "data", "--ray", cluster.address]).returncode)
finally:
    cluster.shutdown()
