"""A game in progress: the board with its history, komi and rules."""

import copy
from collections.abc import Sequence

import numpy as np

from go_engine.core import rules as core_rules
from go_engine.core.arrays import Array
from go_engine.core.board import Board, allocate_boards, play_move, set_turn
from go_engine.core.grid import (
    BLACK,
    CELL_COUNT,
    COLOUR_NAMES,
    MAX_SIZE,
    MIN_SIZE,
    WHITE,
    get_colour_sign,
    get_opponent,
    pack_move,
    unpack_move,
)
from go_engine.errors import UserError
from go_engine.game.coordinates import format_point
from go_engine.game.record import MAX_MOVES, GameRecord, count_leading_stones
from go_engine.game.rules import CHINESE, Rules

DEFAULT_KOMI = 7.5
_SNAPSHOT_INTERVAL = 64  # The board is saved every this many moves, which bounds the replay cost of an undo.
ILLEGAL_MOVE_REASONS = {
    core_rules.OCCUPIED: "the point is occupied",
    core_rules.KO: "it retakes a ko at once",
    core_rules.SUICIDE: "it is suicide",
    core_rules.SUPERKO: "it repeats a position (superko)",
}


class IllegalMove(UserError):
    def __init__(self, move_number: int, move: int, legality: int) -> None:
        super().__init__(move_number, move, legality)  # pickle calls the constructor with these arguments.
        self.cause = ILLEGAL_MOVE_REASONS[legality]

    def __str__(self) -> str:
        move_number, move, _ = self.args
        colour, point = unpack_move(move)
        return f"move {move_number}, {COLOUR_NAMES[colour]} {format_point(point)}: {self.cause}"


def make_move_array(moves: Sequence[int]) -> Array:
    """Return `moves` as int64. Kernels would be compiled again for any other type."""
    return np.array(moves, np.int64)


def set_up_position(board: Board, size: int, stones: Sequence[int]) -> None:
    """Reset `board` to the packed setup `stones`. Raises UserError if a chain has no liberties."""
    core_rules.set_up_board(board, size, make_move_array(stones))
    if not stones:
        return
    liberty_counts = board.liberties[board.chain].tolist()  # Record attribute access is too slow for the loop.
    for _, point in map(unpack_move, stones):
        if liberty_counts[point] == 0:
            raise UserError(f"the setup stone at {format_point(point)} has no liberties")


class Game:
    def __init__(self, size: int = MAX_SIZE, komi: float = DEFAULT_KOMI, rules: Rules = CHINESE) -> None:
        if not MIN_SIZE <= size <= MAX_SIZE:
            raise UserError("unacceptable size")
        self.size = size
        self.komi = komi
        self.rules = rules
        self.boards = allocate_boards(1, size)
        self.board: Board = self.boards[0]
        self.set_initial_position([])

    @classmethod
    def from_record(
        cls, record: GameRecord, rules: Rules = CHINESE, komi: float = DEFAULT_KOMI, move_count: int = MAX_MOVES
    ) -> "Game":
        """Return the game after at most `move_count` moves of `record`. `komi` applies if the record has none."""
        game = cls(record.size, komi if record.komi is None else record.komi, rules)
        game.set_initial_position(record.setup_stones, record.first_player, record.handicap)
        for colour, point in map(unpack_move, record.moves[:move_count]):
            game.play(point, colour, strict=False)
        return game.copy_with_turn(unpack_move(record.moves[move_count])[0]) if move_count < len(record.moves) else game

    def to_record(self) -> GameRecord:
        record = GameRecord(
            self.size, self.komi, [*self.stones], [*self.moves], self.placed_handicap, self.first_player
        )
        record.properties["RU"] = self.rules.sgf_name
        return record

    def copy(self) -> "Game":
        other = copy.copy(self)
        other.boards = self.boards.copy()
        other.board = other.boards[0]
        other.moves = self.moves.copy()
        other.situation_hashes = self.situation_hashes.copy()
        other._snapshots = self._snapshots.copy()
        return other

    def set_initial_position(self, stones: Sequence[int], first_player: int = BLACK, handicap: int = 0) -> None:
        """Restart the game from the packed setup `stones`, discarding the move history."""
        set_up_position(self.board, self.size, stones)
        self.stones = tuple(stones)
        self.board.to_move = self.first_player = first_player
        self.placed_handicap = handicap
        self.moves: list[int] = []
        self.situation_hashes = [core_rules.get_situation_hash(self.board)]
        self._snapshots = [self.boards.copy()]

    def place_handicap(self, points: Sequence[int]) -> None:
        self.set_initial_position([pack_move(BLACK, point) for point in points], WHITE, len(points))

    @property
    def to_move(self) -> int:
        return int(self.board.to_move)

    @property
    def is_over(self) -> bool:
        return bool(self.board.passes >= 2)

    @property
    def handicap(self) -> int:
        """The number of handicap stones, including those that a client sent as consecutive Black moves."""
        black_move_count = 0 if self.stones else count_leading_stones(self.moves, BLACK)
        # Sabaki sends a setup position as a handicap followed by consecutive White moves.
        if count_leading_stones(self.moves[black_move_count:], WHITE) >= 2:
            return 0
        return black_move_count if black_move_count >= 2 else self.placed_handicap

    @property
    def area_komi(self) -> float:
        """The points to subtract from Black's area margin to get the result under this game's rules."""
        if not self.rules.territory_scoring:
            return self.komi + self.rules.get_handicap_compensation(self.handicap)
        # Area scoring counts each stone played and territory scoring does not. Future moves are assumed to alternate.
        stones_played = {
            colour: np.count_nonzero(self.board.colour == colour) + self.board.prisoners[get_opponent(colour)]
            for colour in (BLACK, WHITE)
        }
        return float(self.komi + stones_played[BLACK] - stones_played[WHITE] + get_colour_sign(self.to_move) / 2)

    def get_legal_move_mask(self) -> Array:
        """Return a boolean array, indexed by point, of the legal moves. PASS is always legal."""
        legal_mask = np.zeros(CELL_COUNT, bool)
        core_rules.mark_legal_moves(
            self.board, self.rules.suicide, self.rules.ko, make_move_array(self.situation_hashes), legal_mask
        )
        return legal_mask

    def get_move_legality(self, point: int) -> int:
        """Return LEGAL, or the code of the rule that forbids `point` to the player to move."""
        return core_rules.get_move_legality(
            self.board, point, self.rules.suicide, self.rules.ko, make_move_array(self.situation_hashes)
        )

    def check_length(self) -> None:
        if len(self.moves) >= MAX_MOVES:
            raise UserError(f"the game has reached the limit of {MAX_MOVES} moves")

    def play(self, point: int, colour: int | None = None, strict: bool = True) -> None:
        """Play `point` for `colour`, which defaults to the player to move, or raise IllegalMove.

        If `strict` is False, ko and superko violations and multi-stone suicide are accepted, because GUIs and game
        records may contain them.
        """
        self.check_length()
        move = pack_move(colour or self.to_move, point)
        previous_state = self.to_move, self.board.ko
        set_turn(self.board, colour or self.to_move)
        legality = self.get_move_legality(point) if strict else core_rules.get_local_legality(self.board, point, True)
        if legality != core_rules.LEGAL and (strict or legality != core_rules.KO):
            self.board.to_move, self.board.ko = previous_state
            raise IllegalMove(len(self.moves) + 1, move, legality)
        play_move(self.board, point)
        self.moves.append(move)
        self.situation_hashes.append(core_rules.get_situation_hash(self.board))
        if len(self.moves) % _SNAPSHOT_INTERVAL == 0:
            self._snapshots.append(self.boards.copy())

    def undo(self) -> None:
        if not self.moves:
            raise UserError("cannot undo")
        self._rewind_to_move(len(self.moves) - 1)

    def copy_at_move(self, move_count: int) -> "Game":
        """Return a copy with only the first `move_count` moves played."""
        other = self.copy()
        if move_count < len(self.moves):
            other._rewind_to_move(move_count)
        return other

    def _rewind_to_move(self, move_count: int) -> None:
        snapshot_index = move_count // _SNAPSHOT_INTERVAL
        del self.moves[move_count:], self.situation_hashes[move_count + 1 :], self._snapshots[snapshot_index + 1 :]
        self.boards[:] = self._snapshots[snapshot_index]
        core_rules.play_moves(self.board, make_move_array(self.moves[snapshot_index * _SNAPSHOT_INTERVAL :]))

    def copy_with_turn(self, colour: int) -> "Game":
        """Return a copy in which `colour` is to move."""
        other = self.copy()
        set_turn(other.board, colour)
        return other

    def copy_as_setup(self, to_move: int) -> "Game":
        """Return a copy whose setup stones are the current stones, with no move history."""
        other = self.copy()
        other.set_initial_position(self.get_current_stones(), to_move)
        return other

    def get_current_stones(self) -> list[int]:
        return [pack_move(colour, point) for colour in (BLACK, WHITE) for point in self.get_points(colour)]

    def get_points(self, colour: int) -> list[int]:
        return np.flatnonzero(self.board.colour == colour).tolist()
