"""Games that a network's policy head plays against itself, without search.

Professional games are nearly always close and on 19x19. The value, score and ownership heads also need large leads and
other board sizes, which these games supply. Their moves are no better than the network's, so are never policy targets.
"""

from collections.abc import Callable
from pathlib import Path

from data.dataset import Dataset
from data.prepare import VALIDATION_MODULUS
from go_engine.core.arrays import Array
from training.loop.actor_pool import ActorPool, ActorTask
from training.loop.environment import GameStart, VectorEnv, build_dataset
from training.loop.policies import RandomPolicy, SamplingPolicy
from training.loop.settings import StartConfig, TerminationConfig
from training.loop.snapshot import Snapshot
from training.loop.starts import StartSampler

TEMPERATURE = 0.6  # Below 1, so that the outcome depends more on the position and less on later mistakes.
MEAN_RANDOM_MOVES_PER_GAME = 1.5  # Each game for AlphaGo's value network had one random move.
STARTS = StartConfig(komi_deviation=0.5, handicap_share=0.15)
TERMINATION = TerminationConfig(move_limit_factor=0.85)  # Later moves only fill territory.
# Parts are identified by task indices, so an unfinished job resumes only while these two task sizes are unchanged.
POINTS_PER_TASK = {"cpu": 1500, "cuda": 92_000}
MAX_TASK_GAMES = 512
TASKS_PER_WORKER_PER_PART = 8
# A part's name holds the index of its first task and the index after its last, so the worker count may change.
PART_PATTERN = f"{'[0-9]' * 8}-{'[0-9]' * 8}.h5"


def generate_dataset(
    actor_pool: ActorPool,
    snapshot: Snapshot,
    game_count: int,
    parts_directory: Path,
    on_progress: Callable[[int], None],
) -> Dataset:
    """Play the games that `parts_directory` does not yet contain, and store them there as they finish.

    `on_progress` receives the number of games in each part.
    """
    tasks = _create_dataset_tasks(actor_pool, game_count)
    stored_ranges = (path.stem.split("-") for path in parts_directory.glob(PART_PATTERN))
    stored_end_indices = {int(start): int(end) for start, end in stored_ranges}
    tasks_per_part = TASKS_PER_WORKER_PER_PART * actor_pool.executor.worker_count
    parts, start_index = [], 0
    while start_index < len(tasks):
        end_index = stored_end_indices.get(start_index, start_index + tasks_per_part)
        path = parts_directory / f"{start_index:08}-{end_index:08}.h5"
        if start_index not in stored_end_indices:
            datasets = actor_pool.run_tasks(play_policy_games, tasks[start_index:end_index], snapshot)
            Dataset.concatenate(datasets).save(path)
        parts.append(Dataset.load(path))
        on_progress(len(parts[-1].games))
        start_index = end_index
    return Dataset.concatenate(parts)


def play_policy_games(task: ActorTask, rollout_policy: Array, snapshot: Snapshot) -> Dataset:
    rng = task.create_rng()
    env = VectorEnv(task.board_size, task.slot_count, rollout_policy, rng, TERMINATION)
    starts = [
        GameStart(record, rng.random(env.move_limit) < MEAN_RANDOM_MOVES_PER_GAME / env.move_limit)
        for record in StartSampler(STARTS).sample_records(task.board_size, task.game_count, env.move_limit, rng)
    ]
    policies = SamplingPolicy(env, None, TEMPERATURE, snapshot.get_evaluator()), RandomPolicy(env)
    dataset = build_dataset(list(env.play_games(starts, policies)))
    dataset.games["validation"] = rng.integers(VALIDATION_MODULUS, size=task.game_count) == 0
    return dataset


def _create_dataset_tasks(actor_pool: ActorPool, game_count: int) -> list[ActorTask]:
    """Divide `game_count` games evenly among the board sizes, and each size's games into batches."""
    tasks = []
    for size_index, board_size in enumerate(actor_pool.board_sizes):
        size_game_count = len(range(size_index, game_count, len(actor_pool.board_sizes)))
        games_per_batch = min(POINTS_PER_TASK[actor_pool.device] // board_size**2, MAX_TASK_GAMES)
        for first_game in range(0, size_game_count, games_per_batch):
            batch_game_count = min(games_per_batch, size_game_count - first_game)
            # The stream name is part of the seed, so changing it would change the games of every --seed.
            tasks.append(actor_pool.create_task("plain", board_size, batch_game_count, size_index, first_game))
    return tasks
