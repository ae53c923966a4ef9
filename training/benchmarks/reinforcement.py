"""Measures the quality of reinforcement-learning results, and the speed of game generation."""

import time
from concurrent.futures import Future
from functools import cache, partial
from pathlib import Path
from typing import Annotated
from unittest import mock

import numpy as np
import torch

from data.examples import Examples
from go_engine.commands.parser import parse_subcommand
from go_engine.core.arrays import Array
from go_engine.core.grid import CELL_COUNT, MAX_SIZE, MIN_SIZE, get_colour_sign
from go_engine.core.rollout import RolloutScratch, accumulate_ownership, allocate_rollout_scratch
from go_engine.executors import open_executor
from go_engine.game.game import Game
from go_engine.game.record import GameRecord
from go_engine.network import bundled
from go_engine.network.evaluator import Evaluation, Evaluator
from go_engine.network.loader import load_evaluator
from go_engine.network.rollout_policy import load_rollout_policy
from go_engine.network.torch_backend.model import load_network
from go_engine.settings import Option, Settings, count_usable_cores
from training.loop.actor import RoundNetworks, RoundResult, play_round
from training.loop.actor_pool import ActorPool
from training.loop.evaluation_match import AgentConfig, GameOutcome, play_match_round, summarise_outcomes
from training.loop.round_queue import RoundQueue
from training.loop.settings import LoopConfig, ReinforceConfig, ValueConfig
from training.loop.snapshot import Snapshot, create_evaluator
from training.loop.starts import StartSampler
from training.metrics import GAME_PHASES, get_game_phases

ROLLOUT_COUNT = 100
POSITIONS_PER_GAME = 3
BASELINE_BATCH_SIZE = 32
SCALING_ROUND_COUNT = 8
THROUGHPUT_CASES = [
    (ReinforceConfig(), 19),
    (ValueConfig(method="sample"), 19),
    *((LoopConfig(method=method), size) for method in ("lookahead", "search") for size in (19, 9)),
]


class PolicySettings(Settings, frozen=True, kw_only=True):
    """Play a reinforced policy against the supervised one, with sampled moves and with greedy moves."""

    reinforced: Annotated[Path, Option("the reinforced network", positional=True)]
    supervised: Annotated[Path, Option("the supervised network", positional=True)]
    size: Annotated[int, Option("the board size", "N", MIN_SIZE, MAX_SIZE)] = 19
    sampled: Annotated[int, Option("the number of games with sampled moves", "N", 0)] = 400
    best: Annotated[int, Option("the number of games with greedy moves", "N", 0)] = 1000
    threads: Annotated[int, Option("the number of workers", "N", 1)] = count_usable_cores()
    seed: Annotated[int, Option("the random seed", "N", 0)] = 1


class ValueSettings(Settings, frozen=True, kw_only=True):
    """Compare the squared error of value heads and of 100 rollouts, on the same positions of new 19x19 games."""

    networks: Annotated[tuple[Path, ...], Option("the networks to compare", "FILE", positional=True)]
    players: Annotated[tuple[Path, Path], Option("the networks that play the games", ("SUPERVISED", "REINFORCED"))] = (
        bundled.NETWORK,
        bundled.NETWORK,
    )
    games: Annotated[int, Option("the number of games", "N", 1)] = 600
    seed: Annotated[int, Option("the random seed", "N", 0)] = 0


class ThroughputSettings(Settings, frozen=True, kw_only=True):
    """Compare evaluations per second during game generation and on precomputed batches, on one thread."""


class ScalingSettings(Settings, frozen=True, kw_only=True):
    """Time the same 9x9 self-play games with one worker and with two. It needs an idle machine."""


class ActorSettings(Settings, frozen=True, kw_only=True):
    """Run `throughput` and `scaling`."""


def measure_policy(settings: PolicySettings, rollout_policy: Array) -> None:
    reinforced, supervised = (Snapshot.load(path, "cpu") for path in (settings.reinforced, settings.supervised))
    with open_executor(settings.threads) as executor:
        pool = ActorPool(executor, "cpu", (settings.size,), rollout_policy, settings.seed)
        for temperature, game_count in (ReinforceConfig().temperature, settings.sampled), (0.0, settings.best):
            agents = AgentConfig(reinforced, 1, temperature), AgentConfig(supervised, 1, temperature)
            outcomes: list[GameOutcome] = []
            while (remaining_count := game_count - len(outcomes)) > 0:
                outcomes += play_match_round(
                    pool, agents, settings.size, "match", len(outcomes), max_game_count=remaining_count
                )
            if outcomes:
                print(f"temperature {temperature}:", summarise_outcomes(outcomes), flush=True)


def submit_round(
    pool: ActorPool, networks: RoundNetworks, config: LoopConfig, size: int, index: int = 0, game_count: int = 0
) -> Future[RoundResult]:
    """Submit a round as the loop does. A `game_count` of 0 selects the loop's."""
    game_count = game_count or pool.get_task_game_count(size, config.evaluations_per_move)
    task = pool.create_task("benchmark", size, game_count, index, batch_width=config.batch_width)
    move_limit = config.termination.get_move_limit(size)
    records = StartSampler(config.starts).sample_records(size, game_count, move_limit, task.create_rng())
    return pool.submit_task(play_round, task, networks, records, config)


def estimate_rollout_value(
    examples: Examples, game_index: int, move_count: int, scratch: RolloutScratch, rollout_policy: Array
) -> float:
    """Return the mean outcome of ROLLOUT_COUNT rollouts, for the player to move."""
    metadata = examples.dataset.games[game_index]
    stones, moves = (array.tolist() for array in examples.dataset.get_stones_and_moves(game_index))
    record = GameRecord(int(metadata["size"]), float(metadata["komi"]), stones, moves, int(metadata["handicap"]))
    game, ownership = Game.from_record(record, move_count=move_count), np.zeros((ROLLOUT_COUNT, CELL_COUNT), np.int64)
    for rollout_ownership in ownership:
        accumulate_ownership(game.board, scratch, rollout_policy, 1, rollout_ownership)
    return float(get_colour_sign(game.to_move) * np.sign(ownership.sum(1) - game.area_komi).mean())


def format_mean(errors: Array, game_indices: Array) -> str:
    """Format the mean with a 95% interval that is clustered by game, because a game's positions share one outcome."""
    residual_sums = np.bincount(game_indices, errors - errors.mean())
    return f"{errors.mean():.3f} ± {1.96 * np.sqrt((residual_sums**2).sum()) / len(errors):.3f}"


def measure_value(settings: ValueSettings, rollout_policy: Array) -> None:
    supervised, reinforced = (Snapshot.load(path, "cpu") for path in settings.players)
    with open_executor(1) as executor:
        pool = ActorPool(executor, "cpu", (19,), rollout_policy, settings.seed)
        networks, config = RoundNetworks(supervised, reinforced), ValueConfig(method="sample")
        examples = submit_round(pool, networks, config, 19, game_count=settings.games).result().examples
    random = np.random.default_rng(0)
    rows = random.choice(len(examples.targets), POSITIONS_PER_GAME * settings.games, replace=False)
    game_indices, move_counts = examples.locate_targets(rows)
    phases, scratch = get_game_phases(examples, rows), allocate_rollout_scratch(random)
    values = {}
    for path in settings.networks:
        values[str(path)], outcomes = examples.get_values_and_outcomes(rows, load_evaluator(path))
    locations = zip(game_indices, move_counts, strict=True)
    values["rollouts"] = np.array(
        [estimate_rollout_value(examples, *location, scratch, rollout_policy) for location in locations]
    )
    squared_errors = {name: (value - outcomes) ** 2 for name, value in values.items()}
    baseline_errors = next(iter(squared_errors.values()))
    print(f"{len(rows)} positions of {len(examples.dataset.games)} games")
    for name, errors in squared_errors.items():
        by_phase = "  ".join(f"{phase} {errors[phases == index].mean():.3f}" for index, phase in enumerate(GAME_PHASES))
        difference = format_mean(errors - baseline_errors, game_indices)
        print(f"{name}: {format_mean(errors, game_indices)}  {by_phase}  difference from the first {difference}")


def measure_rates(pool: ActorPool, config: LoopConfig, size: int) -> tuple[float, float]:
    """Return the evaluations per CPU second during a round of games, and on a precomputed batch of its positions.

    The round's time includes sending it new weights, scoring its games and computing its targets.
    """
    network, batch_sizes, get_evaluator = load_network(bundled.NETWORK), [], Snapshot.get_evaluator

    def play_games(size: int) -> Examples:
        snapshot = Snapshot.from_network(network, "cpu")
        networks = RoundNetworks(snapshot, opponent=snapshot if config.method == "reinforce" else None)
        return submit_round(pool, networks, config, size).result().examples

    @cache  # The environment recognises an evaluator by its identity.
    def get_counting_evaluator(snapshot: Snapshot) -> Evaluator:
        evaluator = get_evaluator(snapshot)

        def evaluate_and_count(planes: Array, komi: Array) -> Evaluation:
            batch_sizes.append(len(planes))
            return evaluator(planes, komi)

        return evaluate_and_count

    play_games(3)  # Compile before timing.
    with torch.no_grad():
        network.ownership_output.bias.add_(1e-6)  # New weights miss the cache of evaluators.
    with mock.patch.object(Snapshot, "get_evaluator", get_counting_evaluator):
        start_time = time.process_time()
        examples = play_games(size)
        rate = sum(batch_sizes) / (time.process_time() - start_time)
    batch, evaluator = examples.sampler.sample_batch(BASELINE_BATCH_SIZE, (0, 0)), create_evaluator(network, "cpu")
    evaluator(batch.planes, batch.komi)  # The first call allocates buffers.
    start_time, call_count = time.process_time(), max(1, sum(batch_sizes) // (2 * BASELINE_BATCH_SIZE))
    for _ in range(call_count):
        evaluator(batch.planes, batch.komi)
    return rate, call_count * BASELINE_BATCH_SIZE / (time.process_time() - start_time)


def measure_throughput(rollout_policy: Array) -> None:
    torch.set_num_threads(1)
    with open_executor(1) as executor:
        for config, size in THROUGHPUT_CASES:
            rate, bare_rate = measure_rates(ActorPool(executor, "cpu", (size,), rollout_policy, 0), config, size)
            print(
                f"{config.method}, {size}x{size}: {rate:,.0f} of {bare_rate:,.0f} per second ({rate / bare_rate:.0%})"
            )


def measure_scaling(rollout_policy: Array) -> None:
    networks, config, rates = RoundNetworks(Snapshot.load(bundled.NETWORK, "cpu")), LoopConfig(), []
    for worker_count in 1, 2:
        with open_executor(worker_count) as executor:
            pool = ActorPool(executor, "cpu", (9,), rollout_policy, 0)
            submit_round(pool, networks, config, 3).result()  # Compile before timing.
            rounds = RoundQueue(partial(submit_round, pool, networks, config, 9), worker_count, is_asynchronous=False)
            start_time, game_count = time.monotonic(), 0
            while rounds.next_round < SCALING_ROUND_COUNT:
                results = rounds.collect_results(blocks=True).values()
                game_count += sum(len(result.examples.dataset.games) for result in results)
            rates.append(60 * game_count / (time.monotonic() - start_time))
    print(f"games per minute: {rates[0]:.0f} with one worker, {rates[1]:.0f} with two ({rates[1] / rates[0]:.2f}x)")


def main() -> None:
    settings = parse_subcommand(
        __doc__,
        {
            "policy": PolicySettings,
            "value": ValueSettings,
            "throughput": ThroughputSettings,
            "scaling": ScalingSettings,
            "actors": ActorSettings,
        },
    )
    rollout_policy = load_rollout_policy(bundled.ROLLOUT_POLICY)
    match settings:
        case PolicySettings():
            measure_policy(settings, rollout_policy)
        case ValueSettings():
            measure_value(settings, rollout_policy)
        case ThroughputSettings():
            measure_throughput(rollout_policy)
        case ScalingSettings():
            measure_scaling(rollout_policy)
        case ActorSettings():
            measure_throughput(rollout_policy)
            measure_scaling(rollout_policy)


if __name__ == "__main__":
    main()
