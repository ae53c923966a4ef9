"""Writing reviews to a file, and formatting them as text and as JSON."""

from collections.abc import Sequence
from pathlib import Path

from go_engine.console import sanitise_text
from go_engine.core.grid import COLOUR_NAMES
from go_engine.errors import UserError
from go_engine.game.coordinates import COLOUR_LETTERS, format_point, format_points
from go_engine.review import signature
from go_engine.review.analysis import GameReview, ReviewedMove, select_worst_mistakes
from go_engine.review.annotation import annotate_game
from go_engine.review.report import render_report
from go_engine.review.sources import SourceGame
from go_engine.review.summary import LOSS_HEADINGS, LossTotals, PlayerSummary, format_loss_rows
from go_engine.storage import check_output_path, write_file


class ReviewOutput:
    """The output of one job. With a `player`, the lists of mistakes contain only that player's moves."""

    def __init__(self, sources: Sequence[SourceGame], player: str | None, mistake_count: int) -> None:
        self.sources, self.player, self.mistake_count = sources, player, mistake_count
        self._placeholder = signature.compute_placeholder([source.record for source in sources])

    @staticmethod
    def check_name(path: Path) -> None:
        if path.suffix.lower() not in (".sgf", ".html", ".htm"):
            raise UserError(f"{path}: the file name of a review must end in .sgf or .html")

    def check_path(self, path: Path, force: bool) -> None:
        self.check_name(path)
        if path.exists() and any(path.samefile(source.path) for source in self.sources):
            raise UserError(f"{path}: the review would replace the game itself; choose another --out")
        check_output_path(path, None if force else signature.read_valid_signature(path, self._placeholder), force)

    def write_file(self, path: Path, reviews: Sequence[GameReview], summary: PlayerSummary | None = None) -> None:
        """Write an HTML page, or an SGF file with one game for each review. The latter modifies the games' trees."""
        if path.suffix.lower() == ".sgf":
            contents = b"".join(map(self._serialise_annotated_game, reviews))
        else:
            page = render_report(reviews, self.mistake_count, self.player, summary, self._placeholder)
            contents = page.encode(errors="replace")
        write_file(path, signature.sign_review(contents, self._placeholder))

    def format_review_text(self, review: GameReview) -> list[str]:
        game = review.source.game
        heading = f"{len(review.moves)} moves, komi {game.komi:g}, {game.rules.sgf_name} rules"
        mistake_lines = [_format_mistake(move) for move in self._select_mistakes(review)]
        return [heading, *(mistake_lines or ["no mistake to list"]), *review.notes]

    def format_review_json(self, review: GameReview) -> dict[str, object]:
        return {
            "komi": review.source.game.komi,
            "rules": review.source.game.rules.name,
            "moves": [_format_move_json(move) for move in review.moves],
            "worst": [move.number for move in self._select_mistakes(review)],
            "file": str(review.source.path),
            "notes": review.notes,
        }

    def _select_mistakes(self, review: GameReview) -> list[ReviewedMove]:
        moves = review.list_moves(review.source.find_player_colour(self.player))
        return select_worst_mistakes(moves, self.mistake_count)

    def _serialise_annotated_game(self, review: GameReview) -> bytes:
        game = annotate_game(
            review.source.tree, review.source.game.size, review.moves, self._select_mistakes(review), review.notes
        )
        game.get_root().set_raw(signature.SGF_PROPERTY, self._placeholder.encode())
        contents: bytes = game.serialise()
        return contents


def format_summary_text(summary: PlayerSummary, reviews: Sequence[GameReview]) -> list[str]:
    lines = [f"{summary.player}: {len(summary.colours)} of {len(reviews)} games (--player selects another name)"]
    lines += [
        f"{reviews[index].source.path}: {COLOUR_NAMES[summary.colours[index]]}, mistakes {totals.mistake_count}, "
        f"points lost per move {totals.points_lost_per_move:.2f}"
        for index, totals in summary.losses_by_game.items()
    ]
    rows = [LOSS_HEADINGS, *format_loss_rows(summary.losses_by_phase)]
    lines += ["", *(f"{phase:12}" + "".join(f"{cell:>12}" for cell in cells) for phase, *cells in rows), ""]
    lines += [f"{reviews[index].source.path}: {_format_mistake(move)}" for index, move in summary.worst_mistakes]
    return list(map(sanitise_text, lines))


def format_summary_json(summary: PlayerSummary, reviews: Sequence[GameReview]) -> dict[str, object]:
    return {
        "player": summary.player,
        "games": [
            {"file": str(reviews[index].source.path), "colour": COLOUR_LETTERS[summary.colours[index]]}
            | _format_totals_json(totals)
            for index, totals in summary.losses_by_game.items()
        ],
        "phases": {phase: _format_totals_json(totals) for phase, totals in summary.losses_by_phase.items()},
        "worst": [
            {"file": str(reviews[index].source.path)} | _format_move_json(move)
            for index, move in summary.worst_mistakes
        ],
    }


def _format_mistake(move: ReviewedMove) -> str:
    return (
        f"move {move.number:3}  {COLOUR_NAMES[move.colour]} {format_point(move.point):4} "
        f"lost {move.points_lost:4.1f} points; better: {format_points(move.principal_variation)}"
    )


def _format_move_json(move: ReviewedMove) -> dict[str, object]:
    return {
        "number": move.number,
        "colour": COLOUR_LETTERS[move.colour],
        "move": format_point(move.point),
        "black_winrate": round(move.winrate, 4),
        "black_lead": round(move.score, 2),
        "points_lost": round(move.points_lost, 2),
        "better": [format_point(point) for point in move.principal_variation],
        "refutation": [format_point(point) for point in move.refutation],
        "phase": move.phase,
    }


def _format_totals_json(totals: LossTotals) -> dict[str, object]:
    return {
        "moves": totals.move_count,
        "mistakes": totals.mistake_count,
        "points_lost": round(totals.points_lost, 2),
        "points_lost_per_move": round(totals.points_lost_per_move, 3),
    }
