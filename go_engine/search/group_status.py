"""The life-and-death reader: selects the chains whose status is in doubt, and searches each within its region."""

from dataclasses import dataclass

import numpy as np

from go_engine.core.arrays import Array
from go_engine.core.board import Board, play_move
from go_engine.core.grid import BLACK, DIAGONAL_OFFSETS, EMPTY, PASS, WALL, WHITE, get_opponent
from go_engine.core.life_and_death import (
    CAPTURED,
    SURVIVES,
    UNKNOWN,
    allocate_capture_scratch,
    find_unconditional_life,
    search_capture,
)
from go_engine.core.scoring import label_components
from go_engine.game.game import Game
from go_engine.game.scoring import get_adjacent_mask, get_chain_mask, get_stone_mask

DEFAULT_NODE_LIMIT = 200_000  # For all the searches of one position.
SEARCH_NODE_LIMIT = 60_000  # For one chain and one first player.
NODES_PER_STONE = 5000  # A smaller chain gets a smaller limit, because less is at stake.
MAX_REGION_EMPTY_POINTS = 22  # A larger region is not read, because the search would rarely finish.
LIVING_EYE_SPACE = 8  # One territory with this many empty points that touch no opposing stone gives two eyes.
MIN_UNSETTLED_CHAIN_SIZE = 3  # A smaller unsettled chain keeps its estimated status. It is usually part of a ko.


@dataclass(frozen=True)
class ChainReading:
    """The results of the capture search for one chain."""

    target: int  # One stone of the chain.
    colour: int
    stone_count: int
    region_mask: Array  # The points at which the search may play.
    outcomes: dict[int, int]  # CAPTURED, SURVIVES or UNKNOWN, by the colour that moves first.
    winning_moves: dict[int, int]  # By the colour that moves first. PASS if that colour has none or needs none.

    @property
    def is_dead(self) -> bool:
        """Whether the chain is captured even if its owner moves first."""
        return self.outcomes[self.colour] == CAPTURED

    @property
    def is_alive(self) -> bool:
        """Whether the chain survives the opponent's first move, with two eyes, by connecting or in seki."""
        return self.outcomes[get_opponent(self.colour)] == SURVIVES

    @property
    def is_unsettled(self) -> bool:
        """Whether the player who moves first wins."""
        return self.outcomes == {self.colour: SURVIVES, get_opponent(self.colour): CAPTURED}


class GroupStatus:
    """The life and death of the stones in one position. Its methods must not be called by several threads at once.

    The constructor corrects `estimated_dead_mask` by Benson's algorithm, and then by reading each enclosed chain that
    is not evidently alive, with each colour moving first. A chain keeps its estimated status if its region is too
    large or its search exceeds the node limits. So does an unsettled chain until the game is over; after that, the
    player to move wins it.
    """

    def __init__(self, game: Game, estimated_dead_mask: Array, node_limit: int = DEFAULT_NODE_LIMIT) -> None:
        self._game = game.copy_as_setup(game.to_move)  # The status does not depend on a ko ban.
        self._scratch = allocate_capture_scratch()
        self._node_limit = self._remaining_nodes = node_limit
        board = self._game.board
        self.unconditional_mask = find_unconditional_life(board, BLACK) | find_unconditional_life(board, WHITE)
        self.dead_mask = estimated_dead_mask & ~self.unconditional_mask
        self.readings: list[ChainReading] = []

        safe_mask, group_sizes = _find_safe_stones(board, self.dead_mask)
        region_labels = label_components((board.colour != WALL) & ~safe_mask & ~self.unconditional_mask)
        empty_counts = np.bincount(region_labels[board.colour == EMPTY], minlength=len(region_labels))
        is_enclosed = (region_labels != 0) & (empty_counts[region_labels] <= MAX_REGION_EMPTY_POINTS)
        pending_mask = get_stone_mask(board) & is_enclosed
        # Larger groups go first: the stones inside a dead group's eye can be captured too, but they are not dead.
        heads, chain_sizes = np.unique(board.chain[pending_mask]).tolist(), board.stones
        for head in sorted(heads, key=lambda head: (-group_sizes[head], -chain_sizes[head])):
            if not pending_mask[head]:
                continue
            reading = self._read_chain(head, _extend_region(board, region_labels == region_labels[head]))
            self.readings.append(reading)
            outcome, chain_mask = _get_final_outcome(reading, game), board.chain == head
            if outcome != UNKNOWN:
                self.dead_mask[chain_mask] = outcome == CAPTURED
            if self.dead_mask[head]:
                captor_mask = _find_capturing_chains(board, chain_mask, reading)
                pending_mask &= ~captor_mask
                if outcome == CAPTURED:
                    self.dead_mask &= ~captor_mask

    def get_settled_mask(self) -> Array:
        """Return a mask of the regions in which every chain that was read is alive or dead, whoever moves first."""
        read_mask, unresolved_mask = np.zeros((2, len(self.dead_mask)), bool)
        for reading in self.readings:
            read_mask |= reading.region_mask
            if not (reading.is_alive or reading.is_dead):
                unresolved_mask |= reading.region_mask
        return read_mask & ~unresolved_mask

    def is_worse_than_pass(self, move: int) -> bool:
        """Return whether the legal `move` loses more stones by reading than it gains, compared with a pass.

        Filling a liberty of a seki is such a move, and so is a move that lets a dead opposing group live.
        """
        game, opponent = self._game.copy(), get_opponent(self._game.to_move)
        play_move(game.board, move)
        self._remaining_nodes = self._node_limit
        stone_gain = 0
        for reading in self.readings:
            outcome_after_pass = reading.outcomes[opponent]
            if not reading.region_mask[move] or outcome_after_pass == UNKNOWN:
                continue
            outcome = CAPTURED
            if game.board.colour[reading.target] == reading.colour:
                outcome, _ = self._search_capture(game.board, reading.target, opponent, reading.region_mask)
            if outcome not in (outcome_after_pass, UNKNOWN):
                is_gain = (outcome == CAPTURED) == (reading.colour == opponent)
                stone_gain += reading.stone_count if is_gain else -reading.stone_count
        return stone_gain < 0

    def _read_chain(self, target: int, region_mask: Array) -> ChainReading:
        board = self._game.board
        colour = int(board.colour[target])
        attacker = get_opponent(colour)
        outcome, move = self._search_capture(board, target, attacker, region_mask)
        outcomes, moves = {attacker: outcome, colour: outcome}, {attacker: move, colour: PASS}
        if outcome == CAPTURED:  # Otherwise the owner's first move is unnecessary, or too expensive to search.
            outcomes[colour], moves[colour] = self._search_capture(board, target, colour, region_mask)
        return ChainReading(target, colour, int(board.stones[board.chain[target]]), region_mask, outcomes, moves)

    def _search_capture(self, board: Board, target: int, first_player: int, region_mask: Array) -> tuple[int, int]:
        stone_count = int(board.stones[board.chain[target]])
        # One search may use only half of the remaining nodes, so that it cannot starve the later ones.
        node_limit = min(SEARCH_NODE_LIMIT, NODES_PER_STONE * stone_count, self._remaining_nodes // 2)
        outcome, move, node_count = search_capture(board, target, first_player, region_mask, node_limit, self._scratch)
        self._remaining_nodes -= node_count
        return outcome, move


def _get_final_outcome(reading: ChainReading, game: Game) -> int:
    """Return the outcome that decides the chain's status, or UNKNOWN to keep the estimate."""
    if reading.is_alive or reading.is_dead or (game.is_over and reading.stone_count >= MIN_UNSETTLED_CHAIN_SIZE):
        return reading.outcomes[game.to_move]
    return UNKNOWN


def _find_capturing_chains(board: Board, chain_mask: Array, reading: ChainReading) -> Array:
    """Return a mask of the opposing chains that touch the chain of `reading` or lie inside its eye space."""
    adjacent_mask = get_adjacent_mask(chain_mask)
    area_labels = label_components((board.colour != reading.colour) & (board.colour != WALL))
    eye_labels = np.setdiff1d(area_labels[adjacent_mask], area_labels[~reading.region_mask])
    captor_mask = get_chain_mask(board, adjacent_mask) | np.isin(area_labels, eye_labels)
    return captor_mask & (board.colour == get_opponent(reading.colour))


def _find_safe_stones(board: Board, dead_mask: Array) -> tuple[Array, Array]:
    """Return a mask of the stones whose group evidently has two eyes, and the stone count of each stone's group.

    A group is a set of stones that are connected through interior points: points of their own territory that touch no
    opposing stone. Stones that are estimated to be dead therefore never make their neighbours safe.
    """
    colours = board.colour
    safe_mask, group_sizes = np.zeros(len(colours), bool), np.zeros(len(colours), np.int64)
    area_labels = label_components((colours == EMPTY) | dead_mask)
    edge_mask = get_adjacent_mask(colours == WALL)
    for colour in BLACK, WHITE:
        own_mask, opposing_mask = colours == colour, colours == get_opponent(colour)
        living_opposing_mask = opposing_mask & ~dead_mask
        contact_mask = get_adjacent_mask(opposing_mask)
        interior_mask = (colours == EMPTY) & ~contact_mask
        group_labels = label_components(own_mask | interior_mask)
        group_sizes[own_mask] = np.bincount(group_labels[own_mask])[group_labels[own_mask]]
        diagonal_counts = sum(np.roll(living_opposing_mask, offset).astype(int) for offset in DIAGONAL_OFFSETS)
        eye_mask = interior_mask & (diagonal_counts + edge_mask < 2)  # This excludes false eyes.
        # Each pair of a group and a territory is one eye, or two if it is large.
        eye_counts = np.zeros(len(colours), np.int64)
        pairs, sizes = np.unique(group_labels[eye_mask] * len(colours) + area_labels[eye_mask], return_counts=True)
        np.add.at(eye_counts, pairs // len(colours), 1 + (sizes >= LIVING_EYE_SPACE))
        safe_mask |= own_mask & ~dead_mask & (eye_counts[group_labels] >= 2)
    return safe_mask, group_sizes


def _extend_region(board: Board, region_mask: Array) -> Array:
    """Add the bordering chains with no liberty outside `region_mask`, so that play can continue after a capture."""
    bordering_mask = get_chain_mask(board, get_adjacent_mask(region_mask))
    outside_liberty_mask = (board.colour == EMPTY) & ~region_mask
    return region_mask | bordering_mask & ~get_chain_mask(board, get_adjacent_mask(outside_liberty_mask))
