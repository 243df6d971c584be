"""Hands tasks to workers, returns the results in order, and replaces a worker that dies or hangs."""

import itertools
import logging
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor, wait
from dataclasses import dataclass
from typing import Self

from posegen.errors import PosegenError
from posegen.runtime.workers.cluster import Cluster, RayWorker
from posegen.runtime.workers.process import ProcessWorker
from posegen.runtime.workers.worker import R, T, Worker, WorkerLost

_ATTEMPTS, _HANGS = 6, 3  # for one task
# A worker hangs if it uses no CPU for so many ticks, or spends so many on one task, or so many times the most so far.
# Time is counted in ticks of waiting, so that a job which was suspended as a whole is not taken to hang.
_TICK_SECONDS = 1.0
_IDLE_TICKS, _BUSY_TICKS, _TIMES_SLOWEST = 20, 300, 20
_MORE_PATIENCE = 4  # times as long, after each hang


@dataclass
class _WorkerSlot:
    """A thread's worker, and how its task is going."""

    number: int
    worker: Worker | None = None
    hangs: int | None = None  # of its task so far; None between tasks
    busy: int = 0
    idle: int = 0
    cpu_seconds: float | None = None
    hung: bool = False


class Workers:
    """A pool whose workers start as they are needed. A lone local one, with no `environment`, is the calling process.

    Args:
        count: With `ray`, 0 means one for each of the cluster's cores.
        ray: The address of a cluster to use in place of this machine.
        environment: Variables for the workers.
        patient: Never take a slow worker for a hung one, as where tasks run a user's code.
    """

    def __init__(
        self, count: int, *, ray: str | None = None, environment: Mapping[str, str] = {}, patient: bool = False
    ) -> None:
        self._cluster = Cluster(ray, environment) if ray else None
        self.count = count or (self._cluster.cores if self._cluster else 1)
        self._environment, self._patient = environment, patient
        self._in_process = self.count == 1 and not (ray or environment)
        self._threads = ThreadPoolExecutor(self.count, "posegen-worker")
        self._seats: dict[int, _WorkerSlot] = {}
        self._lock, self._closed, self._slowest = threading.Lock(), False, 0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        with self._lock:
            self._closed = True
            hired = [(seat.worker, seat.hangs is None) for seat in self._seats.values() if seat.worker]
        for worker, idle in hired:
            (worker.dismiss if idle and error is None else worker.abandon)()
        for worker in (worker for worker, idle in hired if idle):
            worker.close()
        self._threads.shutdown(cancel_futures=True)
        if self._cluster:
            self._cluster.close()

    def map(self, function: Callable[[T], R], tasks: Iterable[T]) -> Iterator[R]:
        """Results in the order of the tasks. Only a few tasks run ahead of the consumer."""
        pending: deque[Future[R]] = deque()
        for task in tasks:
            pending.append(self.submit(function, task))
            if self._in_process or len(pending) > 3 * self.count:
                yield self.result(pending.popleft())
        while pending:
            yield self.result(pending.popleft())

    def submit(self, function: Callable[[T], R], task: T) -> Future[R]:
        """The task must be safe to repeat. It is repeated only if its worker was lost, never because it raised."""
        if not self._in_process:
            return self._threads.submit(self._run, function, task)
        (done := Future[R]()).set_result(function(task))
        return done

    def result(self, future: Future[R]) -> R:
        """Wait for it, and meanwhile watch for workers that hang."""
        while not wait([future], _TICK_SECONDS).done:
            with self._lock:
                for seat in () if self._patient else self._seats.values():
                    self._watch(seat)
        return future.result()

    def _run(self, function: Callable[[T], R], task: T) -> R:
        hangs = 0
        for attempt in itertools.count(1):
            with self._lock:
                if self._closed:
                    raise WorkerLost("the pool is closed")
                seat = self._seats.setdefault(threading.get_ident(), _WorkerSlot(len(self._seats)))
                worker = seat.worker = seat.worker or self._hire(seat.number)
                seat.hangs, seat.busy, seat.idle, seat.hung = hangs, 0, 0, False
            try:
                result = worker.run(function, task)
                self._slowest = max(self._slowest, seat.busy)
                return result
            except WorkerLost as lost:
                fate, hangs = "stopped responding" if seat.hung else str(lost), hangs + seat.hung
                seat.worker = None
                worker.close()
            finally:
                with self._lock:
                    seat.hangs = None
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

    def _hire(self, number: int) -> Worker:
        return RayWorker(number, self._cluster) if self._cluster else ProcessWorker(number, self._environment)

    def _watch(self, seat: _WorkerSlot) -> None:
        if (worker := seat.worker) is None or seat.hangs is None:
            return
        before, seat.cpu_seconds = seat.cpu_seconds, worker.cpu_seconds()
        seat.idle = seat.idle + 1 if before is not None and before == seat.cpu_seconds else 0
        seat.busy += 1
        overdue = max(seat.idle / _IDLE_TICKS, seat.busy / max(_BUSY_TICKS, _TIMES_SLOWEST * self._slowest))
        if overdue > _MORE_PATIENCE**seat.hangs:
            seat.hung = True
            worker.abandon()
