"""Decides which pending position is searched next, and assigns search trees to positions.

All threads search one position at a time. Positions are ranked by priority and then by arrival. The first has the
processor to itself for EXCLUSIVE_SECONDS, and then shares it with the next ones in time slices, so that an unlimited
search cannot block the other queries.
"""

from bisect import insort
from collections.abc import Callable
from dataclasses import dataclass

from go_engine.errors import UserError
from gtp.json_analysis.analyser import Analyser
from gtp.json_analysis.query import Query

MAX_CONCURRENT_POSITIONS = 4
EXCLUSIVE_SECONDS = 1.0
SLICE_SECONDS = 0.1
MAX_PENDING_SIZE = 5_000_000  # The sum of `Query.size`, which bounds the memory of the pending queries.


@dataclass(eq=False)
class Position:
    """One turn of a query, from its arrival until its final reply."""

    query: Query
    turn: int
    priority: int
    analyser: Analyser | None = None  # None until the search starts, and after the tree is reassigned.
    searched_seconds: float = 0.0
    next_report_time: float = 0.0  # On the monotonic clock.


class Scheduler:
    def __init__(self, first_analyser: Analyser) -> None:
        self._positions: list[Position] = []  # In rank order.
        self._started_positions: list[Position] = []
        self._idle_analysers = [first_analyser]
        self._create_analyser = first_analyser.create_sibling
        self._pending_turn_counts: dict[Query, int] = {}
        self._pending_size = 0
        self._first_position: Position | None = None
        self._elapsed_seconds = 0.0  # The search time since `_first_position` was ranked first.

    def has_positions(self) -> bool:
        return bool(self._positions)

    def find_positions(self, predicate: Callable[[Position], bool]) -> list[Position]:
        return list(filter(predicate, self._positions))

    def add_query(self, query: Query) -> None:
        if self._pending_size + query.size > MAX_PENDING_SIZE:
            raise UserError(f"the pending queries may hold at most {MAX_PENDING_SIZE} moves and turns")
        self._pending_size += query.size
        self._pending_turn_counts[query] = len(query.priorities_by_turn)
        for turn, priority in sorted(query.priorities_by_turn.items()):
            insort(self._positions, Position(query, turn, priority), key=lambda position: -position.priority)

    def remove_position(self, position: Position) -> None:
        self._positions.remove(position)
        self._release_analyser(position)
        self._pending_turn_counts[position.query] -= 1
        if not self._pending_turn_counts[position.query]:
            del self._pending_turn_counts[position.query]
            self._pending_size -= position.query.size

    def select_position(self) -> Position:
        """Return the position whose time slice is current. Each rank gets half the share of the one before it."""
        if self._positions[0] is not self._first_position:
            self._first_position, self._elapsed_seconds = self._positions[0], 0.0
        slice_number = max(int((self._elapsed_seconds - EXCLUSIVE_SECONDS) / SLICE_SECONDS), 0) + 1
        rank = (slice_number & -slice_number).bit_length() - 1  # 0, 1, 0, 2, 0, 1, 0, 3, ...
        return self._positions[rank if rank < min(len(self._positions), MAX_CONCURRENT_POSITIONS) else 0]

    def record_search_time(self, position: Position, seconds: float) -> None:
        position.searched_seconds += seconds
        self._elapsed_seconds += min(seconds, SLICE_SECONDS)  # A slow network must not skip another rank's slice.

    def assign_analyser(self, position: Position) -> Analyser:
        """Give `position` an analyser. If all are in use, a position that has been outranked will restart later."""
        if len(self._started_positions) == MAX_CONCURRENT_POSITIONS:
            outranked = set(self._started_positions).difference(self._positions[:MAX_CONCURRENT_POSITIONS])
            self._release_analyser(min(outranked, key=lambda started: started.searched_seconds))
        # The most recently used one is taken first, because it probably holds the previous turn's tree.
        position.analyser = self._idle_analysers.pop() if self._idle_analysers else self._create_analyser()
        self._started_positions.append(position)
        return position.analyser

    def clear_idle_trees(self) -> None:
        for analyser in self._idle_analysers:
            analyser.search.clear_tree()

    def _release_analyser(self, position: Position) -> None:
        if position.analyser:
            self._idle_analysers.append(position.analyser)
            self._started_positions.remove(position)
            position.analyser, position.searched_seconds = None, 0.0
