"""The start positions of training games: the empty board, handicaps, and positions of recorded games."""

import numpy as np

from data.dataset import Dataset
from go_engine.core.grid import BLACK, WHITE, pack_move, unpack_move
from go_engine.game.handicap import get_fixed_handicap_points, get_max_fixed_handicap
from go_engine.game.record import GameRecord
from training.loop.settings import StartConfig

# A board size with fewer recorded games gets a proportionally lower share, so that they are not memorised.
FULL_SHARE_GAME_COUNT = 2000
OPENING_PROBABILITY = 0.5  # That of a recorded position from about the first N moves. The others are from any move.


class StartSampler:
    def __init__(self, config: StartConfig, dataset: Dataset | None = None) -> None:
        self.config = config
        self.dataset = dataset
        self.games_by_size = {}
        if dataset is not None:
            indices = dataset.get_split_indices("train")
            sizes = dataset.games["size"][indices]
            self.games_by_size = {int(size): indices[sizes == size] for size in np.unique(sizes)}

    def sample_records(
        self, board_size: int, count: int, move_limit: int, rng: np.random.Generator
    ) -> list[GameRecord]:
        """Return `count` start positions with fewer than `move_limit` moves."""
        config, game_indices = self.config, self.games_by_size.get(board_size, ())
        recorded_probability = config.recorded_share * min(1, len(game_indices) / FULL_SHARE_GAME_COUNT)
        max_handicap = min(get_max_fixed_handicap(board_size), board_size // 2)
        records = []
        for _ in range(count):
            record = GameRecord(board_size, config.komi + round(rng.normal(0, config.komi_deviation * board_size)))
            if rng.random() < recorded_probability:
                self._copy_position(record, int(rng.choice(game_indices)), move_limit, rng)
            elif max_handicap >= 2 and rng.random() < config.handicap_share:
                record.handicap, record.first_player = int(rng.integers(2, max_handicap + 1)), WHITE
                points = get_fixed_handicap_points(board_size, record.handicap)
                record.setup_stones = [pack_move(BLACK, point) for point in points]
            records.append(record)
        return records

    def _copy_position(self, record: GameRecord, game_index: int, move_limit: int, rng: np.random.Generator) -> None:
        assert self.dataset is not None
        stones, moves = self.dataset.get_stones_and_moves(game_index)
        is_opening = rng.random() < OPENING_PROBABILITY
        move_count = int(rng.exponential(record.size) if is_opening else rng.integers(len(moves)))
        record.setup_stones = stones.tolist()
        record.moves = moves[: min(move_count, len(moves) - 1, move_limit // 2)].tolist()
        record.handicap = int(self.dataset.games["handicap"][game_index])
        record.first_player = unpack_move(int(moves[0]))[0]
