"""Annotating an SGF tree."""

from go_engine.core.grid import BLACK, WHITE
from go_engine.review.analysis import ReviewedMove
from go_engine.review.annotation import annotate_game
from go_engine.sgf import read_first_game, read_games
from go_engine.sgf.parser import parse_game_trees
from tests.helpers import parse_vertex


def test_a_mistake_gets_a_comment_a_mark_and_a_variation_after_the_existing_ones():
    tree = next(parse_game_trees(b"(;SZ[9];B[ee](;W[aa]C[Ren\xe9])(;W[bb]C[mine]))"))
    first = ReviewedMove(1, BLACK, parse_vertex("E5"), 0.5, 0, 0, ())
    second = ReviewedMove(
        2, WHITE, parse_vertex("A9"), 0.75, 6, 6, (parse_vertex("C3"), parse_vertex("G7")), (parse_vertex("D4"),)
    )
    played, existing, added = annotate_game(tree, 9, [first, second], [second]).get_root()[0]
    assert (
        played.get_raw("C") == b"Ren\xe9\n\nBlack's winrate 75%, B+6. Points lost: 6.0. Better: C3 G7. Punishment: D4."
    )
    assert [played.get_raw(identifier) for identifier in ("BM", "SBKV", "SBKS")] == [b"1", b"75.00", b"6.00"]
    assert len(played) == 0  # A refutation of the last move would extend the main line.
    assert existing.get("C") == "mine"
    assert (added.get_move(), added[0].get_move()) == (("w", (2, 2)), ("b", (6, 6)))


def test_variations_may_be_nested_deeply(tmp_path):
    (tmp_path / "deep.sgf").write_bytes(b"(;SZ[9]" + b"(;B[](;W[]" * 5000 + b")" * 10_001)
    record, tree = read_first_game(tmp_path / "deep.sgf")
    assert len(record.moves) == 10_000
    assert read_games(annotate_game(tree, 9, [], []).serialise()) == [record]
