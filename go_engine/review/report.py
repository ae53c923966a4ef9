"""Rendering reviews as one self-contained HTML page: templates/review.html, with the data that review.js reads."""

from collections.abc import Sequence

import numpy as np

from go_engine.core.grid import BLACK, WHITE, list_points
from go_engine.game.coordinates import COLOUR_LETTERS, format_point, format_points
from go_engine.game.replay_format import encode_game
from go_engine.review.analysis import GameReview, ReviewedMove, select_worst_mistakes
from go_engine.review.positions import PositionAnalysis
from go_engine.review.sources import SourceGame
from go_engine.review.summary import LOSS_HEADINGS, PlayerSummary, format_loss_rows, sum_losses_by_phase
from go_engine.sgf.parser import get_main_line, get_property_text
from go_engine.templates import render_template


def render_report(
    reviews: Sequence[GameReview],
    mistake_count: int,
    player: str | None = None,
    summary: PlayerSummary | None = None,
    signature: str = "",
) -> str:
    """Return the page. It opens with only the mistakes of `player`, and `signature` goes in a meta element."""
    return render_template(
        "review.html",
        title=f"The games of {summary.player}" if summary else _format_title(reviews[0].source),
        signature=signature,
        games=[_encode_review(review, mistake_count, player) for review in reviews],
        summary=summary,
        summary_rows=summary and format_loss_rows(summary.losses_by_phase),
        loss_headings=LOSS_HEADINGS,
    )


def _format_title(source: SourceGame) -> str:
    names = [source.get_player_name(colour) for colour in (BLACK, WHITE)]
    ranks = [source.record.properties.get(identifier) for identifier in ("BR", "WR")]
    return " against ".join(f"{name} ({rank})" if rank else name for name, rank in zip(names, ranks, strict=True))


def _encode_review(review: GameReview, mistake_count: int, player: str | None) -> dict[str, object]:
    source, game = review.source, review.source.game
    comments = [get_property_text(node, "C") for node in get_main_line(source.tree) for name in "BW" if name in node]
    comments = comments[-len(review.moves) :]  # Handicap stones that are written as moves have nodes too.
    result = source.record.properties.get("RE", "")
    metadata = [source.record.properties.get("DT"), result, f"{len(review.moves)} moves", f"komi {game.komi:g}"]
    filters: dict[str, int | None] = {"both": None, "B": BLACK, "W": WHITE}
    return {
        "title": _format_title(source),
        "file_name": source.path.name.encode(errors="replace").decode(),
        "result": result,
        "metadata": [*filter(None, metadata), f"{game.rules.sgf_name} rules"],
        "names": {letter: source.get_player_name(colour) for colour, letter in COLOUR_LETTERS.items()},
        "player_colour": COLOUR_LETTERS.get(source.find_player_colour(player) or 0),
        "record": encode_game(source.record),
        "positions": [_encode_position(position) for position in review.positions],
        "moves": [_encode_move(move, comment) for move, comment in zip(review.moves, comments, strict=True)],
        "worst": {
            name: [move.number for move in select_worst_mistakes(review.list_moves(colour), mistake_count)]
            for name, colour in filters.items()
        },
        "phase_rows": {
            letter: format_loss_rows(sum_losses_by_phase(review.list_moves(colour)))
            for colour, letter in COLOUR_LETTERS.items()
        },
        "notes": review.notes,
    }


def _encode_position(position: PositionAnalysis) -> dict[str, object]:
    """Ownership is one letter for each point, from `a` for White to `u` for Black."""
    ownership = (position.search_ownership + position.ownership_correction)[list_points(position.size)]
    letters = (ord("k") + np.rint(10 * ownership.clip(-1, 1))).astype(np.uint8).tobytes().decode()
    return {"lead": round(position.score, 1), "winrate": round(position.winrate, 3), "ownership": letters}


def _encode_move(move: ReviewedMove, comment: str) -> dict[str, object]:
    return {
        "number": move.number,
        "colour": COLOUR_LETTERS[move.colour],
        "vertex": format_point(move.point),
        "points_lost": round(move.points_lost, 1),
        "refutation": format_points(move.refutation),
        "comment": comment,
        "candidates": [
            {
                "vertex": format_point(alternative.variation[0]),
                "lead": round(alternative.score, 1),
                "winrate": round(alternative.winrate, 3),
                "gain": round(alternative.gain, 1),
                "line": format_points(alternative.variation),
            }
            for alternative in move.alternatives
        ],
    }
