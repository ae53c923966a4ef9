import os
import signal
import socket
import sys
import threading
from pathlib import Path

import pytest

from go_engine import ray_executor
from go_engine.errors import UserError
from go_engine.executors import open_executor
from tests.helpers import run_python
from tests.ray_cluster import CPU_COUNT, start_loopback_cluster


def raise_user_error(message):
    raise UserError(message)


def kill_worker_once(marker_path):
    print("output of the task")
    if not marker_path.exists():
        marker_path.touch()
        os.kill(os.getpid(), signal.SIGKILL)
    return os.getpid()


def log_attempt_and_kill_worker(log_path):
    with log_path.open("a") as log:
        log.write("attempt\n")
    os.kill(os.getpid(), signal.SIGKILL)


def get_download_module_path():
    import data.download

    return data.download.__file__


def assert_results_and_errors_propagate(executor):
    assert executor.submit(divmod, executor.share_value(7), 2).result() == (3, 1)
    error = executor.submit(raise_user_error, "no such file").exception()
    assert (type(error), str(error)) == (UserError, "no such file")
    assert isinstance(executor.submit(divmod, 1, 0).exception(), ZeroDivisionError)


def test_local_tasks_run_concurrently():
    barrier = threading.Barrier(3, timeout=10)
    with open_executor(3) as executor:
        assert_results_and_errors_propagate(executor)
        futures = [executor.submit(barrier.wait) for _ in range(executor.worker_count)]
        assert {future.result() for future in futures} == {0, 1, 2}


def test_local_executor_does_not_import_ray():
    code = (
        "import sys\nfrom go_engine.executors import open_executor\nwith open_executor(1): print('ray' in sys.modules)"
    )
    assert run_python(code).stdout == "False\n"


def test_cluster_retries_task_of_dead_worker_without_output(ray_address, tmp_path, capfd, monkeypatch):
    monkeypatch.setenv("RAY_USAGE_STATS_ENABLED", "1")
    with open_executor(99, ray_address) as executor:
        assert (executor.worker_count, os.environ["RAY_USAGE_STATS_ENABLED"]) == (CPU_COUNT, "0")
        assert executor.submit(kill_worker_once, tmp_path / "killed").result() != os.getpid()
        assert_results_and_errors_propagate(executor)
    assert capfd.readouterr().out == ""


def test_cluster_retries_task_ten_times(ray_address, tmp_path, monkeypatch):
    monkeypatch.setattr(ray_executor, "RETRY_DELAY_SECONDS", 0)
    with open_executor(1, ray_address) as executor, pytest.raises(UserError, match="lost a task 11 times"):
        executor.submit(log_attempt_and_kill_worker, tmp_path / "log").result(timeout=300)
    assert (tmp_path / "log").read_text().count("attempt") == 11


@pytest.mark.skipif(sys.platform != "linux", reason="Ray's memory monitor requires Linux")
def test_retry_limit_applies_to_task_killed_for_memory(monkeypatch):
    monkeypatch.setenv("RAY_memory_usage_threshold", "0.001")  # The monitor then kills every task of this cluster.
    # The driver is a separate process, because Ray caches the first cluster's token for the life of a process.
    with start_loopback_cluster() as address:
        code = (
            "import time\nfrom go_engine import executors, ray_executor\nray_executor.MAX_TASK_RETRIES = 2\n"
            f"with executors.open_executor(1, {address!r}) as executor:\n"
            "    error = executor.submit(time.sleep, 200).exception(timeout=120)\nprint(error)"
        )
        error_message = run_python(code).stdout
    assert "lost a task 3 times" in error_message
    assert "memory" in error_message


def test_invalid_cluster_addresses_are_rejected():
    with socket.socket() as unlistened_socket:
        unlistened_socket.bind(("127.0.0.1", 0))
        expected_messages = {
            f"127.0.0.1:{unlistened_socket.getsockname()[1]}": "no Ray cluster answers",
            "": "HOST:PORT",
            "127.0.0.1:x": "HOST:PORT",
        }
        for address, expected_message in expected_messages.items():
            with pytest.raises(UserError, match=expected_message), open_executor(1, address):
                pass


def test_working_directory_does_not_shadow_packages_on_cluster(ray_address, tmp_path, monkeypatch):
    (tmp_path / "data.py").touch()
    monkeypatch.chdir(tmp_path)
    with open_executor(1, ray_address) as executor:
        assert Path.cwd() == tmp_path
        assert executor.submit(get_download_module_path).result() == get_download_module_path()
