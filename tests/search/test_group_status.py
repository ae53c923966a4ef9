from collections import Counter

import numpy as np
import pytest

from go_engine.core.grid import BLACK, CELL_COUNT, WHITE, get_opponent, make_point, pack_move
from go_engine.core.life_and_death import CAPTURED, SURVIVES, UNKNOWN
from go_engine.game.game import Game
from go_engine.game.rules import RULE_SETS
from go_engine.search.final_status import estimate_final_status
from go_engine.search.group_status import GroupStatus
from tests.exact_life_and_death import SIZE, find_chain, generate_problem, get_coordinates, list_bits
from tests.helpers import format_vertices, parse_diagram, parse_vertex

NO_STONES = np.zeros(CELL_COUNT, bool)
SEKI_WITH_EYES = ".O.XXO.O. XOXXOOOOO .XXXO.... XXXOO.O.O OOOO..... OOOOOOOOO XXXXXXXXX ..X...X.. ..X.X.X.."


def list_points(mask):
    return [make_point(*get_coordinates(bit)) for bit in list_bits(mask)]


def solve_problem(problem, target):
    return tuple(CAPTURED if is_captured else SURVIVES for is_captured in problem.is_captured(target))


@pytest.mark.parametrize(("eye_size", "problem_count"), [(3, 40), (4, 80), (5, 100), (6, 60), (7, 20)])
def test_generated_eye_shapes_match_the_exact_solver(position_evaluator, eye_size, problem_count):
    outcome_counts = Counter()
    for seed in range(problem_count):
        problem = generate_problem(seed, eye_size, seed % 3 if eye_size < 6 else seed % 2 * (eye_size == 6))
        expected = solve_problem(problem, list_bits(problem.defenders)[0])
        outcome_counts[expected] += 1
        defender = BLACK if seed % 4 < 2 else WHITE
        attacker, defending_points = get_opponent(defender), list_points(problem.defenders)
        game = Game(SIZE, rules=RULE_SETS["japanese"])
        stones = [pack_move(defender, point) for point in defending_points]
        game.set_initial_position(stones + [pack_move(attacker, point) for point in list_points(problem.attackers)])
        status = estimate_final_status(game, position_evaluator, rollout_count=4)
        readings = [reading for reading in status.groups.readings if reading.target in defending_points]
        if readings:
            assert (readings[0].outcomes[attacker], readings[0].outcomes[defender]) == expected, seed
        if expected == (CAPTURED, CAPTURED):
            assert status.dead_stones == set(defending_points), seed
        elif expected == (SURVIVES, SURVIVES):
            assert status.dead_stones <= set(list_points(problem.inner_attackers)), seed
            inner_bits = list_bits(problem.inner_attackers)
            if inner_bits and find_chain(inner_bits[0], problem.inner_attackers) == problem.inner_attackers:
                inner_outcomes = solve_problem(problem, inner_bits[0])
                if inner_outcomes == (SURVIVES, SURVIVES):
                    outcome_counts["seki"] += 1
                    assert not status.dead_stones and status.score.seki_stones >= set(defending_points), seed
                elif inner_outcomes == (CAPTURED, CAPTURED):
                    assert status.dead_stones == set(list_points(problem.inner_attackers)), seed
        else:
            assert readings, seed
    assert len(outcome_counts) >= 2
    assert outcome_counts["seki"] or eye_size < 5


@pytest.mark.parametrize(
    ("diagram", "expected_count"),
    [
        (".X.X. XXXXX ..... ..... .....", 7),
        (".X.XO XXXXO OOOOO ..... .....", 6),
        ("..XO. XXXO. OOOO. ..... .....", 0),  # One eye.
        (".X.XO XXXOO OOOO. ..... .....", 0),  # The second eye is false.
        (".X... X.X.. XXX.. ..... .....", 6),  # Two chains share both eyes.
    ],
)
def test_benson_finds_unconditional_life(diagram, expected_count):
    game = parse_diagram(diagram)
    groups = GroupStatus(game, game.board.colour == BLACK, node_limit=0)
    assert groups.unconditional_mask[game.get_points(BLACK)].sum() == expected_count
    assert groups.dead_mask.sum() == len(game.get_points(BLACK)) - expected_count


@pytest.mark.parametrize("estimated_dead_vertices", [[], ["B9", "B8"], ["A8"]])
def test_reading_finds_a_seki_whatever_the_estimate(estimated_dead_vertices):
    estimated_dead_mask = NO_STONES.copy()
    estimated_dead_mask[[parse_vertex(vertex) for vertex in estimated_dead_vertices]] = True
    assert not GroupStatus(parse_diagram(SEKI_WITH_EYES), estimated_dead_mask).dead_mask.any()


def test_a_search_that_exceeds_the_node_limit_keeps_the_estimate():
    game = parse_diagram("..XO.O. ..XOOOO XXXO.O. OOOOOOO ....... ....... .......")
    assert GroupStatus(game, NO_STONES).dead_mask.sum() == 5
    groups = GroupStatus(game, NO_STONES, node_limit=4)
    assert [reading.outcomes for reading in groups.readings] == [{BLACK: UNKNOWN, WHITE: UNKNOWN}]
    assert not groups.dead_mask.any()


def test_moves_that_break_a_seki_are_worse_than_a_pass():
    game = parse_diagram(SEKI_WITH_EYES)
    groups = GroupStatus(game, NO_STONES)
    moves = [parse_vertex(vertex) for vertex in ("A9", "C9", "A1", "F5")]
    assert format_vertices(filter(groups.is_worse_than_pass, moves)) == ["A9", "C9"]
