"""Solves 2x2 and 3x3 Go by dynamic programming. A value is the final margin for the player to move.

The rules use basic ko, so a state needs no move history. Play that never terminates has the value 0. A discount just
below 1 makes that the unique solution of the Bellman equation: without it, any value would be consistent around a
cycle. The discount also makes the winner prefer the shortest win.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache

import numpy as np

from go_engine.core.arrays import Array, Records
from go_engine.core.board import Board, add_stone, allocate_boards, clear_board, get_liberty_count, is_stone, play_move
from go_engine.core.grid import BLACK, EMPTY, MIN_SIZE, POINT_BITS, POINT_MASK, SIMPLE_KO, WHITE
from go_engine.core.jit import kernel
from go_engine.core.rules import LEGAL, get_local_legality
from go_engine.core.scoring import compute_area_margin
from go_engine.errors import UserError
from go_engine.game.game import Game
from go_engine.game.rules import CHINESE
from training.classic.encoding import get_action_points, has_opponent_passed

MAX_SOLVABLE_SIZE = 3
SOLVER_RULES = replace(CHINESE, ko=SIMPLE_KO, removes_dead_stones=False)
ILLEGAL = -1  # the successor for an illegal action
DISCOUNT = 0.999  # a margin of 9 still rounds to 9 after 50 moves
TOLERANCE = 1e-9
EVALUATION_SWEEP_COUNT = 4  # per improvement in modified policy iteration

# A state key holds, from its lowest bit: the ko point, the player to move, the pass count and the stones in base 3.
_TO_MOVE_SHIFT, _PASSES_SHIFT, _STONES_SHIFT = POINT_BITS, POINT_BITS + 2, POINT_BITS + 4


@dataclass(frozen=True)
class StateSpace:
    """All S states of one board size, and the transitions between them."""

    size: int
    keys: Array  # [S] sorted
    successors: Array  # [S, actions] a state index or ILLEGAL; a terminal state has no legal action
    margins: Array  # [S] the area margin for the player to move, if the game ended in this state

    @property
    def position_count(self) -> int:
        """The number of distinct arrangements of stones."""
        return len(np.unique(self.keys >> _STONES_SHIFT))

    @property
    def legal_mask(self) -> Array:
        return self.successors != ILLEGAL

    @property
    def terminal_mask(self) -> Array:
        return self.keys >> _PASSES_SHIFT & 3 == 2

    @property
    def black_to_move(self) -> Array:
        return self.keys >> _TO_MOVE_SHIFT & 3 == BLACK

    def get_state_index(self, game: Game) -> int:
        key = _encode_state(game.board, _get_point_array(self.size), int(has_opponent_passed(game)))
        return int(self.keys.searchsorted(key))

    def create_game(self, state: int, komi: float) -> Game:
        """Return a game whose initial position is the state with index `state`."""
        game = Game(self.size, komi, SOLVER_RULES)
        _decode_state(game.board, self.size, _get_point_array(self.size), int(self.keys[state]))
        ko, passes = game.board.ko, game.board.passes
        game.set_initial_position(game.get_current_stones(), game.to_move)
        game.board.ko, game.board.passes = ko, passes
        return game


@cache
def enumerate_states(size: int) -> StateSpace:
    if not MIN_SIZE <= size <= MAX_SOLVABLE_SIZE:
        raise UserError(f"only boards of size {MIN_SIZE} to {MAX_SOLVABLE_SIZE} can be solved, not {size}")
    boards, points = allocate_boards(2, size), _get_point_array(size)
    arrangements = np.arange(3 ** (size * size)) << _STONES_SHIFT
    positions = arrangements[_get_legal_position_mask(boards[0], size, points, arrangements)]
    turns = [colour << _TO_MOVE_SHIFT | passes << _PASSES_SHIFT for colour in (BLACK, WHITE) for passes in range(3)]
    keys = np.add.outer(positions, turns).ravel()
    # Every successor of a ko state also succeeds the same state without the ko, so one expansion finds all ko states.
    keys = np.setdiff1d(np.union1d(keys, _expand_states(boards, size, points, keys)[0]), [ILLEGAL])
    successor_keys, black_margins = _expand_states(boards, size, points, keys)
    successors = np.where(successor_keys == ILLEGAL, ILLEGAL, keys.searchsorted(successor_keys))
    signs = np.where(keys >> _TO_MOVE_SHIFT & 3 == BLACK, 1, -1)
    return StateSpace(size, keys, successors, signs * black_margins)


@dataclass(frozen=True)
class Solution:
    states: StateSpace
    values: Array  # [S] discounted
    sweep_count: int  # iterations over all the states

    @property
    def margins(self) -> Array:
        return self.values.round().astype(int)

    def get_best_moves(self, state: int) -> list[int]:
        """Return every move that preserves the optimal margin, whatever the length of the game after it."""
        is_optimal = self.get_action_values(state).round() == self.margins[state]
        return [get_action_points(self.states.size)[action] for action in np.flatnonzero(is_optimal)]

    def get_action_values(self, state: int) -> Array:
        successors = self.states.successors[state]
        return np.where(successors == ILLEGAL, -np.inf, -DISCOUNT * self.values[successors])


class _ValueTable:
    """State values and their Bellman backups. A policy is an array with one successor per nonterminal state."""

    def __init__(self, states: StateSpace) -> None:
        self.states = states
        self.nonterminal_states = np.flatnonzero(~states.terminal_mask)
        self.successors = states.successors[self.nonterminal_states]
        self.illegal_penalties = np.where(self.successors == ILLEGAL, -np.inf, 0)
        self.sweep_count = 0
        self.reset_values()

    def reset_values(self) -> None:
        self.values = np.where(self.states.terminal_mask, self.states.margins, 0.0)

    def get_greedy_policy(self, rows: Array | slice = slice(None)) -> Array:
        successors = self.successors[rows]
        actions = (self.illegal_penalties[rows] - self.values[successors]).argmax(1)
        return successors[np.arange(len(successors)), actions]

    def back_up_values(self, policy: Array) -> bool:
        """Run one sweep of policy evaluation, and return whether any value changed."""
        self.sweep_count += 1
        old_values, new_values = self.values[self.nonterminal_states], -DISCOUNT * self.values[policy]
        self.values[self.nonterminal_states] = new_values
        return bool(np.abs(new_values - old_values).max() > TOLERANCE)


def run_value_iteration(states: StateSpace) -> Solution:
    return run_modified_policy_iteration(states, 0)


def run_modified_policy_iteration(states: StateSpace, evaluation_sweep_count: int = EVALUATION_SWEEP_COUNT) -> Solution:
    """Between improvements, fix the leading player's policy and let the other player act greedily.

    Every value is then a margin that the leader can force, so it grows monotonically. If both policies are fixed, the
    iteration does not converge on 3x3.
    """
    table = _ValueTable(states)
    while table.back_up_values(policy := table.get_greedy_policy()):
        trailing_rows = np.flatnonzero(table.values[table.nonterminal_states] <= 0)
        for _ in range(evaluation_sweep_count):
            policy[trailing_rows] = table.get_greedy_policy(trailing_rows)
            table.back_up_values(policy)
    return Solution(states, table.values, table.sweep_count)


def run_policy_iteration(states: StateSpace) -> Solution:
    """Run Hoffman-Karp iteration: Black improves only when White cannot, because simultaneous updates can cycle."""
    table = _ValueTable(states)
    black_to_move = states.black_to_move[table.nonterminal_states]
    policy = table.successors[:, -1]  # the initial policy always passes
    while True:
        table.reset_values()  # starting from 0, nonterminating states stay at 0 and the others become exact
        while table.back_up_values(policy):
            pass
        greedy_policy = table.get_greedy_policy()
        table.sweep_count += 1
        improvable = table.values[greedy_policy] < table.values[policy] - TOLERANCE
        if not improvable.any():
            return Solution(states, table.values, table.sweep_count)
        white_improvable = improvable & ~black_to_move
        policy = np.where(white_improvable if white_improvable.any() else improvable, greedy_policy, policy)


METHODS: dict[str, Callable[[StateSpace], Solution]] = {
    "value-iteration": run_value_iteration,
    "policy-iteration": run_policy_iteration,
    "modified-policy-iteration": run_modified_policy_iteration,
}


@cache
def get_solution(size: int) -> Solution:
    return run_value_iteration(enumerate_states(size))


@cache
def _get_point_array(size: int) -> Array:
    return np.array(get_action_points(size))


@kernel
def _encode_state(board: Board, points: Array, passes: int) -> int:
    stones = 0
    for point in points[-2::-1]:
        stones = 3 * stones + board.colour[point]
    return stones << _STONES_SHIFT | passes << _PASSES_SHIFT | board.to_move << _TO_MOVE_SHIFT | board.ko


@kernel
def _decode_state(board: Board, size: int, points: Array, key: int) -> None:
    clear_board(board, size)
    stones = key >> _STONES_SHIFT
    for point in points[:-1]:
        stones, colour = divmod(stones, 3)
        if colour != EMPTY:
            add_stone(board, point, colour)
    board.ko, board.to_move, board.passes = key & POINT_MASK, key >> _TO_MOVE_SHIFT & 3, key >> _PASSES_SHIFT & 3


@kernel
def _get_legal_position_mask(board: Board, size: int, points: Array, keys: Array) -> Array:
    """Return, for each key, whether every chain has a liberty."""
    is_legal = np.ones(len(keys), np.bool_)
    for index, key in enumerate(keys):
        _decode_state(board, size, points, key)
        for point in points[:-1]:
            if is_stone(board, point) and get_liberty_count(board, point) == 0:
                is_legal[index] = False
    return is_legal


@kernel
def _expand_states(boards: Records, size: int, points: Array, keys: Array) -> tuple[Array, Array]:
    """Return the successor keys, [keys, actions], and Black's area margins, [keys]."""
    successor_keys, margins = np.full((len(keys), len(points)), ILLEGAL), np.zeros(len(keys))
    parent, child = boards[0], boards[1]
    for index, key in enumerate(keys):
        _decode_state(parent, size, points, key)
        margins[index] = compute_area_margin(parent)
        for action, point in enumerate(points):
            if parent.passes < 2 and get_local_legality(parent, point, False) == LEGAL:
                boards[1] = parent
                play_move(child, point)
                successor_keys[index, action] = _encode_state(child, points, child.passes)
    return successor_keys, margins
