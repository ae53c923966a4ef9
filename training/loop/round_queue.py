"""Keeps the actors supplied with tasks, and collects their results."""

from collections.abc import Callable
from concurrent.futures import ALL_COMPLETED, FIRST_COMPLETED, Future, wait

TASKS_PER_ASYNCHRONOUS_WORKER = 2  # The second task starts at once, even if the learner is in the middle of an update.


class RoundQueue[Result]:
    """Synchronous actors share their cores with the learner, so they play only while it waits for them.

    Asynchronous actors play on while it trains, and a slow or lost one delays only its own task.
    """

    def __init__(self, submit_round: Callable[[int], Future[Result]], worker_count: int, is_asynchronous: bool) -> None:
        self.submit_round = submit_round
        self.is_asynchronous = is_asynchronous
        self.capacity = worker_count * (TASKS_PER_ASYNCHRONOUS_WORKER if is_asynchronous else 1)
        self.next_round = 0
        self._pending: dict[int, Future[Result]] = {}

    def collect_results(self, blocks: bool) -> dict[int, Result]:
        """Return the results of finished rounds, by round index. With `blocks`, there is at least one."""
        if blocks:
            self._fill_queue()
            wait(self._pending.values(), return_when=FIRST_COMPLETED if self.is_asynchronous else ALL_COMPLETED)
        finished_rounds = [index for index, future in self._pending.items() if future.done()]
        results = {index: self._pending.pop(index).result() for index in finished_rounds}
        if self.is_asynchronous:
            self._fill_queue()
        return results

    def cancel_rounds(self) -> None:
        while self._pending:
            self._pending.popitem()[1].cancel()

    def _fill_queue(self) -> None:
        while len(self._pending) < self.capacity:
            self._pending[self.next_round] = self.submit_round(self.next_round)
            self.next_round += 1
