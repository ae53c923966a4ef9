from contextlib import closing

import pytest

from go_engine.errors import UserError
from go_engine.game.handicap import get_fixed_handicap_points
from gtp.client import GtpError, GtpProcess
from tests.helpers import format_vertices


def test_fixed_handicap_matches_gnu_go(gnugo_command):
    with closing(GtpProcess(gnugo_command)) as gnugo:
        for size in set(range(5, 20)) - {12}:  # On 12x12, GNU Go uses the fourth line and GTP specifies the third.
            for count in range(1, 11):
                gnugo.send_command(f"boardsize {size}")
                try:
                    expected_vertices = sorted(gnugo.send_command(f"fixed_handicap {count}").split())
                except GtpError:
                    with pytest.raises(UserError):
                        get_fixed_handicap_points(size, count)
                else:
                    assert format_vertices(get_fixed_handicap_points(size, count)) == expected_vertices, (size, count)
