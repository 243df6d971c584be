"""Builds to a bucket on a Ray node that can see none of the build's files. test_bucket.py starts it."""

import os
import runpy
import socket
import subprocess
import sys
from pathlib import Path

import psutil
from ray.cluster_utils import Cluster

from posegen.runtime.store import as_path

# In a mount namespace of its own, "home" holds the inputs, the cache and the scratch folder. The node finds it empty.
AT_HOME = 'mount --bind inputs home && cd home && POSEGEN_CACHE=$PWD/cache TMPDIR=$PWD exec "$@"'

if [name for name, state in psutil.net_if_stats().items() if state.isup] or socket.if_nameindex()[0][1] != "lo":
    sys.exit("Run this in a new network namespace.")
subprocess.run(["ip", "link", "set", "lo", "up"], check=True)

server = runpy.run_path(str(Path(__file__).parents[2] / "benchmarks/bucket.py"))["Minio"](Path.cwd())
os.environ.update(server.environment)
node = {"num_cpus": 1, "object_store_memory": 100 << 20, "node_ip_address": "127.0.0.1", "include_dashboard": False}
endpoint = os.environ.pop("AWS_ENDPOINT_URL")  # The node has keys, but is told of the server by the caller.
cluster = Cluster(initialize_head=True, head_node_args=node)
os.environ["AWS_ENDPOINT_URL"] = endpoint
Path("home").mkdir()
posegen = ["unshare", "--mount", "sh", "-c", AT_HOME, "sh", sys.executable, "-m", "posegen"]
try:
    for recipe in sys.argv[1:]:
        url = f"s3://data/{Path(recipe).stem}"
        subprocess.run([*posegen, "build", recipe, "--out", url, "--ray", cluster.address], check=True)
        for shard in as_path(url).glob("*.tar"):
            Path(f"{Path(recipe).stem}-{shard.name}").write_bytes(shard.read_bytes())
    subprocess.run([*posegen, "verify", url, "--ray", cluster.address], check=True)
finally:
    cluster.shutdown()
    server.kill()
