"""The players without a search that `gtp --player` selects."""

from pathlib import Path

import numpy as np

from go_engine.core.grid import PASS
from go_engine.core.tactics import is_own_eye
from go_engine.errors import UserError
from go_engine.game.game import Game
from go_engine.search.players import Player
from training.classic.encoding import ObservationEncoder, get_action_points
from training.classic.solver import get_solution


class StatelessPlayer:
    """The base class of players that keep no state between moves and report every stone as alive."""

    def start_game(self) -> None:
        pass

    def get_dead_stones(self, game: Game) -> frozenset[int]:
        return frozenset()

    def close(self) -> None:
        pass


class RandomPlayer(StatelessPlayer):
    """Samples a legal move uniformly.

    With `keep_eyes` it never fills its own eyes and passes only when no other move is left. Without it, every legal
    move is a candidate, including a pass.
    """

    name = "random"

    def __init__(self, rng: np.random.Generator, keep_eyes: bool = True) -> None:
        self.rng, self.keep_eyes = rng, keep_eyes

    def choose_move(self, game: Game, cleanup: bool = False) -> int:
        for move in self.rng.permutation(np.flatnonzero(game.get_legal_move_mask())).tolist():
            if not self.keep_eyes or not (move == PASS or is_own_eye(game.board, move, game.to_move)):
                return int(move)
        return PASS


class OptimalPlayer(StatelessPlayer):
    """Plays the solver's best move among those that superko allows. It maximises the margin, so it needs no komi."""

    name = "solution"

    def choose_move(self, game: Game, cleanup: bool = False) -> int:
        solution, action_points = get_solution(game.size), get_action_points(game.size)
        action_values = solution.get_action_values(solution.states.get_state_index(game))
        return action_points[np.where(game.get_legal_move_mask()[action_points], action_values, -np.inf).argmax()]


class QNetworkPlayer(StatelessPlayer):
    """Plays the legal move with the highest Q-value."""

    name = "dqn"

    def __init__(self, path: Path) -> None:
        # Importing torch takes seconds, and the other players do not need it.
        import torch

        from training.classic.q_network import load_q_network

        torch.set_num_threads(1)  # a batch of one small board is too little work to parallelise
        self.network = load_q_network(path)
        if not self.network.is_go_network:
            raise UserError(f"{path}: this network plays Atari, not Go")
        self.board_size = self.network.observation_shape[0]
        self._encoder = ObservationEncoder(self.board_size)

    def choose_move(self, game: Game, cleanup: bool = False) -> int:
        if game.size != self.board_size:
            raise UserError(f"this network plays only on {self.board_size}x{self.board_size}")
        action = self.network.select_greedy_action(self._encoder.encode_position(game))
        return int(self._encoder.action_points[action])


def load_player(name: str, seed: int | None) -> Player:
    """Return the player called `solution`, `random` or `reckless`. Any other `name` is the path of a Q-network."""
    if name == "solution":
        return OptimalPlayer()
    if name in ("random", "reckless"):
        return RandomPlayer(np.random.default_rng(seed), keep_eyes=name == "random")
    return QNetworkPlayer(Path(name))
