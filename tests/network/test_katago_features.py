"""KataGo's input features: compared with KataGo's own through a random network, and as the search computes them."""

from contextlib import closing

import numpy as np
import pytest

from go_engine.core import katago_features
from go_engine.core.grid import BLACK, PASS, unpack_move
from go_engine.core.leaves import FROM_NETWORK
from go_engine.core.tactics import is_own_eye
from go_engine.engine_settings import EngineSettings
from go_engine.errors import UserError
from go_engine.game.game import Game
from go_engine.game.rules import CHINESE, RULE_SETS
from go_engine.network import bundled
from go_engine.network.loader import load_evaluator, load_playing_evaluator
from go_engine.search.encoders import KataGoEncoder
from go_engine.search.mcts import Search
from go_engine.search.position_evaluator import PositionEvaluator
from go_engine.search.settings import SearchSettings
from go_engine.tournament.players import parse_player_argument
from tests.helpers import parse_diagram, parse_vertex, search_position
from tests.network.katago_files import write_random_network
from training.benchmarks.katago_parity import compare_outputs, list_query_commands, query_katago, start_katago


@pytest.fixture(scope="module")
def network_path(tmp_path_factory):
    return write_random_network(tmp_path_factory.mktemp("katago") / "random.v1.bin.gz", version=8)


def play_game_with_passes(size, rules, seed):
    """Return a random game that fills no eyes, so that groups live. It has single passes, and may have a handicap."""
    random = np.random.default_rng(seed)
    game = Game(size, random.integers(-4, 16) / 2, rules)
    if seed % 2:
        game.place_handicap([parse_vertex("B2"), parse_vertex("C3")])
    while len(game.moves) < 3 * size**2 and not game.is_over:
        moves = np.flatnonzero(game.get_legal_move_mask())[1:].tolist()
        moves = [move for move in moves if not is_own_eye(game.board, move, game.to_move)]
        may_pass = len(game.moves) > 4 and not game.board.passes
        game.play(int(random.choice(moves)) if moves and not (may_pass and random.random() < 0.1) else PASS)
    return game


def encode_position(game, symmetry=0):
    encoder = KataGoEncoder(1)
    encoder.set_root(game)
    return [inputs[0] for inputs in encoder.encode_root(symmetry)]


def test_outputs_match_katago_under_every_rule_set(katago_program, network_path):
    evaluator = PositionEvaluator(load_playing_evaluator(network_path), np.zeros(0))
    used_planes, used_inputs = set(), set()
    with closing(start_katago(katago_program, network_path)) as process:
        for seed, rules in enumerate(RULE_SETS.values()):
            final_game = play_game_with_passes(5 + seed % 3, rules, seed)
            for move_count in range(seed % 2, len(final_game.moves), 2):
                game, symmetry = final_game.copy_at_move(move_count), move_count // 2 % 8
                reply = query_katago(process, list_query_commands(game, symmetry))
                difference = compare_outputs(evaluator, game, symmetry, reply)
                assert difference.ownership < 0.015, (rules.name, move_count)
                assert difference.lead < 0.03, (rules.name, move_count)
                planes, global_inputs = encode_position(game)
                used_planes.update(np.flatnonzero(planes.any((0, 1))))
                used_inputs.update(np.flatnonzero(global_inputs))
    assert used_planes == set(range(20)) - {7, 8}
    assert used_inputs == set(range(19)) - {12, 13, 15, 16}


@pytest.mark.parametrize(("rule_name", "is_banned"), [("chinese", True), ("japanese", False)])
def test_superko_ban_follows_the_rules(rule_name, is_banned):
    # Black sends two stones, White captures them, and taking one back at B1 would repeat the first position.
    game = parse_diagram("..... ..... ..... OOXX. .X.X.", BLACK, rules=RULE_SETS[rule_name])
    for vertex in "A1", "C1":
        game.play(parse_vertex(vertex))
    planes, _ = encode_position(game)
    assert np.argwhere(planes[..., katago_features.KO_BAN]).tolist() == [[0, 1]] * is_banned


def test_territory_komi_counts_setup_stones_and_prisoners():
    game = parse_diagram("..... ..... ..... X.... O....", BLACK, komi=6.5, rules=RULE_SETS["japanese"])
    game.play(parse_vertex("B1"))
    _, global_inputs = encode_position(game)
    assert global_inputs[katago_features.KOMI] * katago_features.KOMI_SCALE == pytest.approx(6.5 + 2 - 1)


@pytest.mark.parametrize("rule_name", ["chinese", "japanese", "aga-button"])
def test_search_encodes_each_leaf_as_it_would_a_root(network_path, position_evaluator, rule_name):
    game = play_game_with_passes(4, RULE_SETS[rule_name], seed=2).copy_at_move(12)
    evaluator = PositionEvaluator(load_playing_evaluator(network_path), position_evaluator.rollout_policy)
    depths = []

    class CheckedEncoder(KataGoEncoder):
        def encode_leaves(self, context, selected_leaves, boards, batch_size):
            planes, global_inputs = super().encode_leaves(context, selected_leaves, boards, batch_size)
            for leaf in selected_leaves[selected_leaves["source"] == FROM_NETWORK]:
                leaf_game = game.copy()
                for colour, point in map(unpack_move, leaf.moves[: leaf.depth].tolist()):
                    leaf_game.play(point, colour)
                expected_planes, expected_inputs = encode_position(leaf_game, int(leaf.symmetry))
                np.testing.assert_array_equal(planes[leaf.batch_index], expected_planes)
                np.testing.assert_array_equal(global_inputs[leaf.batch_index], expected_inputs)
                depths.append(leaf.depth)
            return planes, global_inputs

    evaluator.create_encoder = CheckedEncoder
    search_position(Search(evaluator, SearchSettings(tree_megabytes=1), np.random.default_rng(0)), game, 200)
    assert {1, 2, 3} <= set(depths)


def test_match_copies_the_network_under_its_full_suffix(network_path, tmp_path):
    player = parse_player_argument(str(network_path), {"visits": 1}, CHINESE)
    assert f"--network={tmp_path / 'network.bin.gz'}" in player.write_attachments(tmp_path)


def test_training_loader_refuses_katago_network(network_path):
    with pytest.raises(UserError, match="can only play and analyse"):
        load_evaluator(network_path)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"value_network": bundled.NETWORK}, "must both"),
        ({"priors": "rollout"}, "must both"),
        ({"device": "cuda"}, "CPU"),
    ],
)
def test_unsupported_options_are_refused(network_path, options, message):
    with pytest.raises(UserError, match=message):
        EngineSettings(network=network_path, **options).build_engine()
