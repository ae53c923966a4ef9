"""Task execution on local threads or on a Ray cluster, and helpers for process pools."""

import multiprocessing
import os
import signal
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from contextlib import contextmanager, redirect_stdout
from typing import Any, Protocol


class TaskExecutor(Protocol):
    worker_count: int  # The number of tasks that can run concurrently.

    def submit[T](self, function: Callable[..., T], *args: Any) -> Future[T]:
        """Schedule `function`, which must be defined at module level. A cluster runs it again if its worker dies."""

    def share_value(self, value: object) -> object:
        """Return an argument for `submit` that the task receives as `value`. It is sent to each machine only once."""


class _ThreadExecutor:
    """Threads suffice on one machine: the kernels and torch release the GIL, and threads can share a GPU."""

    def __init__(self, worker_count: int) -> None:
        self.worker_count = worker_count
        self.pool = ThreadPoolExecutor(worker_count)

    def submit[T](self, function: Callable[..., T], *args: Any) -> Future[T]:
        return self.pool.submit(function, *args)

    def share_value(self, value: object) -> object:
        return value


@contextmanager
def open_executor(thread_count: int, ray_address: str | None = None) -> Iterator[TaskExecutor]:
    """Yield an executor. On exit, queued tasks are cancelled, and running tasks are not awaited.

    A cluster ignores `thread_count`. Ray prints notices to stdout, which is therefore redirected to stderr inside the
    block: print results after it.
    """
    if ray_address is not None:
        from go_engine.ray_executor import connect_to_cluster

        with redirect_stdout(sys.stderr), connect_to_cluster(ray_address) as ray_executor:
            yield ray_executor
        return
    thread_executor = _ThreadExecutor(thread_count)
    try:
        yield thread_executor
    finally:
        thread_executor.pool.shutdown(wait=False, cancel_futures=True)


def map_buffered[Item, T](
    pool: Executor, function: Callable[[Item], T], items: Iterable[Item], buffer_size: int
) -> Iterator[T]:
    """Equivalent to `pool.map(function, items, buffersize=buffer_size)`, which Python 3.12 on GPU hosts lacks."""
    pending: deque[Future[T]] = deque()
    for item in items:
        pending.append(pool.submit(function, item))
        if len(pending) > buffer_size:
            yield pending.popleft().result()
    yield from (future.result() for future in pending)


def initialise_worker_process() -> None:
    """Make a pool's process exit when its parent dies, and leave the reporting of Ctrl-C to the parent."""
    parent = multiprocessing.parent_process()
    assert parent

    def exit_with_parent() -> None:
        parent.join()
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=exit_with_parent, daemon=True).start()
