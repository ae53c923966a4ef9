"""The results that an Engine returns."""

from dataclasses import dataclass, field

from go_engine.api.game import Game
from go_engine.core.arrays import Array
from go_engine.game.coordinates import format_score

_DRAWN_CANDIDATE_COUNT = 5


@dataclass(frozen=True)
class Candidate:
    """A move that the search has visited. Values are for the player who makes the move."""

    move: str
    visits: int
    prior: float
    winrate: float
    score_lead: float
    variation: list[str]  # The expected continuation, starting with `move`.


@dataclass(frozen=True, eq=False)
class Analysis:
    """The result of a search. Values are for `game.to_move`, and arrays have the layout of `game.board`."""

    game: Game  # A copy of the analysed position.
    visits: int
    winrate: float
    score_lead: float
    candidates: list[Candidate] = field(repr=False)  # The best first.
    policy: Array = field(repr=False)  # The network's probability of each point; 0 where a move is illegal.
    pass_probability: float = field(repr=False)
    ownership: Array = field(repr=False)  # From -1 for the opponent to 1 for the player to move.

    def __str__(self) -> str:
        summary = (
            f"{self.game.to_move} to play: {self.winrate:.1%}, {self.score_lead:+.1f} points, {self.visits} visits"
        )
        rows = [
            f"{candidate.move:>4} {candidate.winrate:6.1%} {candidate.score_lead:+6.1f} {candidate.visits:6}  "
            + " ".join(candidate.variation)
            for candidate in self.candidates[:_DRAWN_CANDIDATE_COUNT]
        ]
        return "\n".join([summary, *rows])

    def _repr_svg_(self) -> str:
        labels = {each.move: f"{each.score_lead:+.1f}" for each in self.candidates[:_DRAWN_CANDIDATE_COUNT]}
        return self.game._render_svg(self.ownership if self.game.to_move == "B" else -self.ownership, labels)


@dataclass(frozen=True, eq=False)
class Score:
    """The count of a finished game."""

    game: Game  # A copy of the scored position.
    margin: float  # Black's lead, including komi.
    dead_stones: list[str]
    owners: Array = field(repr=False)  # 1 for Black's area, -1 for White's and 0 for neutral points.

    def __str__(self) -> str:
        """Return the result as SGF writes it, such as B+2.5."""
        return format_score(self.margin)

    def _repr_svg_(self) -> str:
        return self.game._render_svg(self.owners)
