import numpy as np
import pytest

from data.dataset import Dataset
from go_engine.core.game_batch import VALUE_PARAMETER_COUNT
from go_engine.core.grid import BLACK, WHITE, list_points, unpack_move
from go_engine.core.gumbel import get_halving_schedule
from go_engine.core.symmetry import get_output_index
from go_engine.game.game import Game
from go_engine.game.record import GameRecord
from go_engine.network.evaluator import evaluate_uniform
from tests.helpers import RELEASED_DIRECTORY, parse_diagram, parse_vertex
from tests.training.loop.evaluators import VALUE_BIAS, VALUE_SLOPE, evaluate_stone_count
from training.loop import starts
from training.loop.environment import GameStart, VectorEnv, compute_value_logits
from training.loop.policies import GumbelSearchPolicy, LookaheadPolicy, RandomPolicy, ResigningPolicy, SamplingPolicy
from training.loop.settings import StartConfig, TerminationConfig

POLICY_FACTORIES = {
    "sampling": lambda env: SamplingPolicy(env, evaluate_stone_count, 1.0),
    "lookahead": lambda env: LookaheadPolicy(env, evaluate_stone_count, 25, 3.0, 8.0),
    "search": lambda env: GumbelSearchPolicy(env, evaluate_stone_count, 64, explore=False),
}


def create_env(size, slot_count, rollout_policy, **options):
    return VectorEnv(size, slot_count, rollout_policy, np.random.default_rng(0), TerminationConfig(**options))


def test_finished_games_are_replaced_until_no_start_remains(rollout_policy):
    env, batch_sizes = create_env(5, 4, rollout_policy), []

    def play_and_count(slots):
        batch_sizes.append(len(slots))
        RandomPolicy(env)(slots)

    episodes = list(env.play_games([GameStart(GameRecord(5, 0.5))] * 30, [play_and_count]))
    assert sorted(episode.start_index for episode in episodes) == list(range(30))
    assert set(batch_sizes[: -env.move_limit]) == {4}
    assert len({len(episode.moves) for episode in episodes}) > 3


@pytest.mark.parametrize("policy_name", POLICY_FACTORIES)
def test_games_obey_superko(rollout_policy, policy_name):
    env = create_env(3, 4, rollout_policy, move_limit_factor=4)
    for episode in env.play_games([GameStart(GameRecord(3, 0.5))] * 12, [POLICY_FACTORIES[policy_name](env)]):
        game = Game(3)
        for colour, point in map(unpack_move, episode.moves.tolist()):
            game.play(point, colour)


@pytest.mark.parametrize("policy_name", ["sampling", "lookahead"])
def test_estimates_are_for_black_in_the_untransformed_board_at_every_komi(rollout_policy, policy_name):
    env = create_env(5, 2, rollout_policy)
    for episode in env.play_games([GameStart(GameRecord(5, 3.5))] * 3, [POLICY_FACTORIES[policy_name](env)]):
        game = Game(5)
        for move, estimate, sign in zip(episode.moves.tolist(), episode.estimates, episode.colour_signs, strict=True):
            colours = game.board.colour[list_points(5)]
            ownership = 1 * (colours == BLACK) - (colours == WHITE)
            assert estimate[:-VALUE_PARAMETER_COUNT].tolist() == ownership.tolist()
            expected_logit = VALUE_SLOPE * (ownership.sum() + 20) + sign * VALUE_BIAS
            assert compute_value_logits(estimate[None], -20) == pytest.approx(expected_logit, abs=0.01)
            game.play(unpack_move(move)[1])


def test_sampling_policy_samples_with_the_tempered_probabilities(rollout_policy):
    def evaluate_with_centre_bias(planes, komi):
        evaluation = evaluate_uniform(planes, komi)
        evaluation.policy[:, 4] = np.log(8) / 2  # The centre has the same index in every symmetry.
        return evaluation

    env = create_env(3, 2000, rollout_policy)
    SamplingPolicy(env, evaluate_with_centre_bias, 0.5, records_policy=True)(np.arange(2000))
    is_centre = [unpack_move(move)[1] == parse_vertex("B2") for move in env.games.moves[:, 0]]
    assert np.mean(is_centre) == pytest.approx(0.5, abs=0.04)
    assert env.games.policies[0, 0] == pytest.approx([*[1 / 16] * 4, 1 / 2, *[1 / 16] * 4, 0])


def test_sequential_halving_uses_every_visit_and_ends_with_two_moves():
    assert all(len(get_halving_schedule(visits)) == visits for visits in range(2, 300))
    candidate_counts = np.bincount(get_halving_schedule(32)[1:])
    assert (candidate_counts[0], candidate_counts[1], candidate_counts[-2]) == (8, 4, 2)


@pytest.mark.parametrize("colour", [BLACK, WHITE])
@pytest.mark.parametrize("policy_name", ["lookahead", "search"])
def test_improved_policy_finds_a_capture_with_uniform_priors(rollout_policy, policy_name, colour):
    diagram = ".XXX. XOOO. .XXX. ..... ....."
    record = parse_diagram(
        diagram if colour == BLACK else diagram.translate(str.maketrans("XO", "OX")), colour
    ).to_record()
    record.komi = 0
    env = create_env(5, 1, rollout_policy, move_limit_factor=0.1)
    policies = POLICY_FACTORIES[policy_name](env), RandomPolicy(env)
    (episode,) = env.play_games([GameStart(record, [0] + [1] * 20)], policies)
    assert episode.policies[0].argmax() == get_output_index(parse_vertex("E4"), 5, 0)
    assert episode.policies[0].sum() == pytest.approx(1)


@pytest.mark.parametrize("is_played_out", [False, True])
def test_fallback_plays_in_settled_positions_unless_the_game_is_played_out(rollout_policy, is_played_out):
    def evaluate_as_settled(planes, komi):
        evaluation = evaluate_stone_count(planes, komi)
        return evaluation._replace(ownership=np.full_like(evaluation.ownership, 0.9))

    env = create_env(5, 1, rollout_policy, resign_threshold=0.8)
    lookahead = LookaheadPolicy(env, evaluate_as_settled, 2, 3.0, 1.0)
    policy = ResigningPolicy(env, evaluate_as_settled, lookahead, RandomPolicy(env), np.array([is_played_out]))
    (episode,) = env.play_games([GameStart(GameRecord(5, 0.5))], [policy])
    assert episode.policies.any() == is_played_out


def test_games_start_from_the_empty_board_handicaps_and_recorded_positions(rollout_policy, monkeypatch):
    monkeypatch.setattr(starts, "FULL_SHARE_GAME_COUNT", 1)
    dataset = Dataset.load(RELEASED_DIRECTORY / "games.h5")
    size = int(dataset.games["size"].max())
    sampler, env = (
        starts.StartSampler(StartConfig(recorded_share=0.5, handicap_share=0.5), dataset),
        create_env(size, 8, rollout_policy),
    )
    records = sampler.sample_records(size, 40, env.move_limit, np.random.default_rng(0))
    assert {(bool(record.moves), bool(record.handicap)) for record in records} >= {
        (False, False),
        (True, False),
        (False, True),
    }
    assert len({record.komi for record in records}) > 3
    training_games = [dataset.get_stones_and_moves(index)[1].tolist() for index in dataset.get_split_indices("train")]
    for episode in env.play_games(map(GameStart, records), [RandomPolicy(env)]):
        record = episode.record
        assert episode.moves[episode.policy_indices < 0].tolist() == record.moves
        assert any(moves[: len(record.moves)] == record.moves for moves in training_games)
        assert episode.colour_signs[0] == (-1 if record.handicap else 1)
