"""The final status of a position, which passing, the list of dead stones and the final score all share."""

import statistics
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from go_engine.core.arrays import Array
from go_engine.core.grid import BLACK, EMPTY, PASS, POSITIONAL_SUPERKO, WHITE, get_opponent, get_row_column
from go_engine.core.rollout import is_playable
from go_engine.core.scoring import NEUTRAL
from go_engine.core.symmetry import SYMMETRY_COUNT
from go_engine.core.tactics import count_affected_stones, count_liberties_after, is_own_eye
from go_engine.game.game import Game
from go_engine.game.record import MAX_MOVES
from go_engine.game.scoring import Score, get_adjacent_mask, get_stone_mask, score_game
from go_engine.search.group_status import DEFAULT_NODE_LIMIT, GroupStatus
from go_engine.search.position_evaluator import OWNERSHIP_WEIGHTS, PositionEvaluator

ROLLOUT_COUNT = 48  # With each colour moving first.
# The network's weight is higher for dead stones than for territory, because rollouts
# decide capturing races almost at random.
DEAD_STONE_WEIGHTS = np.array([0.35, 0.65])
DEAD_OWNERSHIP = -0.05  # A chain is estimated dead if its mean ownership, for its own colour, is below this.
LIKELY_OWNERSHIP = 0.7  # A point with this ownership is scored although no border encloses it yet.
SETTLED_OWNERSHIP = 0.55  # A point is settled if its owner has this ownership whoever moves first.

MAX_PLAYOUT_COUNT = 6  # Policy playouts close the borders of an unfinished game, until two give the same margin.
PLAYOUT_ROLLOUT_COUNT = 12
PLAYOUT_NODE_LIMIT = 10_000
MAX_PLAYOUT_MOVES = 60
MAX_PLAYOUT_NEUTRAL_FRACTION = 0.15  # A position with more of the board neutral is too far from the end to play out.
FORCED_MOVE_PROBABILITY = 0.5  # A playout leaves the neutral points only for a reply with this policy probability.
MAX_REPAIR_DISTANCE = 2  # The Manhattan distance from a threat within which a move is taken to answer it.
MIN_FILLING_PROBABILITY = 0.005  # A less probable move may be short of liberties, so it is left to the opponent.


@dataclass(frozen=True)
class FinalStatus:
    game: Game
    position_evaluator: PositionEvaluator
    groups: GroupStatus
    static_score: Score  # The score of the stones as they stand, after removing the dead ones.
    owners: Array  # By point: the enclosing or likely owner, or NEUTRAL.
    candidate_moves: list[int]  # The moves of the player to move that could change the score, for better or worse.
    capture_moves: list[int]  # The moves of the player to move towards capturing dead stones.

    @property
    def dead_stones(self) -> frozenset[int]:
        return self.static_score.dead_stones

    @cached_property
    def open_moves(self) -> list[int]:
        """The candidate moves that are not worse than a pass. There are none in a settled position."""
        return [move for move in self.candidate_moves if not self.groups.is_worse_than_pass(move)]

    @cached_property
    def score(self) -> Score:
        """The final score.

        Under territory scoring, players stop before the neutral points are filled, and the protective moves that
        filling forces cost points. If the game did not end by passing, the margin is therefore the median of
        policy playouts that fill those points.
        """
        game = self.game
        is_near_end = (self.owners == NEUTRAL).sum() <= MAX_PLAYOUT_NEUTRAL_FRACTION * game.size**2
        if game.is_over or not (game.rules.territory_scoring and is_near_end and self.open_moves):
            return self.static_score
        stone_mask, margins = get_stone_mask(game.board), []
        for index in range(MAX_PLAYOUT_COUNT):
            final_game = self._fill_neutral_points(get_opponent(game.to_move) if index % 2 else game.to_move, index)
            status = estimate_final_status(
                final_game, self.position_evaluator, PLAYOUT_NODE_LIMIT, PLAYOUT_ROLLOUT_COUNT
            )
            lost_mask = status.groups.dead_mask | (final_game.board.colour != game.board.colour)
            # A playout that changes the status of a stone almost always contains a blunder.
            if np.array_equal(lost_mask & stone_mask, self.groups.dead_mask):
                margins.append(status.static_score.margin)
                if margins.count(margins[-1]) == 2:
                    break
        if len(margins) % 2 == 0:  # With an odd count, the median is one of the margins.
            margins.append(self.static_score.margin)
        return replace(self.static_score, margin=statistics.median(margins))

    def list_useful_moves(self, cleanup: bool) -> list[int]:
        """Return the moves to consider besides a pass. With `cleanup`, they include captures of dead stones."""
        return list(dict.fromkeys(self.candidate_moves + (self.capture_moves if cleanup else [])))

    def _fill_neutral_points(self, first_player: int, seed: int) -> Game:
        """Return the game after the policy has filled the neutral points and answered the resulting threats."""
        game, random, pass_count = self.game.copy_with_turn(first_player), np.random.default_rng(seed), 0
        for move_index in range(min(MAX_PLAYOUT_MOVES, MAX_MOVES - len(game.moves))):
            opponent, policy = get_opponent(game.to_move), self._compute_policy(game, random)
            move = int(policy.argmax())
            is_forced = policy[move] > FORCED_MOVE_PROBABILITY and not is_own_eye(game.board, move, game.to_move)
            if is_forced and self.owners[move] == opponent:
                # The move exploits a defect, which the opponent would have repaired before the game was scored.
                defender_game = game.copy_with_turn(opponent)
                repair = int(self._compute_policy(defender_game, random).argmax())
                if repair != PASS and _get_distance(repair, move) <= MAX_REPAIR_DISTANCE:
                    game, move = defender_game, repair
                else:
                    is_forced = False
            elif move_index == 0 or pass_count:
                is_forced = False
            if not is_forced:
                moves = _exclude_self_ataris(
                    game, np.flatnonzero((self.owners == NEUTRAL) & (policy > MIN_FILLING_PROBABILITY)).tolist()
                )
                move = max(moves, key=policy.__getitem__, default=PASS)
            if move != PASS:
                game.play(move)
                pass_count = 0
            elif pass_count:
                break
            else:  # A recorded pass could end the game.
                game, pass_count = game.copy_with_turn(opponent), 1
        return game

    def _compute_policy(self, game: Game, random: np.random.Generator) -> Array:
        """Return the probability of each legal move other than a pass, under a random symmetry."""
        logits = self.position_evaluator.evaluate_position(game, int(random.integers(SYMMETRY_COUNT))).logits
        legal_mask, policy = game.get_legal_move_mask(), np.zeros(len(logits))
        legal_mask[PASS] = False
        policy[legal_mask] = np.exp(logits[legal_mask] - np.logaddexp.reduce(logits[legal_mask]))
        return policy


def _get_distance(first_point: int, second_point: int) -> int:
    return int(np.abs(np.subtract(get_row_column(first_point), get_row_column(second_point))).sum())


def estimate_final_status(
    game: Game,
    position_evaluator: PositionEvaluator,
    node_limit: int = DEFAULT_NODE_LIMIT,
    rollout_count: int = ROLLOUT_COUNT,
) -> FinalStatus:
    """Estimate the dead stones from ownership, correct them by reading, and score the result.

    `node_limit` bounds the life-and-death search. The result is deterministic, and later moves in `game` do not
    affect it.
    """
    game = game.copy()
    board = game.board
    setups = [game.copy_as_setup(colour) for colour in (BLACK, WHITE)]
    sources = np.array([position_evaluator.compute_ownership_sources(setup, rollout_count) for setup in setups])
    ownerships = OWNERSHIP_WEIGHTS @ sources  # [first player, CELL_COUNT]
    ownership = ownerships.mean(0)
    estimated_dead_mask = _estimate_dead_mask(game, DEAD_STONE_WEIGHTS @ sources.mean(0))
    groups = GroupStatus(game, estimated_dead_mask, node_limit)
    dead_stones = np.flatnonzero(groups.dead_mask).tolist()

    # The ownership is unreliable where reading has corrected it, and on the shared liberties of a possible seki.
    unreliable_mask = groups.dead_mask != estimated_dead_mask
    liberty_masks = np.zeros((3, len(ownership)), bool)
    for reading in groups.readings:
        if unreliable_mask[reading.target]:
            unreliable_mask |= reading.region_mask & (board.colour == EMPTY)
        if reading.is_alive:
            liberty_masks[reading.colour] |= get_adjacent_mask(board.chain == reading.target)
    unreliable_mask |= liberty_masks[BLACK] & liberty_masks[WHITE] & (board.colour == EMPTY)
    estimated_owners = np.select([ownership > LIKELY_OWNERSHIP, ownership < -LIKELY_OWNERSHIP], [BLACK, WHITE])
    estimated_owners = np.where(unreliable_mask, EMPTY, estimated_owners).astype(np.int8)
    score = score_game(game, dead_stones, estimated_owners)

    owner_signs = (score.owners == BLACK).astype(int) - (score.owners == WHITE)
    unsettled_mask = (ownerships * owner_signs).min(0) < SETTLED_OWNERSHIP
    unsettled_mask &= ~((groups.get_settled_mask() | groups.unconditional_mask) & (owner_signs != 0))
    unsettled_mask[list(score.seki_stones)] = False
    open_mask = unsettled_mask | get_adjacent_mask(unsettled_mask & get_stone_mask(board))
    legal_mask = _get_non_repeating_move_mask(game)
    playable_moves = [move for move in np.flatnonzero(legal_mask).tolist() if is_playable(board, move)]
    safe_moves = _exclude_self_ataris(game, playable_moves)
    # A vital point may be a self-atari, or lie where the ownership shows no doubt.
    vital_moves = [reading.winning_moves[game.to_move] for reading in groups.readings if reading.is_unsettled]
    candidate_moves = [move for move in safe_moves if open_mask[move]]
    candidate_moves += [move for move in vital_moves if legal_mask[move]]
    return FinalStatus(
        game,
        position_evaluator,
        groups,
        score if game.rules.removes_dead_stones else score_game(game),
        np.where((score.owners == NEUTRAL) & (estimated_owners != EMPTY), estimated_owners, score.owners),
        list(dict.fromkeys(candidate_moves)),
        _list_capture_moves(game, groups, safe_moves, playable_moves, legal_mask),
    )


def _estimate_dead_mask(game: Game, ownership: Array) -> Array:
    board, stone_mask = game.board, get_stone_mask(game.board)
    own_ownership = np.where(board.colour == BLACK, ownership, -ownership) * stone_mask
    chain_totals = np.bincount(board.chain, own_ownership)[board.chain]
    return stone_mask & (chain_totals < DEAD_OWNERSHIP * board.stones[board.chain])


def _get_non_repeating_move_mask(game: Game) -> Array:
    """Return the legal moves other than a pass, without those that repeat a position, which would settle nothing."""
    superko_game = game.copy()
    superko_game.rules = replace(game.rules, ko=POSITIONAL_SUPERKO)
    legal_mask = superko_game.get_legal_move_mask()
    legal_mask[PASS] = False
    return legal_mask


def _exclude_self_ataris(game: Game, moves: list[int]) -> list[int]:
    """Return `moves` without self-ataris, except for those that capture, as a ko capture does."""
    board, colour = game.board, game.to_move
    return [
        move
        for move in moves
        if count_liberties_after(board, move, colour, 2) == 2 or count_affected_stones(board, move, colour)[1] > 0
    ]


def _list_capture_moves(
    game: Game, groups: GroupStatus, safe_moves: list[int], playable_moves: list[int], legal_mask: Array
) -> list[int]:
    """Return the liberties of the opponent's dead stones or, if none can be filled yet, moves that prepare that."""
    board, opponent = game.board, get_opponent(game.to_move)
    liberty_mask = get_adjacent_mask(groups.dead_mask & (board.colour == opponent)) & (board.colour == EMPTY)
    killing_moves = [
        reading.winning_moves[game.to_move]
        for reading in groups.readings
        if reading.is_dead and reading.colour == opponent and legal_mask[reading.winning_moves[game.to_move]]
    ]
    for mask, moves in (
        (liberty_mask, safe_moves),
        (get_adjacent_mask(liberty_mask), safe_moves),
        (liberty_mask, playable_moves),
    ):
        if capture_moves := [move for move in moves if mask[move]]:
            return capture_moves + killing_moves
    return killing_moves
