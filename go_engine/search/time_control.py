"""Time controls, a player's clock and the allocation of time to each move. All times are in seconds."""

import math
from dataclasses import dataclass

MOVE_OVERHEAD = 0.15  # The assumed latency of each move, which the engine cannot measure.
MIN_MOVES_LEFT = 12
TIME_LIMIT_FRACTION = 0.9  # A move uses at most this fraction of a period, an increment or `max_move_time`.


@dataclass(frozen=True)
class TimeControl:
    """Main time with optional overtime: Canadian if `stones_per_period` is set, or byo-yomi if `period_count` is."""

    main_time: float
    period_time: float = 0.0
    stones_per_period: int = 0
    period_count: int = 0
    increment: float = 0.0  # The Fischer increment, added after each move.
    max_main_time: float = math.inf
    max_move_time: float = math.inf


class Clock:
    """Tracks one player's remaining time, because some clients never send `time_left`."""

    def __init__(self, control: TimeControl) -> None:
        self.control = control
        self.main_time_left = control.main_time
        self._reset_period()

    def set_time_left(self, seconds: float, count: int) -> None:
        """Apply GTP's `time_left`. `count` is 0 in main time, and the number of stones or periods left in overtime."""
        control = self.control
        self._reset_period()
        if count == 0 or not control.period_time:
            self.main_time_left = seconds
        elif control.stones_per_period:
            self.main_time_left, self.period_time_left, self.stones_left = 0.0, seconds, count
        else:
            self.main_time_left, self.period_time_left = 0.0, min(seconds, control.period_time)

    def record_move_time(self, seconds: float) -> None:
        """Deduct `seconds` plus MOVE_OVERHEAD for one move."""
        control = self.control
        overtime = seconds + MOVE_OVERHEAD - self.main_time_left
        self.main_time_left = min(max(-overtime, 0) + control.increment, control.max_main_time)
        if overtime <= 0 or not control.period_time:
            return
        self.period_time_left -= overtime
        self.stones_left -= 1
        # Byo-yomi resets after every move. Its periods are not counted, because `allocate_time` never uses one up.
        if self.stones_left <= 0:
            self._reset_period()

    def allocate_time(self, empty_point_count: int, board_area: int) -> float:
        """Return the search time for the next move. Zero means that the move must be played immediately."""
        control = self.control
        if control.stones_per_period:
            # Capped at an equal split of a full period, because the referee's periods may not be aligned with ours.
            equal_split = control.period_time / control.stones_per_period
            time_gained_per_move = min(max(self.period_time_left, 0) / self.stones_left, equal_split)
        else:
            time_gained_per_move = self.period_time_left if control.period_time else control.increment
        # A typical game ends with a third of the board empty, and this player makes half of the moves until then.
        expected_moves_left = max(MIN_MOVES_LEFT, (empty_point_count - board_area / 3) / 2 + board_area / 20)
        # An opponent who never resigns can fill every empty point, and then the points that captures vacate.
        max_moves_left = empty_point_count + board_area / 2
        overhead_reserve = max(0.0, MOVE_OVERHEAD - time_gained_per_move) * max_moves_left
        main_time_per_move = max(0.0, self.main_time_left - overhead_reserve) / expected_moves_left
        seconds = main_time_per_move + TIME_LIMIT_FRACTION * time_gained_per_move
        if not control.period_time:  # An increment is added only after the move, so it cannot be spent in advance.
            seconds = min(seconds, self.main_time_left / 2)
        return max(0.0, min(seconds, TIME_LIMIT_FRACTION * control.max_move_time) - MOVE_OVERHEAD)

    def _reset_period(self) -> None:
        self.period_time_left, self.stones_left = self.control.period_time, self.control.stones_per_period
