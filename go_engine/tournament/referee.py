"""Plays one game between two players and determines its result, optionally with an external referee."""

from collections.abc import Mapping
from typing import Protocol

import numpy as np

from go_engine.core.grid import BLACK, COLOUR_NAMES, PASS, RESIGN, WHITE, get_opponent
from go_engine.game.coordinates import COLOUR_LETTERS, format_score
from go_engine.game.game import Game, IllegalMove
from go_engine.game.record import GameRecord
from go_engine.game.scoring import score_game
from go_engine.search.players import Player
from go_engine.tournament.adjudication import Adjudicator

MAX_MOVES_PER_POINT = 4  # A game that reaches this length is scored without further moves.


class PlayerFailure(Exception):
    """The player crashed, timed out or sent an invalid reply, and forfeits the game."""


class OutOfTime(PlayerFailure):
    """The player's game clock expired."""


class Referee(Protocol):
    """An engine that validates moves and scores games. Its failures raise UserError, as no player caused them."""

    def start_game(self, opening: Game) -> None: ...

    def check_last_move(self, game: Game) -> str | None:
        """Return the reason for rejecting the last move, or None if the move is legal."""

    def get_margin(self, game: Game) -> float:
        """Return Black's margin, including komi."""


def play_game(
    players: Mapping[int, Player], opening: Game, referee: Referee | None = None, adjudicator: Adjudicator | None = None
) -> GameRecord:
    """Play from `opening` to the end. `players` maps each colour to its player."""
    game = opening.copy()
    colour = BLACK  # the colour of the player that was called last, which a failure is attributed to

    def play_until_two_passes(is_cleanup: bool) -> GameRecord | None:
        """Return the record if a resignation or an adjudication ends the game first."""
        nonlocal colour
        pass_count = 0
        while pass_count < 2 and len(game.moves) < MAX_MOVES_PER_POINT * game.size**2:
            colour = game.to_move
            move = players[colour].choose_move(game, is_cleanup)
            if move == RESIGN:
                if not (is_cleanup and game.rules.territory_scoring):
                    return _record_loss(game, players, colour, "R", f"{COLOUR_NAMES[colour]} resigned.")
                move = PASS  # The player may be subtracting its cleanup stones, which the score does not.
            _play_checked_move(game, move, referee)
            pass_count = pass_count + 1 if move == PASS else 0
            if adjudicator and not is_cleanup and pass_count < 2 and (winner := adjudicator.find_winner(game)):
                comment = f"Adjudicated: both players expected {COLOUR_NAMES[winner]} to win."
                return _record_loss(game, players, get_opponent(winner), "", comment)
        return None

    if referee:
        referee.start_game(game)
    try:
        for colour in players:
            players[colour].start_game()
        if record := play_until_two_passes(is_cleanup=False):
            return record
        if referee:
            return _record_score(game, players, referee.get_margin(game), "Counted by the referee.")
        if not game.rules.removes_dead_stones:
            return _record_score(game, players, score_game(game).margin, "Counted with every stone alive.")
        dead_stone_sets = []
        for colour in players:
            dead_stone_sets.append(players[colour].get_dead_stones(game))
        first_set, second_set = dead_stone_sets
        if first_set is not None and first_set == second_set:
            margin = score_game(game, first_set).margin
            return _record_score(game, players, margin, "The players agreed on the dead stones.")
        disputed_game = game.copy()
        if record := play_until_two_passes(is_cleanup=True):
            return record
        agreed_stones = (first_set or frozenset()) & (second_set or frozenset())
        return _record_score(game, players, *_score_after_cleanup(disputed_game, game, agreed_stones))
    except (PlayerFailure, IllegalMove) as failure:
        reason_code = "T" if isinstance(failure, OutOfTime) else "F"
        return _record_loss(game, players, colour, reason_code, f"{COLOUR_NAMES[colour]} forfeited: {failure}")


def _play_checked_move(game: Game, move: int, referee: Referee | None) -> None:
    game.play(move)
    if referee and (reason := referee.check_last_move(game)):
        game.undo()
        raise PlayerFailure(f"the referee refused the move: {reason}")


def _score_after_cleanup(disputed_game: Game, final_game: Game, agreed_stones: frozenset[int]) -> tuple[float, str]:
    """Return Black's margin and a comment. `agreed_stones` are those that both players listed as dead.

    Under territory scoring, each cleanup stone would cost its player a point. The cleanup therefore determines only
    which chains of `disputed_game` are dead, and that position is scored. A chain is alive if its colour finally
    owns any of its points, which includes a chain that is captured in a snapback or under the stones.
    """
    final_score = score_game(final_game)
    if not final_game.rules.territory_scoring:
        return final_score.margin, "Played out, and counted with every stone alive."
    board = disputed_game.board
    is_stone = np.isin(board.colour, (BLACK, WHITE))
    living_chains = board.chain[is_stone & (final_score.owners == board.colour)]
    captured_stones = np.flatnonzero(is_stone & ~np.isin(board.chain, living_chains)).tolist()
    comment = f"Counted after move {len(disputed_game.moves)}; the later moves only determined the dead stones."
    return score_game(disputed_game, agreed_stones.union(captured_stones)).margin, comment


def _record_loss(game: Game, players: Mapping[int, Player], loser: int, reason_code: str, comment: str) -> GameRecord:
    winner = get_opponent(loser)
    record = _build_record(game, players, f"{COLOUR_LETTERS[winner]}+{reason_code}", comment)
    record.winner = winner
    return record


def _record_score(game: Game, players: Mapping[int, Player], margin: float, comment: str) -> GameRecord:
    record = _build_record(game, players, format_score(margin), comment)
    record.margin, record.winner = margin, (BLACK if margin > 0 else WHITE) if margin else None
    return record


def _build_record(game: Game, players: Mapping[int, Player], result: str, comment: str) -> GameRecord:
    record = game.to_record()
    record.properties |= {"PB": players[BLACK].name, "PW": players[WHITE].name, "RE": result, "GC": comment}
    return record
