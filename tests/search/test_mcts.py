import itertools
import threading
import time
from dataclasses import replace

import numpy as np
import pytest

from go_engine.core import tree
from go_engine.core.features import OPPONENT_STONE, OWN_STONE
from go_engine.core.grid import BLACK, PASS, WHITE
from go_engine.game.game import Game
from go_engine.game.rules import RULE_SETS
from go_engine.network.evaluator import evaluate_uniform
from go_engine.search.settings import MoveRestriction, SearchLimits
from tests.helpers import load_rules_case, parse_diagram, parse_vertex, search_position
from tests.search.helpers import assert_tree_is_consistent, create_search, evaluate_as_black_win, map_statistics_by_path


@pytest.mark.parametrize("colour", [BLACK, WHITE])
def test_values_are_for_the_player_to_move(colour):
    game = parse_diagram("XXXOO XXXOO XX.OO XXXOO XXXOO", colour, komi=0.5)
    best = search_position(create_search(), game, 300).candidates[0]
    assert best.move == parse_vertex("C3")
    assert best.winrate > 0.5


@pytest.mark.parametrize(("colour", "sign"), [(BLACK, 1), (WHITE, -1)])
def test_network_values_change_sign_at_every_ply(colour, sign):
    search = create_search(evaluate_as_black_win, rollout_weight=0)
    analysis = search_position(search, Game(5).copy_with_turn(colour), 200)
    assert (analysis.winrate, analysis.score) == pytest.approx((0.5 + 0.4 * sign, 8 * sign))


@pytest.mark.parametrize("tree_megabytes", [4, 1], ids=["unpruned", "pruned"])
def test_rollouts_find_the_winning_move_on_3x3(tree_megabytes):
    search = create_search(tree_megabytes=tree_megabytes)
    best = search_position(search, Game(3, 4.5, RULE_SETS["tromp-taylor"]), 5000).candidates[0]
    assert best.move == parse_vertex("B2")
    assert best.winrate > 0.8
    assert (search.visits > 2 * len(search.nodes)) == (tree_megabytes == 1)


@pytest.mark.parametrize("threads", [1, 3])
def test_tree_reuse_keeps_the_tree_consistent(make_engine, threads):
    search, game = make_engine(threads=threads).search, Game(9)
    for _ in range(4):
        analysis = search_position(search, game, 300)
        assert analysis.visits == 300
        game.play(analysis.candidates[0].move)
        search.set_root(game)
        assert search.visits == analysis.candidates[0].visits
        assert_tree_is_consistent(search)


def test_komi_change_invalidates_the_tree_and_the_cache(make_engine):
    search, game = make_engine(rollout_weight=0).search, Game(9, komi=-40)
    assert search_position(search, game, 50).winrate > 0.7
    game.komi = 40
    assert search_position(search, game, 50).winrate < 0.3


def test_cache_avoids_repeated_evaluations():
    batch_sizes = []

    def record_batch_size(planes, komi):
        batch_sizes.append(len(planes))
        return evaluate_uniform(planes, komi)

    search, game = create_search(record_batch_size, rollout_weight=0), Game(5)
    search_position(search, game, 100)
    search.set_root(game.copy_with_turn(WHITE))
    batch_sizes.clear()
    assert search_position(search, game, 100).visits == 100
    assert sum(batch_sizes) < 10


@pytest.mark.parametrize(("threads", "batch_size"), [(1, 2), (4, 1), (4, 8)])
def test_search_continues_in_a_full_tree(threads, batch_size):
    def evaluate_with_thread_switch(planes, komi):
        time.sleep(0)  # Releasing the GIL lets other threads fill the tree while this batch is in flight.
        return evaluate_as_black_win(planes, komi)

    search = create_search(
        evaluate_with_thread_switch, tree_megabytes=1, rollout_weight=0, threads=threads, batch_size=batch_size
    )
    capacity, previous_visits = len(search.nodes), {}
    search.set_root(Game(9))
    for visit_limit in range(2 * capacity, 9 * capacity, 2 * capacity):
        search.run(SearchLimits(visit_limit))
        analysis = search.get_analysis()
        visits = {candidate.move: candidate.visits for candidate in analysis.candidates}
        assert analysis.visits == visit_limit == 1 + sum(visits.values())
        assert all(visits[move] >= count for move, count in previous_visits.items())
        previous_visits = visits
        assert search.nodes.nbytes <= 1 << 20
        assert_tree_is_consistent(search)
        for path, (_, value, score) in map_statistics_by_path(search).items():
            sign = (-1) ** len(path)
            assert (value, score) == pytest.approx((0.8 * sign, 8 * sign))


def test_pruning_frees_the_least_visited_subtrees_and_preserves_statistics():
    search = create_search()
    search_position(search, Game(5), 3000)
    before = map_statistics_by_path(search)
    search.prune_tree()
    after = map_statistics_by_path(search)
    assert len(before) / 4 < len(after) == search.context.node_count <= len(before) / 2 + tree.MAX_EDGES
    assert after.items() <= before.items()
    max_freed_parent_visits = max(before[path[:-1]][0] for path in before.keys() - after.keys())
    assert max_freed_parent_visits < min(before[path[:-1]][0] for path in after if path)
    assert_tree_is_consistent(search)


def test_pruned_node_can_become_the_root():
    search, game = create_search(tree_megabytes=1, rollout_weight=0), Game(9)
    search_position(search, game, 3 * len(search.nodes))
    root = search.nodes[tree.ROOT]
    pruned_visits = search.nodes["own_visits"][root.children[: root.edge_count]] - 1
    assert pruned_visits.any()
    game.play(int(root.moves[pruned_visits.argmax()]))
    analysis = search_position(search, game, 500)
    assert analysis.visits == 500 == 1 + sum(candidate.visits for candidate in analysis.candidates)
    assert_tree_is_consistent(search)


@pytest.mark.parametrize("failing_thread", ["main", "worker"])
def test_evaluator_error_stops_every_thread(failing_thread):
    """The failed batch stays in flight, so no other thread could ever prune the tree."""
    call_counter, deadline = itertools.count(), time.monotonic() + 60

    def evaluate_or_fail(planes, komi):
        time.sleep(0)
        is_main_thread = threading.current_thread() is threading.main_thread()
        if is_main_thread == (failing_thread == "main") and next(call_counter) == 20:
            raise RuntimeError("evaluation failed")
        return evaluate_uniform(planes, komi)

    search = create_search(evaluate_or_fail, tree_megabytes=1, rollout_weight=0, threads=3)
    search.set_root(Game(9))
    with pytest.raises(RuntimeError, match="evaluation failed"):
        search.run(SearchLimits(), lambda: time.monotonic() > deadline)
    assert time.monotonic() < deadline
    assert search_position(search, Game(9), 100).visits == 100


def test_tree_contains_no_superko_violation():
    game, search = load_rules_case("triple_ko.sgf").copy_at_move(4), create_search()
    search_position(search, game, 10)
    for vertex in "B8", "C5":
        game.play(parse_vertex(vertex))
    assert parse_vertex("B2") not in [candidate.move for candidate in search_position(search, game, 300).candidates]
    search_position(search, Game(2), 3000)
    paths = map_statistics_by_path(search)
    for path in paths:
        game = Game(2)
        for move in path:
            game.play(move)  # This raises IllegalMove for a superko violation.
    assert len(paths) == search.context.node_count > 100


def test_restrictions_apply_up_to_their_depth(make_engine):
    corner_points = frozenset({parse_vertex("A1"), parse_vertex("A2")})
    restrictions = [
        MoveRestriction(BLACK, corner_points, 1, is_allowlist=True),
        MoveRestriction(WHITE, frozenset({parse_vertex("J9")}), 2, is_allowlist=True),
    ]
    analysis = search_position(make_engine().search, Game(9), 100, restrictions)
    assert {candidate.move for candidate in analysis.candidates} == corner_points
    _, second_move, third_move, *_ = analysis.candidates[0].principal_variation
    assert second_move in (parse_vertex("J9"), PASS)
    assert third_move not in corner_points


def evaluate_stones_as_owned(planes, komi):
    """Each point belongs to the stone on it."""
    ownership = planes[..., OWN_STONE].astype(np.float32) - planes[..., OPPONENT_STONE]
    return evaluate_uniform(planes, komi)._replace(ownership=ownership.reshape(len(planes), -1))


@pytest.mark.parametrize(("threads", "visits"), [(1, 300), (3, 3000)], ids=["unpruned", "pruned"])
def test_ownership_comes_from_the_subtree_of_each_move(threads, visits):
    search = create_search(evaluate_stones_as_owned, rollout_weight=0, tree_megabytes=1, threads=threads)
    search.enable_ownership()
    game = Game(7)
    for _ in range(2):  # The second search reuses a subtree, and is for White.
        analysis = search_position(search, game, visits)
        best = next(candidate for candidate in analysis.candidates if candidate.move != PASS)
        root_ownership, move_ownership = search.get_ownership(), search.get_ownership(best.move)
        assert (move_ownership.mean[best.move], move_ownership.stdev[best.move]) == pytest.approx((1, 0), abs=1e-6)
        assert abs(root_ownership.mean[best.move]) < root_ownership.stdev[best.move] < 1
        visited = [candidate for candidate in analysis.candidates if candidate.visits]
        weighted_sum = sum(candidate.visits * search.get_ownership(candidate.move).mean for candidate in visited)
        assert root_ownership.mean == pytest.approx((analysis.evaluation.ownership + weighted_sum) / visits)
        game.play(best.move)
    assert search.nodes.nbytes + search.table.nbytes + search.node_ownership.nbytes <= 1 << 20


def test_policy_covers_every_legal_move_despite_restrictions(make_engine):
    game = Game(19)
    game.play(parse_vertex("D4"))
    restriction = MoveRestriction(WHITE, frozenset({parse_vertex("A1")}), 1, is_allowlist=True)
    policy = search_position(make_engine(prior_temperature=9).search, game, 2, [restriction]).policy
    assert np.array_equal(policy >= 0, game.get_legal_move_mask())
    assert policy[policy >= 0].sum() == pytest.approx(1)
    assert np.array_equal(policy, search_position(make_engine().search, game, 2).policy)


def test_wide_root_noise_and_focus_add_candidates(make_engine):
    def list_visited_moves(search):
        search.run(SearchLimits(80))
        return [candidate.move for candidate in search.get_analysis().candidates if candidate.visits]

    plain, noisy, focused = make_engine().search, make_engine(wide_root_noise=0.3).search, make_engine().search
    plain.set_root(Game(9))
    noisy.set_root(Game(9))
    focused.set_root(Game(9), focus={parse_vertex("A1"): 0.5})
    plain_moves = list_visited_moves(plain)
    assert len(list_visited_moves(noisy)) > len(plain_moves)
    assert parse_vertex("A1") in set(list_visited_moves(focused)) - set(plain_moves)


def test_thread_count_changes_between_searches_and_keeps_the_tree():
    thread_ids = set()

    def record_thread(planes, komi):
        thread_ids.add(threading.get_ident())
        time.sleep(0.001)
        return evaluate_uniform(planes, komi)

    search = create_search(record_thread, rollout_weight=0)
    search_position(search, Game(9), 50)
    assert len(thread_ids) == 1
    search.configure(replace(search.settings, threads=3))
    assert search_position(search, Game(9), 1).visits == 50
    assert search_position(search, Game(9), 400).visits == 400
    assert len(thread_ids) == 3
    search.configure(replace(search.settings, prior_temperature=2))
    assert search_position(search, Game(9), 1).visits == 1


def test_analysis_during_a_search_has_finite_winrates():
    winrates = []

    def record_winrates(planes, komi):
        if search.visits:
            winrates.extend(candidate.winrate for candidate in search.get_analysis().candidates)
        return evaluate_uniform(planes, komi)

    search = create_search(record_winrates)
    search_position(search, Game(5), 20)
    assert winrates
    assert np.isfinite(winrates).all()
