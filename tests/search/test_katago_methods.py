"""Graph search, subtree value bias, the weighting of children and the lower confidence bound."""

import time
from collections import defaultdict
from dataclasses import replace

import numpy as np
import pytest

from go_engine.core import tree
from go_engine.core.features import OPPONENT_STONE, OWN_STONE
from go_engine.core.grid import PASS, WHITE
from go_engine.core.node_table import compute_position_key
from go_engine.core.symmetry import get_output_index
from go_engine.game.game import Game
from go_engine.game.rules import RULE_SETS
from go_engine.network.evaluator import evaluate_uniform
from go_engine.search.settings import MoveRestriction, SearchLimits
from tests.helpers import load_rules_case, parse_diagram, parse_vertex, play_random_game, search_position
from tests.search.helpers import assert_tree_is_consistent, create_search, evaluate_as_black_win

# After Black's A1, White captures two stones at C1, and Black's B1 restores the position before A1.
SEND_TWO_RETURN_ONE = "....... ....... ....... ....... ....... OOX.... .X.X..."


def evaluate_by_stone_count(planes, komi):
    """The policy prefers the corners and the centre, whatever the symmetry, so transpositions are frequent."""
    time.sleep(0)  # Releasing the GIL interleaves the threads.
    size, evaluation = planes.shape[1], evaluate_uniform(planes, komi)
    evaluation.policy[:, [0, size - 1, size * size // 2, size * size - size, size * size - 1]] = 6
    stones = planes[..., OWN_STONE].astype(np.float32) - planes[..., OPPONENT_STONE]
    return evaluation._replace(value=np.tanh(0.1 * stones.sum((1, 2)) + 0.2 * stones[:, size // 2, size // 2]))


def create_katago_search(evaluator=evaluate_by_stone_count, **settings):
    return create_search(evaluator, "katago", rollout_weight=0, **settings)


def map_positions_by_node(search):
    """Play every path of the graph, which raises IllegalMove for a ko or superko violation on any of them."""
    positions, stack = defaultdict(list), [(tree.ROOT, search.game)]
    while stack:
        index, game = stack.pop()
        positions[index].append((game.situation_hashes[-1], int(game.board.ko), len(game.moves)))
        node = search.nodes[index]
        for move, child in zip(node["moves"][: node["edge_count"]].tolist(), node["children"].tolist(), strict=False):
            if child != tree.NO_CHILD:
                stack.append((child, game.copy()))
                stack[-1][1].play(move)
    return positions


def play_vertices(game, vertices):
    game = game.copy()
    for vertex in vertices.split():
        game.play(parse_vertex(vertex))
    return game


@pytest.mark.parametrize("rules", ["chinese", "japanese", "new-zealand"])
def test_every_path_to_a_shared_node_is_legal_and_reaches_the_same_position(rules):
    games = [load_rules_case("triple_ko.sgf", RULE_SETS[rules]).copy_at_move(3)]
    games += [play_random_game(size, 1, count, RULE_SETS[rules]) for size, count in [(2, 0), (4, 2), (5, 8)]]
    shared_count = 0
    for game in games:
        search = create_katago_search()
        search_position(search, game, 400)
        assert_tree_is_consistent(search)
        positions = map_positions_by_node(search).values()
        assert all(len(set(node_positions)) == 1 for node_positions in positions)
        shared_count += sum(len(node_positions) > 1 for node_positions in positions)
    assert shared_count > 20


def test_move_orders_with_different_superko_bans_do_not_share_a_node():
    start = parse_diagram(SEND_TWO_RETURN_ONE)
    banned, allowed = play_vertices(start, "G7 G5 A1"), play_vertices(start, "A1 G5 G7")
    assert banned.situation_hashes[-1] == allowed.situation_hashes[-1]
    assert not play_vertices(banned, "C1").get_legal_move_mask()[parse_vertex("B1")]
    assert play_vertices(allowed, "C1").get_legal_move_mask()[parse_vertex("B1")]
    search = create_katago_search()
    search.set_root(start)
    assert compute_position_key(banned.board, search.context, 3) == tree.NO_KEY
    assert compute_position_key(allowed.board, search.context, 3) != tree.NO_KEY


def test_cache_key_of_a_katago_network_includes_superko_bans():
    def get_cache_key(vertices, has_history_inputs):
        search = create_katago_search()
        search.context.has_history_inputs = has_history_inputs
        start = parse_diagram(SEND_TWO_RETURN_ONE)
        restriction = MoveRestriction(WHITE, frozenset({parse_vertex("C1")}), 1, is_allowlist=True)
        search_position(search, play_vertices(start, vertices), 2, [restriction])
        return search.cache["key"][search.cache["edge_count"] > 0].item()

    assert get_cache_key("G7 G5 A1", False) == get_cache_key("A1 G5 G7", False)
    assert get_cache_key("G7 G5 A1", True) != get_cache_key("A1 G5 G7", True)
    assert get_cache_key("G7 G5 G3 G1 A1", True) == get_cache_key("G3 G5 G7 G1 A1", True)


def test_transpositions_save_evaluations():
    def count_nodes(graph_search):
        search = create_katago_search(graph_search=graph_search)
        assert search_position(search, Game(9), 500).visits == 500
        return search.context.node_count

    assert count_nodes(True) < 0.9 * count_nodes(False)


@pytest.mark.parametrize(("threads", "batch_size"), [(1, 1), (4, 4)])
def test_graph_and_bias_groups_survive_threads_pruning_and_reuse(threads, batch_size):
    search, game = create_katago_search(tree_megabytes=1, threads=threads, batch_size=batch_size), Game(7)
    for _ in range(2):
        analysis = search_position(search, game, 4 * len(search.nodes))
        assert analysis.visits == 4 * len(search.nodes) == 1 + sum(move.visits for move in analysis.candidates)
        assert_tree_is_consistent(search)
        nodes = search.nodes[: search.context.node_count]
        members = nodes[nodes["pattern_key"] != tree.NO_KEY]
        leaders = members["group_leader"]
        assert len(set(leaders)) < len(members)
        assert np.array_equal(nodes["pattern_key"][leaders], members["pattern_key"])
        for name in "error_sum", "error_weight":
            assert nodes[f"group_{name}"][leaders] == pytest.approx(np.bincount(leaders, members[name])[leaders])
        assert all(len(set(positions)) == 1 for positions in map_positions_by_node(search).values())
        game.play(analysis.candidates[0].move)
        search.set_root(game)
        assert search.visits > analysis.candidates[0].visits / 2


def test_timed_search_does_not_stop_while_the_lower_bound_could_change_the_move():
    search = create_katago_search()
    first, second, *_ = sorted(move.visits for move in search_position(search, Game(9), 100).candidates)[::-1]
    assert search.get_visit_lead() == pytest.approx(0.15 * first - second)
    search.configure(replace(search.settings, lower_bound_selection=False))
    assert search.get_visit_lead() == first - second


def test_constant_values_are_unchanged_by_weighting():
    analysis = search_position(create_katago_search(evaluate_as_black_win), Game(5), 300)
    assert (analysis.winrate, analysis.score, analysis.utility) == pytest.approx((0.9, 8, 0.8))


def test_value_bias_corrects_new_leaves_towards_the_searched_values():
    def evaluate_with_optimism(planes, komi):
        """The player to move is always ahead, so the search finds that each evaluation was too high."""
        return evaluate_by_stone_count(planes, komi)._replace(value=np.full(len(planes), 0.2, np.float32))

    search = create_katago_search(evaluate_with_optimism)
    search_position(search, Game(9), 500)
    nodes = search.nodes[: search.context.node_count]
    leaf_biases = nodes["own"]["bias"][nodes["visits"] == 1]
    assert -0.45 * 0.5 < leaf_biases.min() < -0.05
    assert leaf_biases.max() <= 0


@pytest.mark.parametrize("setting", [{"value_weight_exponent": 0.25}, {"excess_visit_discount": 1}])
def test_visits_to_bad_moves_count_less(setting):
    def evaluate_centre_as_win(planes, komi):
        evaluation = evaluate_uniform(planes, komi)
        evaluation.policy[:, get_output_index(parse_vertex("C3"), 5, 0)] = 8
        centre = planes[:, 2, 2].astype(np.float32)
        return evaluation._replace(value=0.6 * (centre[:, OWN_STONE] - centre[:, OPPONENT_STONE]))

    def search_with_forced_visits(**settings):
        search = create_search(evaluate_centre_as_win, rollout_weight=0, **settings)
        search_position(search, Game(5), 30)
        search.context.forces_root_edge, search.context.root_edge = True, 1
        search.run(SearchLimits(60))
        return search.get_analysis().winrate

    assert search_with_forced_visits() + 0.03 < search_with_forced_visits(**setting) < 0.8


def test_exploration_grows_with_the_variance():
    def count_visited_moves(variance):
        search = create_search(evaluate_by_stone_count, rollout_weight=0, variance_exploration=0.85)
        search_position(search, Game(7), 40)
        root, edges = search.nodes[tree.ROOT], set()
        for _ in range(100):  # Each selection counts as a visit, but changes no utility.
            root["total"]["utility_variance"] = variance
            edges.add(edge := tree.select_edge(search.nodes, root, search.context, 0.0, True))
            search.nodes[root["children"][edge]]["total"]["weight"] += 1
        return len(edges)

    assert count_visited_moves(0.0) < count_visited_moves(1.0)


def test_lower_bound_prefers_a_better_move_only_with_enough_visits():
    search = create_katago_search()
    first, second, *_ = search_position(search, Game(9), 300).candidates
    assert PASS not in (first.move, second.move)
    assert first.lower_confidence_bound < first.winrate
    root = search.nodes[tree.ROOT]
    edge = root["moves"].tolist().index(second.move)
    child = search.nodes[root["children"][edge]]
    child["total"]["value"], child["total"]["utility_variance"] = -1, 0
    for visits, expected in (first.visits // 2, second), (first.visits // 10, first):
        root["edge_visits"][edge] = child["visits"] = child["total"]["weight"] = visits
        child["total"]["squared_weight_sum"] = visits
        assert search.get_analysis().candidates[0].move == expected.move
    root["edge_visits"][edge] = first.visits // 2
    search.configure(replace(search.settings, lower_bound_selection=False))
    assert search.get_analysis().candidates[0].move == first.move
