"""The action and observation encoding that the solver, the environment and the players share."""

from typing import NamedTuple

import numpy as np

from go_engine.core.arrays import Array
from go_engine.core.features import PLANE_COUNT, allocate_planes, write_planes
from go_engine.core.grid import BLACK, PASS, list_points
from go_engine.core.ladders import allocate_ladder_stack
from go_engine.game.game import Game


class MaskedObservation(NamedTuple):
    """The input of a policy."""

    observation: Array
    action_mask: Array  # [actions] of bool, true for the legal actions


def get_action_points(size: int) -> list[int]:
    """Return the move for each action index: the points in row-major order from the bottom left, then PASS."""
    return [*list_points(size), PASS]


def has_opponent_passed(game: Game) -> bool:
    """Return whether a pass would end the game. If a referee resumes play after two passes, the count restarts."""
    return bool(game.board.passes % 2)


class ObservationEncoder:
    """Encodes a position as the engine's feature planes plus two: Black is to move, and the opponent has passed."""

    def __init__(self, size: int) -> None:
        self.observation_shape = size, size, PLANE_COUNT + 2
        self.action_points = np.array(get_action_points(size))
        self._planes, self._ladder_stack = allocate_planes(1, size)[0], allocate_ladder_stack()

    def encode_position(self, game: Game) -> MaskedObservation:
        write_planes(game.board, 0, self._ladder_stack, self._planes)
        observation = np.empty(self.observation_shape, np.uint8)
        observation[..., :PLANE_COUNT] = self._planes
        observation[..., PLANE_COUNT:] = game.to_move == BLACK, has_opponent_passed(game)
        return MaskedObservation(observation, game.get_legal_move_mask()[self.action_points])
