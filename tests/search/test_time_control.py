import numpy as np
import pytest

from go_engine.search.time_control import MOVE_OVERHEAD, Clock, TimeControl

LATENCY_SECONDS = 0.1
CONTROLS = [
    TimeControl(180),
    TimeControl(3600),
    TimeControl(30, 20, stones_per_period=25),
    TimeControl(30, 10, stones_per_period=5),
    TimeControl(300, 30, stones_per_period=5),
    TimeControl(0, 1, stones_per_period=1),
    TimeControl(20, 5, period_count=1),
    TimeControl(10, increment=1),
    TimeControl(1, increment=30),
    TimeControl(600, increment=10, max_main_time=600, max_move_time=5),
]


@pytest.mark.parametrize("early_stop_fraction", [0, 0.2, 0.3, 0.4])
@pytest.mark.parametrize("control", CONTROLS)
def test_allocation_never_exceeds_the_time_limit(control, early_stop_fraction):
    """An independent referee clock, which adds latency, checks a game that fills the board."""
    clock, total_seconds = Clock(control), 0
    main_time, period_time, stones_left = control.main_time, control.period_time, control.stones_per_period
    for move_index, stops_early in enumerate(np.random.default_rng(0).random(450) < early_stop_fraction):
        search_seconds = clock.allocate_time(max(361 - 2 * move_index, 20), 361) * (0.1 if stops_early else 1)
        clock.record_move_time(search_seconds)
        total_seconds += search_seconds
        move_seconds = search_seconds + LATENCY_SECONDS
        assert move_seconds < control.max_move_time
        overtime, main_time = max(0, move_seconds - main_time), max(0, main_time - move_seconds) + control.increment
        assert overtime <= period_time
        if overtime and control.stones_per_period:
            period_time, stones_left = period_time - overtime, stones_left - 1
            if stones_left == 0:
                period_time, stones_left = control.period_time, control.stones_per_period
    assert total_seconds > control.main_time / 4


def test_time_left_overrides_the_clock():
    clock = Clock(TimeControl(600, 30, stones_per_period=10))
    clock.set_time_left(4, 2)
    assert 1 < clock.allocate_time(200, 361) <= 2 - MOVE_OVERHEAD
    clock.set_time_left(0, 1)
    assert clock.allocate_time(200, 361) == 0


def test_time_left_counts_periods_in_byo_yomi():
    clock = Clock(TimeControl(600, 30, period_count=5))
    clock.set_time_left(30, 5)
    assert 25 < clock.allocate_time(200, 361) < 30
