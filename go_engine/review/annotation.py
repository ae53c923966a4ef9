"""Adding a review to the game's own SGF tree, preserving its comments and variations."""

from collections.abc import Sequence

from sgfmill.sgf import Sgf_game, Tree_node
from sgfmill.sgf_grammar import escape_text

from go_engine.core.grid import get_opponent
from go_engine.game.coordinates import format_point, format_points, format_score
from go_engine.review.analysis import ReviewedMove
from go_engine.sgf.parser import GameTree
from go_engine.sgf.writer import append_move


def annotate_game(
    tree: GameTree, size: int, moves: list[ReviewedMove], mistakes: list[ReviewedMove], notes: Sequence[str] = ()
) -> Sgf_game:
    """Comment on all `moves`, and mark `mistakes` as bad moves. This modifies `tree`."""
    tree.sequence[0]["SZ"] = [str(size).encode()]
    game = Sgf_game.from_coarse_game_tree(tree)
    nodes = [node for node in game.get_main_sequence() for identifier in "BW" if node.has_property(identifier)]
    mistake_numbers = {move.number for move in mistakes}
    # The lists are aligned at the end, because handicap stones may have been written as moves.
    for node, move in zip(reversed(nodes), reversed(moves), strict=False):
        node.set_raw("SBKV", f"{100 * move.winrate:.2f}".encode())  # Sabaki plots SBKV and SBKS
        node.set_raw("SBKS", f"{move.score:.2f}".encode())
        comment = f"Black's winrate {move.winrate:.0%}, {format_score(round(move.score, 1))}."
        if move.is_mistake:
            comment += f" Points lost: {move.points_lost:.1f}. Better: {format_points(move.principal_variation)}."
            comment += f" Punishment: {format_points(move.refutation)}."
            if node.parent is not None and not node.has_setup_stones():  # otherwise no node precedes the move
                _add_variation(node.parent, move.colour, move.principal_variation)
            if len(node):  # after the last move, the variation would become the main line
                _add_variation(node, get_opponent(move.colour), move.refutation)
        if move.number in mistake_numbers:
            node.set_raw("BM", b"1")
        _add_comment(node, comment)
    if mistakes:
        lines = [f"Move {move.number}, {format_point(move.point)}: {move.points_lost:.1f} points" for move in mistakes]
        _add_comment(game.get_root(), "\n".join(["The worst mistakes:", *lines]))
    for note in notes:
        _add_comment(game.get_root(), note)
    return game


def _add_comment(node: Tree_node, comment: str) -> None:
    # Raw values preserve any undecodable bytes in the existing comment.
    existing_comments = node.get_raw_list("C") if node.has_property("C") else []
    node.set_raw("C", b"\n\n".join([*existing_comments, escape_text(comment.encode())]))


def _add_variation(node: Tree_node, colour: int, points: Sequence[int]) -> None:
    for point in points:
        node = append_move(node, colour, point)
        colour = get_opponent(colour)
