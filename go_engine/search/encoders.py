"""Encoders that write positions as a network's inputs: one for this project's networks and one for KataGo's."""

from typing import Protocol

import numpy as np

from go_engine.core import katago_features, katago_history, leaves
from go_engine.core.arrays import Array, Records
from go_engine.core.features import allocate_planes, write_planes
from go_engine.core.grid import BLACK, MAX_SIZE, WHITE, get_colour_sign
from go_engine.core.ladders import allocate_ladder_stack
from go_engine.core.tree import Context
from go_engine.game.game import Game, make_move_array
from go_engine.game.record import MAX_MOVES
from go_engine.game.scoring import get_stone_mask
from go_engine.network.katago_format import GLOBAL_INPUT_COUNT

type Inputs = tuple[Array, Array]  # The arguments of an Evaluator. They are valid until the encoder's next call.


class Encoder(Protocol):
    """Holds the scratch memory of one thread."""

    def set_root(self, game: Game) -> None:
        """`game` must not change until the next call."""

    def encode_root(self, symmetry: int) -> Inputs: ...

    def encode_leaves(self, context: Context, selected_leaves: Records, boards: Records, batch_size: int) -> Inputs:
        """Encode the `batch_size` leaves to which `prepare_leaves` has given a batch index."""


class NativeEncoder:
    def __init__(self, max_batch_size: int) -> None:
        self._planes, self._komi = allocate_planes(max_batch_size, MAX_SIZE), np.zeros(max_batch_size, np.float32)
        self._ladder_stack = allocate_ladder_stack()

    def set_root(self, game: Game) -> None:
        self._game, self._planes = game, _resize_planes(self._planes, game.size)

    def encode_root(self, symmetry: int) -> Inputs:
        write_planes(self._game.board, symmetry, self._ladder_stack, self._planes[0])
        self._komi[0] = -get_colour_sign(self._game.to_move) * self._game.area_komi
        return self._planes[:1], self._komi[:1]

    def encode_leaves(self, context: Context, selected_leaves: Records, boards: Records, batch_size: int) -> Inputs:
        leaves.write_leaf_planes(context, selected_leaves, boards, self._ladder_stack, self._planes, self._komi)
        return self._planes[:batch_size], self._komi[:batch_size]


class KataGoEncoder:
    def __init__(self, max_batch_size: int) -> None:
        self._planes = allocate_planes(max_batch_size, MAX_SIZE)
        self._global_inputs = np.zeros((max_batch_size, GLOBAL_INPUT_COUNT), np.float32)
        self._ladders = katago_features.allocate_ladder_scratch()
        self._root = katago_history.allocate_history(MAX_MOVES + leaves.MAX_DEPTH)
        self._scratch = katago_history.allocate_history(0)._replace(situation_hashes=self._root.situation_hashes)

    def set_root(self, game: Game) -> None:
        self._planes = _resize_planes(self._planes, game.size)
        start, rules, state = game.copy_at_move(0), game.rules, self._root.states[0]
        state.ko_rule, state.suicide_allowed, state.has_button = rules.ko, rules.suicide, rules.button
        state.territory_scoring, state.group_tax = rules.territory_scoring, rules.group_tax
        state.removes_dead_stones = rules.removes_dead_stones
        if rules.territory_scoring:
            state.komi = game.komi + len(start.get_points(BLACK)) - len(start.get_points(WHITE))
        else:
            state.komi = game.area_komi
        state.move_count = state.valid_move_count = state.ending_pass_count = 0
        state.was_occupied = get_stone_mask(start.board)
        self._root.boards[:1], self._root.situation_hashes[0] = start.boards, game.situation_hashes[0]
        katago_history.replay_moves(self._root, make_move_array(game.moves))
        katago_history.set_history_turn(self._root, game.to_move)

    def encode_root(self, symmetry: int) -> Inputs:
        katago_features.write_inputs(self._root, symmetry, self._ladders, self._planes[0], self._global_inputs[0])
        return self._planes[:1], self._global_inputs[:1]

    def encode_leaves(self, context: Context, selected_leaves: Records, boards: Records, batch_size: int) -> Inputs:
        katago_features.write_leaf_inputs(
            self._root, self._scratch, selected_leaves, self._ladders, self._planes, self._global_inputs
        )
        return self._planes[:batch_size], self._global_inputs[:batch_size]


def _resize_planes(planes: Array, size: int) -> Array:
    return planes if planes.shape[1] == size else allocate_planes(len(planes), size)
