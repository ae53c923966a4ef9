import json

import numba
import numpy as np
import pytest

from go_engine.core.board import allocate_boards, play_move
from go_engine.core.grid import BLACK, PASS, POSITIONAL_SUPERKO, SIMPLE_KO, SITUATIONAL_SUPERKO, WHITE, list_points
from go_engine.core.rules import LEGAL, get_move_legality, get_situation_hash
from go_engine.game.game import Game, IllegalMove
from go_engine.game.rules import Rules
from tests.helpers import CASES_DIRECTORY, format_vertices, load_rules_case, parse_diagram, parse_vertex

CASES = json.loads((CASES_DIRECTORY / "rules/expected.json").read_text())
RULES_BY_NAME = {
    "simple_ko": Rules("", "", SIMPLE_KO),
    "positional_superko": Rules("", "", POSITIONAL_SUPERKO),
    "situational_superko": Rules("", "", SITUATIONAL_SUPERKO),
    "simple_ko_suicide_allowed": Rules("", "", SIMPLE_KO, suicide=True),
}
TRIPLE_KO = ".O.XO OXXXO O.XOO XXXO. OOOO."


@pytest.mark.parametrize("name", [name for name, case in CASES.items() if case["kind"] == "legality"])
@pytest.mark.parametrize("rules_name", RULES_BY_NAME)
def test_legality_cases(name, rules_name):
    case, game = CASES[name], load_rules_case(name, RULES_BY_NAME[rules_name])
    if case["legal"][rules_name]:
        game.play(parse_vertex(case["move"]))
        assert format_vertices(game.get_points(BLACK)) == sorted(case["after"]["black"])
        assert format_vertices(game.get_points(WHITE)) == sorted(case["after"]["white"])
    else:
        initial_state = game.boards.tobytes()
        with pytest.raises(IllegalMove):
            game.play(parse_vertex(case["move"]))
        assert game.boards.tobytes() == initial_state


@numba.njit
def count_move_sequences(boards, history, moves, suicide_allowed, length):
    """Return the number of legal sequences of `length` moves from `boards[0]` (perft)."""
    next_move_index = np.zeros(length, np.int64)
    depth = sequence_count = 0
    history[0] = get_situation_hash(boards[0])
    while depth >= 0:
        if next_move_index[depth] == len(moves) or boards[depth].passes == 2:
            depth -= 1
            continue
        move = moves[next_move_index[depth]]
        next_move_index[depth] += 1
        if get_move_legality(boards[depth], move, suicide_allowed, POSITIONAL_SUPERKO, history[: depth + 1]) != LEGAL:
            continue
        if depth + 1 == length:
            sequence_count += 1
            continue
        boards[depth + 1] = boards[depth]
        depth += 1
        play_move(boards[depth], move)
        history[depth], next_move_index[depth] = get_situation_hash(boards[depth]), 0
    return sequence_count


# The expected counts are from the tests of KarelPeeters/board-game-rs.
@pytest.mark.parametrize(
    ("size_or_diagram", "suicide_allowed", "expected_counts"),
    [
        (2, False, [5, 21, 68, 156, 316, 604, 1088, 2184, 4184, 8024, 13800, 23560]),
        (2, True, [5, 21, 68, 156, 316, 604, 1088, 2184, 4184, 8024, 13800, 23560]),
        (3, False, [10, 91, 738, 5281, 33384, 179712, 842696, 3271208]),
        (3, True, [10, 91, 738, 5281, 33384, 180768, 857576, 3474312]),
        (5, False, [26, 651, 15650, 361041, 7984104]),
        (19, False, [362, 130683, 47046242]),
        (TRIPLE_KO, False, [5, 26, 109, 739, 6347, 62970]),
        (TRIPLE_KO, True, [5, 26, 121, 925, 8451, 87647]),
    ],
)
def test_perft(size_or_diagram, suicide_allowed, expected_counts):
    game = Game(size_or_diagram) if isinstance(size_or_diagram, int) else parse_diagram(size_or_diagram)
    max_length = len(expected_counts)
    boards = allocate_boards(max_length)
    boards[0] = game.board
    moves, history = np.array([PASS, *list_points(game.size)]), np.zeros(max_length, np.int64)
    counts = [count_move_sequences(boards, history, moves, suicide_allowed, depth + 1) for depth in range(max_length)]
    assert counts == expected_counts
