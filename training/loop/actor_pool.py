"""Distributes games among actors, which are local threads or Ray tasks."""

from collections.abc import Callable, Iterable
from concurrent.futures import Future
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from go_engine.core.arrays import Array
from go_engine.executors import TaskExecutor

# A task's games times the board's area times the evaluations per move. The bundled network plays a CPU's task in a few
# seconds. The CPU back end evaluates positions singly, so larger tasks would only make the actors' weights older.
POINTS_PER_TASK = {"cpu": 6000, "cuda": 92_000}
# The games that are played concurrently, times the board's area times the positions of one game in a network call.
POINTS_PER_BATCH = {"cpu": 3000, "cuda": 46_000}
MAX_TASK_GAMES = {"cpu": 128, "cuda": 1024}


@dataclass(frozen=True)
class ActorTask:
    """The games that one actor plays with fixed weights. They depend only on these fields and on the arguments."""

    board_size: int
    game_count: int
    slot_count: int  # The number of concurrent games.
    seed: tuple[int, ...]

    def create_rng(self) -> np.random.Generator:
        return np.random.default_rng(self.seed)


@dataclass(frozen=True)
class ActorPool:
    """The actors of a run, with the parameters that all of its tasks share."""

    executor: TaskExecutor
    device: str
    board_sizes: tuple[int, ...]  # Used in rotation, so a size that is listed twice is played twice as often.
    rollout_policy: Array  # Scores the final positions.
    seed: int
    is_asynchronous: bool = False  # Whether the actors have processors that the learner does not need.

    def to_stored_settings(self) -> dict[str, Any]:
        return {"seed": self.seed, "sizes": list(self.board_sizes)}

    def get_board_size(self, round_index: int) -> int:
        return self.board_sizes[round_index % len(self.board_sizes)]

    def get_task_game_count(self, board_size: int, evaluations_per_move: int = 1) -> int:
        game_count = POINTS_PER_TASK[self.device] // (board_size**2 * evaluations_per_move)
        return min(max(game_count, 1), MAX_TASK_GAMES[self.device])

    def create_task(
        self, stream_name: str, board_size: int, game_count: int, *seed_indices: int, batch_width: int = 1
    ) -> ActorTask:
        """`stream_name` and `seed_indices` select an independent random stream under the run's seed.

        `batch_width` is the number of positions that each game adds to a network call.
        """
        slot_count = min(max(POINTS_PER_BATCH[self.device] // (board_size**2 * batch_width), 1), game_count)
        return ActorTask(board_size, game_count, slot_count, (self.seed, *stream_name.encode(), *seed_indices))

    def submit_task[Result](
        self, function: Callable[..., Result], task: ActorTask, *arguments: object
    ) -> Future[Result]:
        """Schedule `function(task, rollout_policy, *arguments)`.

        `function` must be defined at module level, so that another machine can import it.
        """
        return self.executor.submit(_run_task, function, task, self._shared_rollout_policy, *arguments)

    def run_tasks[Result](
        self, function: Callable[..., Result], tasks: Iterable[ActorTask], *arguments: object
    ) -> list[Result]:
        shared_arguments = list(map(self.executor.share_value, arguments))
        futures = [self.submit_task(function, task, *shared_arguments) for task in tasks]
        return [future.result() for future in futures]

    @cached_property
    def _shared_rollout_policy(self) -> object:
        return self.executor.share_value(self.rollout_policy)


def _run_task[Result](
    function: Callable[..., Result], task: ActorTask, rollout_policy: Array, *arguments: object
) -> Result:
    # Ray's arrays are read-only, which numba treats as another type and would compile the rollouts for.
    return function(task, np.require(rollout_policy, requirements="W"), *arguments)
