import pytest

from gtp.client import GtpProcess
from tests.helpers import PROGRAM


@pytest.fixture(scope="package")
def server_process(position_evaluator):
    process = GtpProcess([PROGRAM, "gtp", "--visits", "30", "--threads", "2", "--seed", "1", "--ponder"], timeout=120)
    yield process
    process.close()


@pytest.fixture
def server(server_process):
    """A running `go-engine gtp`, reset to an empty 9x9 board with default settings."""
    for command in "boardsize 9", "komi 7.5", "kgs-rules chinese", "kgs-time_settings none":
        server_process.send_command(command)
    return server_process
