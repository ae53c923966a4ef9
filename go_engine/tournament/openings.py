"""Distinct openings, sampled from a policy."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import count

import numpy as np

from go_engine.core.grid import PASS, unpack_move
from go_engine.core.symmetry import compute_fingerprint
from go_engine.game.game import Game, make_move_array
from go_engine.game.record import GameRecord
from go_engine.search.position_evaluator import PositionEvaluator

MIN_OPENING_BOARD_SIZE = 7
MAX_SAMPLING_ATTEMPTS = 20  # After this many duplicates, one is accepted: a small board has few openings.


def hash_game(record: GameRecord) -> int:
    """Return a hash of the stones and moves that is invariant under the board's symmetries."""
    return compute_fingerprint(record.size, make_move_array(record.setup_stones), make_move_array(record.moves))


def get_opening_length(board_size: int) -> int:
    return round(board_size / 3) if board_size >= MIN_OPENING_BOARD_SIZE else 0


def generate_openings(
    initial_game: Game,
    evaluator: PositionEvaluator,
    random: np.random.Generator,
    stored_openings: Mapping[int, Sequence[int]] | None = None,
    move_count: int | None = None,
) -> Iterator[Game]:
    """Yield openings indefinitely. `stored_openings` maps an index to the packed moves that replace its sample.

    A resumed run passes its stored openings, because other weights or another processor can sample different moves.
    """
    used_hashes = set()
    move_count = get_opening_length(initial_game.size) if move_count is None else move_count
    for index in count():
        for _ in range(MAX_SAMPLING_ATTEMPTS):
            game = _sample_opening(initial_game, evaluator, random, move_count)
            if hash_game(game.to_record()) not in used_hashes:
                break
        if stored_openings and index in stored_openings:
            game = initial_game.copy()
            for colour, point in map(unpack_move, stored_openings[index]):
                game.play(point, colour)
        used_hashes.add(hash_game(game.to_record()))
        yield game


def _sample_opening(
    initial_game: Game, evaluator: PositionEvaluator, random: np.random.Generator, move_count: int
) -> Game:
    game = initial_game.copy()
    for _ in range(move_count):
        logits = np.where(game.get_legal_move_mask(), evaluator.evaluate_position(game).logits, -np.inf)
        logits[PASS] = -np.inf
        game.play(int(np.argmax(logits + random.gumbel(size=len(logits)))))
    return game
