"""Hands tasks to workers, returns the results in order, and replaces a worker that dies or hangs."""

import itertools
import logging
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor, wait
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Self

from posegen.errors import PosegenError
from posegen.runtime.workers.cluster import Cluster, RayWorker
from posegen.runtime.workers.mirror import Mirror
from posegen.runtime.workers.notices import warn_once, with_notices
from posegen.runtime.workers.process import ProcessWorker
from posegen.runtime.workers.worker import R, T, Worker, WorkerLost

_ATTEMPTS = 6  # at one task
_HANGS = 3  # of one task
# A worker hangs if it uses no CPU for so many ticks, or spends so many on one task, or so many times the most so far.
# Time is counted in ticks of waiting, so that a job which was suspended as a whole is not taken to hang.
_TICK_SECONDS = 1.0
_IDLE_TICKS = 20
_BUSY_TICKS = 300
_TIMES_SLOWEST = 20
_MORE_PATIENCE = 4  # times as long, after each hang


@dataclass
class _WorkerSlot:
    """A thread's worker, and how its task is going."""

    number: int
    worker: Worker | None = None
    hangs: int | None = None  # of its task so far; None between tasks
    busy: int = 0  # ticks spent on its task
    idle: int = 0  # ticks since it last used the CPU
    cpu_seconds: float | None = None
    hung: bool = False

    def begin_attempt(self, hangs: int) -> None:
        self.hangs = hangs
        self.busy = 0
        self.idle = 0
        self.hung = False


class Workers:
    """A pool whose workers start as they are needed. A lone local one, with no `environment`, is the calling process.

    Args:
        count: The number of workers. With `ray`, 0 means one for each of the cluster's cores.
        ray: The address of a cluster to use in place of this machine.
        environment: Variables for the workers.
        patient: Never take a slow worker for a hung one, as where tasks run a user's code.
    """

    def __init__(
        self, count: int, *, ray: str | None = None, environment: Mapping[str, str] = {}, patient: bool = False
    ) -> None:
        self._cluster = Cluster(ray, environment) if ray else None
        self.count = count or (self._cluster.cores if self._cluster else 1)
        self._environment = environment
        self._patient = patient
        self._in_process = self.count == 1 and not (ray or environment)
        self._threads = ThreadPoolExecutor(self.count, "posegen-worker")
        self._slots: dict[int, _WorkerSlot] = {}
        self._lock = threading.Lock()
        self._closed = False
        self._slowest = 0  # the most ticks that a task has taken

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        with self._lock:
            self._closed = True
            started = [(slot.worker, slot.hangs) for slot in self._slots.values()]
        idle = [worker for worker, hangs in started if worker and hangs is None]
        busy = [worker for worker, hangs in started if worker and hangs is not None]
        for worker in busy:
            worker.abandon()
        for worker in idle:
            if error is None:
                worker.dismiss()
            else:
                worker.abandon()
        for worker in idle:
            worker.close()
        self._threads.shutdown(cancel_futures=True)
        if self._cluster:
            self._cluster.close()

    def mirror(self, files: Iterable[Path]) -> None:
        """Give a cluster's nodes copies of these files, which later tasks find at their `mirrored` paths."""
        if self._cluster:
            self._cluster.mirror = Mirror(files)

    def map(self, function: Callable[[T], R], tasks: Iterable[T]) -> Iterator[R]:
        """Yield the results in the order of the tasks. Only a few tasks run ahead of the consumer."""
        pending: deque[Future[R]] = deque()
        for task in tasks:
            pending.append(self.submit(function, task))
            if self._in_process or len(pending) > 3 * self.count:
                yield self.result(pending.popleft())
        while pending:
            yield self.result(pending.popleft())

    def submit(self, function: Callable[[T], R], task: T) -> Future[R]:
        """Start a task, which must be safe to repeat. It is repeated if its worker is lost, never because it raised."""
        if not self._in_process:
            return self._threads.submit(self._run, function, task)
        done = Future[R]()
        done.set_result(function(task))
        return done

    def result(self, future: Future[R]) -> R:
        """Wait for a task's result, and meanwhile watch for workers that hang."""
        while not wait([future], _TICK_SECONDS).done:
            if self._patient:
                continue
            with self._lock:
                for slot in self._slots.values():
                    self._watch(slot)
        return future.result()

    def _run(self, function: Callable[[T], R], task: T) -> R:
        hangs = 0
        for attempt in itertools.count(1):
            with self._lock:
                if self._closed:
                    raise WorkerLost("the pool is closed")
                slot = self._slots.setdefault(threading.get_ident(), _WorkerSlot(len(self._slots)))
                worker = slot.worker or self._start_worker(slot.number)
                slot.worker = worker
                slot.begin_attempt(hangs)
            try:
                result, notices = worker.run(partial(with_notices, function), task)
                with self._lock:
                    for notice in notices:
                        warn_once(notice)
                self._slowest = max(self._slowest, slot.busy)
                return result
            except WorkerLost as lost:
                fate = str(lost)
                if slot.hung:
                    fate = "stopped responding"
                    hangs += 1
                slot.worker = None
                worker.close()
            finally:
                with self._lock:
                    slot.hangs = None
                    if self._closed:  # It was busy when the others were closed.
                        worker.close()
            if attempt == _ATTEMPTS or hangs == _HANGS:
                break
            if not self._closed:
                logging.getLogger("posegen").warning(f"a worker {fate}. Another one does its work again.")
        raise PosegenError(
            f"the same work cost {attempt} workers; the last {fate}. The likely causes are too little memory and "
            "the GL driver. Try fewer --workers, and run `posegen doctor`."
        )

    def _start_worker(self, number: int) -> Worker:
        if self._cluster:
            return RayWorker(number, self._cluster)
        return ProcessWorker(number, self._environment)

    def _watch(self, slot: _WorkerSlot) -> None:
        """Count one tick, and abandon the worker if it hangs."""
        worker = slot.worker
        if worker is None or slot.hangs is None:
            return
        cpu_seconds = worker.cpu_seconds()
        if cpu_seconds is not None and cpu_seconds == slot.cpu_seconds:
            slot.idle += 1
        else:
            slot.idle = 0
        slot.cpu_seconds = cpu_seconds
        slot.busy += 1
        overdue = max(slot.idle / _IDLE_TICKS, slot.busy / max(_BUSY_TICKS, _TIMES_SLOWEST * self._slowest))
        if overdue > _MORE_PATIENCE**slot.hangs:
            slot.hung = True
            worker.abandon()
