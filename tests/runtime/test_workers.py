import os
import signal
import sys
from types import SimpleNamespace

import pytest
from support import run

import posegen
from posegen.generation.rendering import context, devices
from posegen.generation.rendering.devices import Device, preferences
from posegen.runtime.workers import Workers, capacity, default_count, pool


def faulty(task):
    """Counts its attempts in a file, and fails in the given way for the first few."""
    path, fault, times = task
    with path.open("a") as file:
        file.write("x")
    if len(path.read_text()) <= times:
        if fault == "raise":
            raise posegen.DataRejected("wrong labels")
        while fault == "spin":
            pass
        os.kill(os.getpid(), fault)
    return path.name


@pytest.mark.parametrize("fault", [signal.SIGKILL, signal.SIGSEGV, signal.SIGSTOP, "spin"])
def test_a_lost_worker_is_replaced_and_only_its_task_is_repeated(tmp_path, monkeypatch, fault, caplog):
    monkeypatch.setattr(pool, "_TICK_SECONDS", 0.1)
    with Workers(2) as workers:
        list(workers.map(faulty, [(tmp_path / "warm", fault, 0)] * 2))
        if fault == "spin":
            monkeypatch.setattr(pool, "_BUSY_TICKS", 20)
            monkeypatch.setattr(pool, "_TIMES_SLOWEST", 2)
        tasks = [(tmp_path / name, fault, int(name == "c")) for name in "abcdefghijkl"]
        assert "".join(workers.map(faulty, tasks)) == "abcdefghijkl"
    assert [len(path.read_text()) for path, *_ in tasks] == [1, 1, 2, *[1] * 9]
    assert ("died" if fault in (signal.SIGKILL, signal.SIGSEGV) else "stopped responding") in caplog.text


@pytest.mark.parametrize(("fault", "attempts", "words"), [("raise", 1, "wrong labels"), (signal.SIGKILL, 6, "Killed")])
def test_attempts_are_bounded_and_errors_are_not_retried(tmp_path, fault, attempts, words):
    with pytest.raises(posegen.PosegenError, match=words), Workers(2) as workers:
        list(workers.map(faulty, [(tmp_path / "a", fault, 99)]))
    assert len((tmp_path / "a").read_text()) == attempts


@pytest.mark.parametrize(
    ("line", "file"), [("0::/job/step", "job/memory.max"), ("4:memory:/job", "memory/memory.limit_in_bytes")]
)
def test_the_default_count_fits_the_memory_limit(tmp_path, monkeypatch, line, file):
    (tmp_path / "membership").write_text(f"{line}\n")
    monkeypatch.setattr(capacity, "_MEMBERSHIP", tmp_path / "membership")
    monkeypatch.setattr(capacity, "_CGROUPS", tmp_path)
    monkeypatch.setattr(capacity, "core_count", lambda: 64)
    monkeypatch.setattr(capacity.psutil, "virtual_memory", lambda: SimpleNamespace(available=1e12))
    assert (default_count(), default_count(2.5)) == (64, 3)
    (tmp_path / file).parent.mkdir()
    (tmp_path / file).write_text("2000000000\n")
    assert (default_count(), default_count(extra_bytes=500e6), default_count(extra_bytes=9e9)) == (4, 2, 1)


V1_PERIOD = {"cpu/job/cpu.cfs_period_us": "100000"}


@pytest.mark.parametrize(
    ("line", "files", "cores"),
    [
        ("0::/", {"cpu.max": "250000 100000"}, 3),
        ("0::/", {"cpu.max": "10000 100000"}, 1),
        ("0::/", {"cpu.max": "max 100000"}, 8),
        ("0::/", {"cpu.max": "1600000 100000"}, 8),
        ("0::/job/step", {"job/cpu.max": "200000 100000", "job/step/cpu.max": "400000 100000"}, 2),
        ("0::/job", {"other/cpu.max": "100000 100000"}, 8),
        ("3:cpu,cpuacct:/job", {"cpu/job/cpu.cfs_quota_us": "150000", **V1_PERIOD}, 2),
        ("3:cpu,cpuacct:/job", {"cpu/job/cpu.cfs_quota_us": "-1", **V1_PERIOD}, 8),
        ("3:cpuset:/job", {"cpu/job/cpu.cfs_quota_us": "150000", **V1_PERIOD}, 8),
    ],
)
def test_the_core_count_fits_the_cpu_quota(tmp_path, monkeypatch, line, files, cores):
    for name, text in {"membership": line, **files}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{text}\n")
    monkeypatch.setattr(capacity, "_MEMBERSHIP", tmp_path / "membership")
    monkeypatch.setattr(capacity, "_CGROUPS", tmp_path)
    monkeypatch.setattr(os, "sched_getaffinity", lambda pid: set(range(8)))
    assert capacity.core_count() == cores


def test_the_default_count_follows_the_affinity():
    allowed = os.sched_getaffinity(0)
    os.sched_setaffinity(0, [min(allowed)])
    try:
        assert default_count() == 1
    finally:
        os.sched_setaffinity(0, allowed)


CPU = Device(4, software=True)
TWO_NVIDIA = [Device(0, False, True), Device(1, False, True), Device(2, False), Device(3, False), CPU]


@pytest.mark.parametrize(
    ("listed", "chosen", "expected"),
    [(TWO_NVIDIA, "", [0, 1, 0, 1]), (TWO_NVIDIA[2:], "", [2, 3, 2, 3]), (TWO_NVIDIA, "1,4,3", [1, 4, 3, 1])],
)
def test_workers_spread_over_the_gpus(monkeypatch, listed, chosen, expected):
    monkeypatch.setenv("POSEGEN_DEVICES", chosen)
    orders = []
    for worker in range(4):
        monkeypatch.setenv("POSEGEN_WORKER", str(worker))
        orders.append(preferences(listed))
    assert [order[0].index for order in orders] == expected
    assert all(len(order) == 1 if chosen else order[-1] == CPU for order in orders)


def test_falling_back_is_never_silent(tmp_path, monkeypatch, caplog):
    with_broken_gpu = [Device(63, False, True), *context.list_devices()]
    monkeypatch.setattr(context, "list_devices", lambda: with_broken_gpu)
    with context.gl_context():  # This one is current again afterwards.
        context._started.__wrapped__()[0].release()
        assert "after this failure: device 63 (NVIDIA GPU)" in caplog.text
        monkeypatch.setattr(devices, "NVIDIA", tmp_path)
        devices.warn_of_fallback([CPU], CPU, [])
        assert "NVIDIA_DRIVER_CAPABILITIES" in caplog.text
        monkeypatch.setenv("POSEGEN_DEVICES", "63")
        with pytest.raises(posegen.GLUnavailable, match="device 63"):
            context._started.__wrapped__()


def test_devices_can_be_chosen(tmp_path):
    common = ["build", "--objects", "puck", "--size", "64x48", "--n", 1, "--out", tmp_path / "d", "--devices"]
    assert 'no EGL device "63"' in run(*common, "63").stderr and "like 0,1" in run(*common, "cuda").stderr
    assert context.driver().name in run(*common, context.driver().device).stdout


def test_ray_is_an_extra(dataset, monkeypatch):
    monkeypatch.setitem(sys.modules, "ray", None)
    assert "pip install '.[ray]'" in run("verify", dataset, "--ray", "auto").stderr
