"""The measurements of `go-engine bench`: the throughput of the search, the rollouts and training."""

import time
from collections.abc import Callable, Iterator
from functools import partial
from itertools import count
from pathlib import Path
from statistics import median
from typing import NamedTuple

import numpy as np

from data.dataset import Dataset
from data.sampler import Sampler
from go_engine.core.arrays import Array
from go_engine.core.grid import CELL_COUNT, MAX_SIZE
from go_engine.core.rollout import UNIFORM_POLICY, accumulate_ownership, allocate_rollout_scratch
from go_engine.errors import UserError
from go_engine.game.game import DEFAULT_KOMI, Game
from go_engine.game.record import GameRecord
from go_engine.network import bundled
from go_engine.network.evaluator import Evaluation, KataGoOutputs, evaluate_uniform
from go_engine.network.loader import load_playing_evaluator
from go_engine.network.rollout_policy import RolloutPolicyEvaluator
from go_engine.network.torch_backend.model import load_network
from go_engine.search.mcts import Search
from go_engine.search.position_evaluator import PositionEvaluator, load_bundled_evaluator
from go_engine.search.settings import SearchLimits, SearchSettings
from training.benchmarks.peer_engines import Baseline, find_katago_network, measure_katago, measure_pachi
from training.settings import SupervisedSettings
from training.stages.supervised import SupervisedStage

POSITION_MOVE_COUNTS = (20, 60, 100, 140, 180)
REPEAT_COUNT = 3  # for the measurements that do not use the positions

# The amount of work in one measurement at a scale of 1.
VISITS_PER_THREAD = {"b6c96": 400, "b10c128": 160, "b28c512nbt": 24}  # by network architecture
PLAYOUT_COUNT = 3000
SEARCH_VISIT_COUNT = 1000
FEATURE_POSITION_COUNT = 4000
TRAINING_STEP_COUNT = 6


class Measurement(NamedTuple):
    label: str  # This is the `work` value in the JSON output, so its wording must not change.
    values: list[float]  # one per position or repeat
    baseline: Baseline | None = None

    @property
    def ratio(self) -> float | None:
        """The median of the ratios to the baseline, paired by position."""
        if not (self.baseline and self.baseline.rates):
            return None
        return median(value / rate for value, rate in zip(self.values, self.baseline.rates, strict=True))


class ThroughputBenchmark:
    """Each public method yields one group of measurements, all taken after a warm-up."""

    def __init__(self, dataset: Dataset, scale: float) -> None:
        self.dataset, self.scale = dataset, scale
        self.game_indices = _find_long_games(dataset)
        self.positions = _sample_positions(dataset, self.game_indices)
        self.bundled_evaluator = load_bundled_evaluator()
        self.rollout_policy = self.bundled_evaluator.rollout_policy

    def measure_networks(self, katago: Path | None, network_directory: Path | None) -> Iterator[Measurement]:
        """Give both engines each of KataGo's networks in `network_directory`. Without one, use the bundled network."""
        paths = {name: path for name in VISITS_PER_THREAD if (path := find_katago_network(network_directory, name))}
        for name, path in (paths or {"bundled network": bundled.NETWORK}).items():
            evaluator = PositionEvaluator(load_playing_evaluator(path), self.rollout_policy)
            for threads in 1, 2:
                visit_count = self._scale_count(VISITS_PER_THREAD.get(name, SEARCH_VISIT_COUNT) * threads)
                rates = self._measure_visits(evaluator, SearchSettings(threads=threads, rollout_weight=0), visit_count)
                baseline = Baseline("KataGo")
                if katago:
                    baseline = measure_katago(katago, path, threads, self.positions, visit_count)
                label = f"visits a second, {name}, {threads} thread{'s' * (threads > 1)}"
                yield Measurement(label, rates, baseline)

    def measure_playouts(self, pachi: Path | None) -> Iterator[Measurement]:
        playout_count = self._scale_count(PLAYOUT_COUNT)
        for name, evaluator in (
            ("uniform", PositionEvaluator(evaluate_uniform, UNIFORM_POLICY)),
            ("learned", PositionEvaluator(RolloutPolicyEvaluator(self.rollout_policy), self.rollout_policy)),
        ):
            baseline = measure_pachi(pachi, name == "uniform", self.positions, playout_count)
            rates = self._measure_rollouts(evaluator.rollout_policy, playout_count)
            yield Measurement(f"playouts a second, {name}", rates, baseline)
            rates = self._measure_visits(evaluator, SearchSettings(rollout_weight=1), playout_count)
            yield Measurement(f"playouts a second, {name}, in a search", rates, baseline)

    def measure_search(self) -> Iterator[Measurement]:
        visit_count = self._scale_count(SEARCH_VISIT_COUNT)
        one_thread_rates, two_thread_rates = (
            self._measure_visits(self.bundled_evaluator, SearchSettings(threads=threads), visit_count)
            for threads in (1, 2)
        )
        baseline = Baseline("1 thread", one_thread_rates)
        yield Measurement("visits a second, shipped network, 2 threads", two_thread_rates, baseline)
        percentages = [100 * self._measure_search_overhead(game, visit_count) for game in self.positions]
        yield Measurement("percent of a search outside the network", percentages)

    def measure_training(self) -> Iterator[Measurement]:
        """Compare the first steps of supervised training with the same steps on one batch that is already in memory."""
        sampler, step_indices = Sampler(self.dataset, self.game_indices), count()

        def encode_positions() -> int:
            return len(sampler.sample_batch(self._scale_count(FEATURE_POSITION_COUNT), (0, next(step_indices))).planes)

        yield Measurement("feature planes a second", _measure_rates([encode_positions] * REPEAT_COUNT))

        metadata = self.dataset.games.copy()
        metadata["validation"] = ~np.isin(np.arange(len(metadata)), self.game_indices)
        dataset, network = Dataset(metadata, self.dataset.moves), load_network(bundled.NETWORK)
        settings = SupervisedSettings(run_directory=Path())
        stage = SupervisedStage(dataset, None, network, self.rollout_policy, settings)
        learner, step_count = stage.learner, self._scale_count(TRAINING_STEP_COUNT)
        batch = stage.training_samplers[""].sample_batch(learner.config.batch_size, (0, 0))

        def train_with_sampling() -> int:
            for _ in range(step_count):
                stage.train_step(next(step_indices), 0)
            return step_count * learner.config.batch_size

        def train_on_cached_batch() -> int:
            for _ in range(step_count):
                learner.train_on_batch(batch, settings.loss_weights.to_dict(), 0)
            return step_count * learner.config.batch_size

        rates = _measure_rates([train_with_sampling, train_on_cached_batch] * REPEAT_COUNT)
        yield Measurement("training samples a second", rates[::2], Baseline("the bare step", rates[1::2]))

    def _scale_count(self, unscaled_count: int) -> int:
        return max(2, round(unscaled_count * self.scale))

    def _measure_visits(self, evaluator: PositionEvaluator, settings: SearchSettings, visit_count: int) -> list[float]:
        search = Search(evaluator, settings, np.random.default_rng(0))

        def search_from_empty_tree(game: Game) -> int:
            search.clear_tree()
            search.set_root(game)
            search.run(SearchLimits(visit_count))
            return search.visits

        return _measure_rates([partial(search_from_empty_tree, game) for game in self.positions])

    def _measure_rollouts(self, rollout_policy: Array, playout_count: int) -> list[float]:
        scratch, totals = allocate_rollout_scratch(np.random.default_rng(0)), np.zeros(CELL_COUNT, np.int64)

        def run_rollouts(game: Game) -> int:
            accumulate_ownership(game.board, scratch, rollout_policy, playout_count, totals)
            return playout_count

        return _measure_rates([partial(run_rollouts, game) for game in self.positions])

    def _measure_search_overhead(self, game: Game, visit_count: int) -> float:
        """Return the fraction of the time that a search without rollouts spends outside the network."""
        network_durations = []

        def evaluate_with_timer(planes: Array, komi: Array) -> Evaluation | KataGoOutputs:
            start_time = time.perf_counter()
            evaluation = self.bundled_evaluator.evaluator(planes, komi)
            network_durations.append(time.perf_counter() - start_time)
            return evaluation

        evaluator = PositionEvaluator(evaluate_with_timer, self.rollout_policy)
        search = Search(evaluator, SearchSettings(rollout_weight=0), np.random.default_rng(0))
        start_time = time.perf_counter()
        search.set_root(game)
        search.run(SearchLimits(visit_count))
        return 1 - sum(network_durations) / (time.perf_counter() - start_time)


def _find_long_games(dataset: Dataset) -> Array:
    metadata, min_move_count = dataset.games, POSITION_MOVE_COUNTS[-1]
    is_even_19x19 = (metadata["size"] == MAX_SIZE) & (metadata["stones"] == 0)
    game_indices = np.flatnonzero(is_even_19x19 & (metadata["moves"] > min_move_count))
    if not len(game_indices):
        raise UserError(f"the dataset has no even 19x19 game of over {min_move_count} moves")
    return game_indices


def _sample_positions(dataset: Dataset, game_indices: Array) -> list[Game]:
    """Return one position for each of POSITION_MOVE_COUNTS, each from a randomly chosen game."""
    positions, sampled_indices = [], np.random.default_rng(0).choice(game_indices, len(POSITION_MOVE_COUNTS))
    for game_index, move_count in zip(sampled_indices, POSITION_MOVE_COUNTS, strict=True):
        record = GameRecord(MAX_SIZE, DEFAULT_KOMI, moves=dataset.get_stones_and_moves(game_index)[1].tolist())
        positions.append(Game.from_record(record, move_count=move_count))
    return positions


def _measure_rates(workloads: list[Callable[[], int]]) -> list[float]:
    """Return the items per second of each workload, which returns its item count. The first also runs as a warm-up."""
    workloads[0]()
    rates = []
    for run_workload in workloads:
        start_time = time.perf_counter()
        rates.append(run_workload() / (time.perf_counter() - start_time))
    return rates
