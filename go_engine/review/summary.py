"""Totals of one player's losses, by phase of the game and across games."""

from collections.abc import Sequence
from dataclasses import dataclass

from go_engine.review.analysis import PHASES, GameReview, ReviewedMove, select_worst_mistakes

ALL_PHASES = "whole game"
LOSS_HEADINGS = "Phase", "Moves", "Mistakes", "Points lost", "Per move"


@dataclass(frozen=True)
class LossTotals:
    move_count: int
    mistake_count: int
    points_lost: float

    @property
    def points_lost_per_move(self) -> float:
        return self.points_lost / max(1, self.move_count)


@dataclass(frozen=True)
class PlayerSummary:
    player: str
    colours: dict[int, int]  # The player's colour, by the index of each review in which the player takes part.
    losses_by_game: dict[int, LossTotals]  # By the same index.
    losses_by_phase: dict[str, LossTotals]
    worst_mistakes: list[tuple[int, ReviewedMove]]  # Each with the index of its review.


def sum_losses(moves: Sequence[ReviewedMove]) -> LossTotals:
    return LossTotals(len(moves), sum(move.is_mistake for move in moves), sum(move.points_lost for move in moves))


def sum_losses_by_phase(moves: Sequence[ReviewedMove]) -> dict[str, LossTotals]:
    """Return the totals of each phase that has moves, and then those of ALL_PHASES."""
    losses = {phase: sum_losses([move for move in moves if move.phase == phase]) for phase in PHASES}
    return {phase: totals for phase, totals in losses.items() if totals.move_count} | {ALL_PHASES: sum_losses(moves)}


def format_loss_rows(losses_by_phase: dict[str, LossTotals]) -> list[list[str]]:
    """Return the cells under LOSS_HEADINGS."""
    return [
        [
            phase.capitalize(),
            str(totals.move_count),
            str(totals.mistake_count),
            f"{totals.points_lost:.0f}",
            f"{totals.points_lost_per_move:.2f}",
        ]
        for phase, totals in losses_by_phase.items()
    ]


def summarise_player(reviews: Sequence[GameReview], player: str, mistake_count: int) -> PlayerSummary:
    colours = {
        index: colour for index, review in enumerate(reviews) if (colour := review.source.find_player_colour(player))
    }
    moves_by_game = {index: reviews[index].list_moves(colour) for index, colour in colours.items()}
    mistakes = [
        (index, move) for index, moves in moves_by_game.items() for move in select_worst_mistakes(moves, mistake_count)
    ]
    return PlayerSummary(
        player,
        colours,
        {index: sum_losses(moves) for index, moves in moves_by_game.items()},
        sum_losses_by_phase([move for moves in moves_by_game.values() for move in moves]),
        sorted(mistakes, key=lambda mistake: -mistake[1].points_lost)[:mistake_count],
    )
