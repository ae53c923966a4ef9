"""Handlers of the commands that set up, play, display and score a game."""

from __future__ import annotations

import json
from typing import TYPE_CHECKING

from go_engine.core.grid import BLACK, COLOUR_NAMES, PASS, WHITE, pack_move
from go_engine.errors import UserError
from go_engine.game.coordinates import format_point, format_points, format_score, parse_colour, parse_point
from go_engine.game.handicap import get_fixed_handicap_points, get_max_fixed_handicap
from go_engine.game.katago_rules import describe_rules
from go_engine.game.record import MAX_KOMI
from gtp.game_setup import change_rule, create_game, parse_rules_text
from gtp.handlers.registry import register_command
from gtp.protocol import parse_count, parse_number

if TYPE_CHECKING:
    from gtp.session import Session


@register_command("boardsize")
def set_board_size(session: Session, width: str, height: str | None = None) -> None:
    if height is not None and parse_count(height) != parse_count(width):
        raise UserError("unacceptable size")
    session.start_game(parse_count(width))


@register_command("clear_board")
def clear_board(session: Session) -> None:
    session.start_game(session.game.size)


@register_command("komi")
def set_komi(session: Session, komi: str) -> None:
    session.game.komi = parse_number(komi, -MAX_KOMI, MAX_KOMI)


@register_command("get_komi")
def get_komi(session: Session) -> str:
    return str(float(session.game.komi))


@register_command("kgs-rules", "kata-set-rules")
def set_rules(session: Session, first_word: str, *other_words: str) -> None:
    session.game.rules = parse_rules_text(" ".join([first_word, *other_words]))


@register_command("kata-set-rule")
def set_rule(session: Session, key: str, value: str) -> None:
    session.game.rules = change_rule(session.game.rules, key, value)


@register_command("kata-get-rules")
def get_rules(session: Session) -> str:
    return json.dumps(describe_rules(session.game.rules), separators=(",", ":"))


@register_command("set_position", "gogui-setup")
def set_position(session: Session, *words: str) -> None:
    """Replace the game with a position that has no history. `words` alternate between a colour and a vertex."""
    if len(words) % 2:
        raise UserError("syntax error: expected pairs of a colour and a vertex")
    game, pairs = session.game, zip(words[::2], words[1::2], strict=True)
    stones = [pack_move(parse_colour(colour), parse_point(vertex, game.size)) for colour, vertex in pairs]
    session.replace_game(create_game(game.size, game.komi, game.rules, stones, BLACK))


@register_command("play")
def play_move(session: Session, colour: str, vertex: str) -> None:
    session.play_move(parse_colour(colour), parse_point(vertex, session.game.size))


@register_command("undo")
def undo_move(session: Session) -> None:
    session.game.undo()
    session.stop_pondering()


@register_command("genmove")
def generate_move(session: Session, colour: str) -> str:
    return format_point(session.generate_move(parse_colour(colour)))


@register_command("kgs-genmove_cleanup")
def generate_cleanup_move(session: Session, colour: str) -> str:
    return format_point(session.generate_move(parse_colour(colour), cleanup=True))


@register_command("reg_genmove")
def suggest_move(session: Session, colour: str) -> str:
    return format_point(session.get_player().choose_move(session.game.copy_with_turn(parse_colour(colour))))


@register_command("fixed_handicap")
def place_fixed_handicap(session: Session, count: str) -> str:
    _require_empty_board(session)
    return _place_handicap(session, get_fixed_handicap_points(session.game.size, parse_count(count)))


@register_command("place_free_handicap")
def place_free_handicap(session: Session, count: str) -> str:
    _require_empty_board(session)
    size, stone_count = session.game.size, parse_count(count)
    if not 2 <= stone_count < size * size:
        raise UserError("invalid number of stones")
    fixed_count = min(stone_count, get_max_fixed_handicap(size))
    points = get_fixed_handicap_points(size, fixed_count) if fixed_count else []
    return _place_handicap(session, session.get_engine().extend_handicap(session.game, points, stone_count))


@register_command("set_free_handicap")
def set_free_handicap(session: Session, *vertices: str) -> None:
    _require_empty_board(session)
    points = [parse_point(vertex, session.game.size) for vertex in vertices]
    if PASS in points or len(set(points)) < len(points) or not 2 <= len(points) < session.game.size**2:
        raise UserError("bad vertex list")
    _place_handicap(session, points)


@register_command("final_score")
def estimate_final_score(session: Session) -> str:
    return format_score(session.get_engine().estimate_final_status(session.game).score.margin)


@register_command("final_status_list")
def list_stones_with_status(session: Session, status: str) -> str:
    """Reply with one chain per line."""
    if status.lower() not in ("alive", "dead", "seki"):
        raise UserError("syntax error: the status must be alive, dead or seki")
    game = session.game
    score = session.get_engine().estimate_final_status(game).score
    alive_stones = {*game.get_points(BLACK), *game.get_points(WHITE)} - score.dead_stones - score.seki_stones
    stones = {"alive": alive_stones, "dead": score.dead_stones, "seki": score.seki_stones}[status.lower()]
    chains: dict[int, list[int]] = {}
    for stone in sorted(stones):
        chains.setdefault(game.board.chain[stone], []).append(stone)
    return "\n".join(map(format_points, chains.values()))


@register_command("list_stones")
def list_stones(session: Session, colour: str) -> str:
    return format_points(session.game.get_points(parse_colour(colour)))


@register_command("showboard")
def show_board(session: Session) -> str:
    from go_engine.game.board_view import render_board  # deferred, because it imports numba

    game, prisoners = session.game, session.game.board.prisoners
    rows = [row.rstrip() for row in render_board(game, coloured=False).plain.splitlines()]
    captures = f"Black (X) has captured {prisoners[BLACK]}, White (O) {prisoners[WHITE]}."
    return "\n".join(["", *rows, f"{COLOUR_NAMES[game.to_move]} to move. {captures}"])


def _require_empty_board(session: Session) -> None:
    if session.game.board.empty_count < session.game.size**2:
        raise UserError("board not empty")


def _place_handicap(session: Session, points: list[int]) -> str:
    session.game.place_handicap(points)
    return format_points(points)
