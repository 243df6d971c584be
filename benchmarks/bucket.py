"""Builds to, and loads from, a MinIO server on loopback, against the local disk: `python benchmarks/bucket.py`.

Each run is a new process, and start-up counts. CPU time includes the server's. `minio` must be on the PATH.
"""

import argparse
import os
import resource
import secrets
import socket
import statistics
import subprocess
import sys
import tempfile
import time
import urllib.request
from collections import defaultdict
from contextlib import suppress
from pathlib import Path

import psutil

LOAD = """
import sys, posegen
for frame in posegen.load(sys.argv[1]):
    frame.rgb, frame.depth, [(instance.T_cam_obj, instance.mask_visib) for instance in frame.instances]
"""


class Minio:
    """A server on loopback with one bucket, "data". It looks for no updates, and has no console or telemetry."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        (folder / "drive" / "data").mkdir(parents=True)
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self.address = f"127.0.0.1:{probe.getsockname()[1]}"
        self.environment = {
            "AWS_ENDPOINT_URL": f"http://{self.address}",
            "AWS_ACCESS_KEY_ID": secrets.token_hex(8),
            "AWS_SECRET_ACCESS_KEY": secrets.token_hex(16),
            "AWS_CONFIG_FILE": str(folder / "config"),
            "AWS_SHARED_CREDENTIALS_FILE": str(folder / "credentials"),
            "AWS_EC2_METADATA_DISABLED": "true",
            "AWS_METADATA_ENDPOINT": f"http://{self.address}",  # obstore's own setting
            "NO_PROXY": "127.0.0.1",
        }
        self.start()

    def start(self) -> None:
        settings = {
            "MINIO_ROOT_USER": self.environment["AWS_ACCESS_KEY_ID"],
            "MINIO_ROOT_PASSWORD": self.environment["AWS_SECRET_ACCESS_KEY"],
            "MINIO_UPDATE": "off",
            "MINIO_BROWSER": "off",
            "MINIO_CALLHOME_ENABLE": "off",
            "HOME": str(self.folder),
            "PATH": os.environ["PATH"],
        }
        command = ["minio", "server", "--quiet", "--address", self.address, self.folder / "drive"]
        self.process = psutil.Popen(command, env=settings, stdout=subprocess.DEVNULL)
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        while self.process.poll() is None:
            with suppress(OSError), direct.open(f"http://{self.address}/minio/health/cluster"):
                return
            time.sleep(0.1)
        raise RuntimeError("minio did not start")

    def kill(self) -> None:
        self.process.kill()
        self.process.wait()


def timed(server: Minio, *arguments: str) -> tuple[float, float]:
    """The wall and CPU seconds of Python with these arguments."""

    def cpu_seconds() -> float:
        return float(sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) + sum(server.process.cpu_times()[:2]))

    environment = {name: value for name, value in os.environ.items() if not name.startswith("AWS_")}
    cpu = cpu_seconds()
    start = time.perf_counter()
    subprocess.run([sys.executable, *arguments], env=environment | server.environment, capture_output=True, check=True)
    return time.perf_counter() - start, cpu_seconds() - cpu


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--n", type=int, default=2000)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--workers", type=int)
    options = parser.parse_args()
    build = ["-m", "posegen", "build", "--objects", "puck,block", "--seed", str(options.seed)]
    if options.workers:
        build += ["--workers", str(options.workers)]
    runs = defaultdict(list)
    with tempfile.TemporaryDirectory() as folder:
        server = Minio(Path(folder))
        try:
            timed(server, *build, "--n", "1", "--out", f"{folder}/warm")
            for number in range(options.rounds):
                for place, out in (("disk", f"{folder}/{number}"), ("bucket", f"s3://data/{number}")):
                    runs["build", place].append(timed(server, *build, "--n", str(options.n), "--out", out))
                    runs["load", place].append(timed(server, "-c", LOAD, out))
        finally:
            server.kill()
    for work in ("build", "load"):
        for column, clock in enumerate(("wall", "CPU")):
            disk, bucket = (statistics.median(run[column] for run in runs[work, place]) for place in ("disk", "bucket"))
            print(
                f"{work:5} {clock:4}  disk {disk:6.2f} s  bucket {bucket:6.2f} s  {disk / bucket:.2f}x the disk's rate"
            )


if __name__ == "__main__":
    main()
