"""A real Ray cluster on the loopback interface. As a script, it prints its address and runs until stdin closes."""

import os
import secrets
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path
from unittest import mock

import pytest

from go_engine.ray_executor import RAY_PRIVACY_ENVIRONMENT

CPU_COUNT = 2


@contextmanager
def start_loopback_cluster():
    # The token prevents the machine's other users from running code on the cluster.
    environment = RAY_PRIVACY_ENVIRONMENT | {"RAY_AUTH_MODE": "token", "RAY_AUTH_TOKEN": secrets.token_hex()}
    environment["RAY_worker_niceness"] = "0"  # Workers at the default niceness get no CPU time on a busy machine.
    # The path of pytest's temporary directory is too long for Ray's Unix sockets.
    with tempfile.TemporaryDirectory(prefix="ray") as directory, pytest.MonkeyPatch.context() as patch:
        for name, value in (environment | {"RAY_TMPDIR": directory}).items():
            patch.setenv(name, value)
        command, pipe = [sys.executable, "-m", "tests.ray_cluster"], subprocess.PIPE
        with subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True, cwd=Path(__file__).parents[1]) as head_node:
            address = head_node.stdout.readline().strip()
            assert address.startswith("127.0.0.1:")
            yield address


@pytest.fixture(scope="session")
def ray_address():
    with start_loopback_cluster() as address:
        yield address


def _run_head_node():
    from ray._private.node import Node
    from ray.cluster_utils import Cluster

    arguments = {"num_cpus": CPU_COUNT, "node_ip_address": "127.0.0.1", "include_dashboard": False, "no_monitor": True}
    arguments["resources"] = {"TPU": 0}  # If Ray detected a TPU, it would query the cloud's metadata service.
    # Even with the dashboard and usage reporting disabled, Ray's API server queries three clouds' metadata services,
    # and reports that reporting is disabled. Tasks do not need that server.
    with mock.patch.object(Node, "start_api_server"):
        cluster = Cluster(initialize_head=True, head_node_args=arguments)
    os.write(1, f"{cluster.address}\n".encode())
    sys.stdin.read()
    cluster.shutdown()


if __name__ == "__main__":
    _run_head_node()
