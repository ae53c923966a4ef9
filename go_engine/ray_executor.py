"""A TaskExecutor on a Ray cluster. Ray is imported only after its environment variables are set."""

import logging
import os
import socket
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import chdir, closing, contextmanager
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from go_engine.errors import UserError

# Ray reads these on import.
RAY_PRIVACY_ENVIRONMENT = {
    "RAY_USAGE_STATS_ENABLED": "0",
    # Otherwise Ray finds its own address by routing a socket to a public name server. A driver does not need that,
    # because it uses the address of the node that it joins.
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    # Otherwise, under `uv run`, Ray uploads the working directory and installs packages on each worker.
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",
}
CONNECT_TIMEOUT_SECONDS = 3
MAX_TASK_RETRIES = 10  # The limit makes a task that always kills its worker end the run.
RETRY_DELAY_SECONDS = 1.0  # The delay lets a node release the memory of a killed worker.


class RayExecutor:
    """Retries lost tasks itself, because Ray's `max_retries` does not count tasks that its memory monitor kills."""

    def __init__(self) -> None:
        import ray

        self.worker_count = int(ray.cluster_resources().get("CPU", 0))
        self._remote_call = ray.remote(num_cpus=1, max_retries=0)(_call_function)
        self._submission_lock = threading.Lock()
        self._is_closed = False

    def submit[T](self, function: Callable[..., T], *args: Any) -> Future[T]:
        future: Future[T] = Future()
        self._start_attempt(future, (function, *args), retry_count=0)
        return future

    def share_value(self, value: object) -> object:
        import ray

        return ray.put(value)

    def close(self) -> None:
        """Stop retrying. A submission after `ray.shutdown` would start a new local cluster."""
        with self._submission_lock:
            self._is_closed = True

    def _start_attempt(self, future: Future[Any], call: tuple[Any, ...], retry_count: int) -> None:
        import ray

        with self._submission_lock:
            if self._is_closed or future.cancelled():
                return
            reference = self._remote_call.remote(*call)
            future.add_done_callback(lambda _: future.cancelled() and ray.cancel(reference))
            reference.future().add_done_callback(partial(self._finish_attempt, future, call, retry_count))

    def _finish_attempt(
        self, future: Future[Any], call: tuple[Any, ...], retry_count: int, attempt: Future[Any]
    ) -> None:
        from ray.exceptions import RayTaskError

        error = attempt.exception()
        is_lost = error is not None and not isinstance(error, RayTaskError)  # RayTaskError means that the task raised.
        if is_lost and retry_count < MAX_TASK_RETRIES and not future.cancelled():
            timer = threading.Timer(RETRY_DELAY_SECONDS, self._start_attempt, (future, call, retry_count + 1))
            timer.daemon = True
            timer.start()
        elif not future.set_running_or_notify_cancel():
            return
        elif error is None:
            future.set_result(attempt.result())
        elif isinstance(error, RayTaskError):
            # The message of a RayTaskError is a traceback, which a UserError must not show.
            future.set_exception(error.cause if isinstance(error.cause, UserError) else error)
        else:
            message = f"the Ray cluster lost a task {retry_count + 1} times: {_get_first_line(error)}"
            future.set_exception(UserError(message))


@contextmanager
def connect_to_cluster(address: str) -> Iterator[RayExecutor]:
    os.environ.update(RAY_PRIVACY_ENVIRONMENT)
    import ray

    _check_reachable(address)
    try:
        try:
            # Workers import from the driver's working directory first, where a data.py or gtp.py would shadow ours.
            with chdir(Path(__file__).parents[1]):
                ray.init(address, logging_level=logging.CRITICAL, log_to_driver=False)
        except (ConnectionError, RuntimeError, ValueError, ray.exceptions.RayError) as error:
            hint = "this machine must be one of its nodes, with the same versions and token"
            raise UserError(f"cannot join the Ray cluster at {address} ({hint}): {_get_first_line(error)}") from None
        with closing(RayExecutor()) as executor:
            if not executor.worker_count:
                raise UserError(f"the Ray cluster at {address} has no CPUs")
            yield executor
    finally:
        ray.shutdown()


def _check_reachable(address: str) -> None:
    """Fail quickly, because `ray.init` retries an unreachable address for minutes."""
    try:
        url = urlsplit(f"//{address}")
        if not (url.hostname and url.port) or url.path:
            raise ValueError
        socket.create_connection((url.hostname, url.port), CONNECT_TIMEOUT_SECONDS).close()
    except ValueError:
        raise UserError(f"--ray takes the HOST:PORT of a cluster's head, not {address!r}") from None
    except OSError as error:
        raise UserError(f"no Ray cluster answers at {address}: {error.strerror or error}") from None


def _call_function[T](function: Callable[..., T], *args: Any) -> T:
    return function(*args)


def _get_first_line(error: BaseException) -> str:
    return str(error).strip().partition("\n")[0]
