import numpy as np
import pytest
import torch

from data.examples import OWNERSHIP_SCALE, Examples
from data.replay import ReplayBuffer
from go_engine.core.features import OPPONENT_STONE, OWN_STONE, get_illegal_move_mask
from go_engine.core.returns import compute_player_returns, compute_returns
from go_engine.game.record import GameRecord
from go_engine.network.torch_backend.evaluator import TorchEvaluator
from go_engine.network.torch_backend.model import Network, load_network
from go_engine.network.weights import Architecture
from tests.helpers import RELEASED_DIRECTORY
from tests.training.loop.evaluators import FixedSnapshot, evaluate_stone_count
from training.learner import Learner, OptimiserConfig
from training.loop.actor import RoundNetworks, play_round
from training.loop.actor_pool import ActorTask
from training.loop.environment import GameStart, VectorEnv
from training.loop.losses import compute_losses
from training.loop.policies import LookaheadPolicy, RandomPolicy
from training.loop.settings import LoopConfig, ReinforceConfig, StartConfig
from training.loop.snapshot import Snapshot, create_evaluator
from training.loop.targets import compute_advantages

COUNTING_NETWORK = FixedSnapshot(evaluate_stone_count)


def play_games(rollout_policy, config, networks=None, game_count=12):
    task, records = ActorTask(5, game_count, 4, (0,)), [GameRecord(5, 0.5)] * game_count
    return play_round(task, rollout_policy, networks or RoundNetworks(COUNTING_NETWORK), records, config)


@pytest.fixture(scope="module")
def examples(rollout_policy):
    return play_games(rollout_policy, LoopConfig()).examples


def test_returns_interpolate_between_the_next_estimate_and_the_outcome():
    # The board has one point. Each row is its ownership, then the lead, the slope and the bias.
    estimates = np.array([[0.1, 0, 1, 0], [0.2, 1, 1, 0], [0.6, 2, 0.5, 0.25]], np.float32)
    komi_grid, no_expectations = np.array([-1.5, 0.5], np.float32), np.zeros_like(estimates)

    def compute(trace_decay, expectations=no_expectations, estimates=estimates):
        return compute_returns(estimates, expectations, np.array([-1], np.float32), trace_decay, komi_grid)

    outcome = [-1, 1, -1]  # Black loses by one point, so wins only with the negative komi.
    assert compute(1.0) == pytest.approx(np.array([outcome] * 3))
    assert compute(0.0)[1] == pytest.approx([0.6, *np.tanh(0.5 * (2 - komi_grid) + 0.25)])
    assert compute(0.5)[:, 0] == pytest.approx([0, -0.2, -1], abs=1e-6)
    expectations = np.array([[0.3, 1, 1, 0], [0, 0, 0, 0], [0, 0, 0, 0]], np.float32)
    assert compute(0.5, expectations)[:, 0] == pytest.approx([0.1, -0.2, -1])
    assert compute(0.5, estimates=no_expectations) == pytest.approx(np.array([outcome] * 3))


def test_advantage_is_lowest_for_the_move_that_lowered_the_value():
    values = np.array([0.5, 0.5, -0.9, -1], np.float32)
    assert compute_advantages(values, -1.0, ReinforceConfig(trace_decay=0)) == pytest.approx(
        [0, -1.4, -0.1, 0], abs=1e-6
    )
    assert compute_advantages(values, -1.0, ReinforceConfig(trace_decay=1)) == pytest.approx(-1 - values)
    assert compute_player_returns(values[:3], 1.0, 1.0, 0.5) == pytest.approx([0.25, 0.5, 1])


@pytest.mark.parametrize("method", ["sample", "lookahead", "search"])
def test_monte_carlo_targets_are_the_outcome_at_each_sampled_komi(rollout_policy, method):
    examples = play_games(rollout_policy, LoopConfig(method=method, target_type="mc", visits=4)).examples
    targets = examples.targets
    zeros = np.zeros(len(targets), np.int64)
    outcome_batch = examples.sampler.build_batch(5, targets["position"], zeros, zeros > 0)
    leads = outcome_batch.score - outcome_batch.komi
    assert targets["ownership"].sum(1) / OWNERSHIP_SCALE == pytest.approx(leads, abs=0.6)
    assert np.array_equal(targets["value"], np.sign(leads[:, None] + targets["komi"]))
    assert np.ptp(targets["komi"], 1).min() > 10


def test_batch_transforms_the_targets_with_the_planes(rollout_policy):
    examples = play_games(rollout_policy, LoopConfig(trace_decay=0, step_size=20)).examples
    batch = examples.build_batch(np.random.default_rng(0))
    stones = (batch.planes[..., OWN_STONE].astype(int) - batch.planes[..., OPPONENT_STONE]).reshape(-1, 25)
    assert np.median(np.abs(batch.ownership - stones).sum(1)) < 1.1  # They differ by the next stone.
    assert batch.policy.sum(1) == pytest.approx(1, abs=0.01)
    assert not batch.policy[get_illegal_move_mask(batch.planes)].any()
    assert batch.policy[np.arange(len(stones)), batch.move].all()


def test_no_target_precedes_the_random_move(rollout_policy):
    config = LoopConfig(method="sample", starts=StartConfig(opening_fraction=0.6, random_move_share=1))
    examples = play_games(rollout_policy, config, game_count=30).examples
    game_indices, move_indices = examples.locate_targets(np.arange(len(examples.targets)))
    first_move_indices = [move_indices[game_indices == index].min() for index in set(game_indices)]
    assert min(first_move_indices) >= 1 and max(first_move_indices) > 10


@pytest.mark.parametrize("reward", [1, -1])
def test_reinforce_changes_move_probabilities_in_the_direction_of_the_reward(rollout_policy, reward):
    torch.manual_seed(0)
    network, config = Network(Architecture("n", 1, 8)), ReinforceConfig(baseline="none")
    snapshot = Snapshot.from_network(network, "cpu")
    result = play_games(rollout_policy, config, RoundNetworks(snapshot, opponent=snapshot))
    game_indices, move_indices = result.examples.locate_targets(np.arange(len(result.examples.targets)))
    # One game is used, because the gradients of many on-policy games with the same reward nearly cancel.
    game_index = result.learner_outcomes.index((reward + 1) / 2)
    (parity,) = set(move_indices[game_indices == game_index] % 2)
    assert result.examples.dataset.games["winner"][game_index] == reward * (-1) ** parity
    examples = Examples(result.examples.dataset, result.examples.targets[game_indices == game_index])
    batch, learner = examples.build_batch(np.random.default_rng(0)), Learner(network, OptimiserConfig(0.02))
    log_probabilities = []
    for _ in range(15):
        outputs, targets = learner.run_forward_pass(batch)
        log_probabilities.append(-torch.nn.functional.cross_entropy(outputs.policy, targets["move"]).item())
        learner.train_on_losses(compute_losses(outputs, targets, config), {"reinforce": 1}, 0)
    assert reward * (log_probabilities[-1] - log_probabilities[0]) > 0.05
    assert batch.policy[:, -1].any() or not network.value_head_output.weight[0].any()  # The pass logit's row.


def test_frozen_torch_network_that_cuda_graphs_capture_gives_the_estimates_of_the_cpu_backend(rollout_policy):
    network, env = (
        load_network(RELEASED_DIRECTORY / "final.pt"),
        VectorEnv(5, 2, rollout_policy, np.random.default_rng(0)),
    )
    evaluators = create_evaluator(network, "cpu"), TorchEvaluator(network, freeze=True)
    estimates = []
    for evaluator in evaluators:
        env.rng = np.random.default_rng(0)
        policies = LookaheadPolicy(env, evaluator, 25, 3.0, 0.0), RandomPolicy(env)
        (episode,) = env.play_games([GameStart(GameRecord(5, 0.5), [0] + [1] * 50)], policies)
        estimates.append(np.stack([episode.estimates[0], episode.expectations[0]]))
    assert estimates[0] == pytest.approx(estimates[1], rel=0.02, abs=0.02)


def test_replay_buffer_samples_every_target_before_it_repeats_one(examples, tmp_path):
    buffer, rng = ReplayBuffer(tmp_path), np.random.default_rng(0)
    for _ in range(3):
        buffer.add_round(examples, 20)
    assert (buffer.game_count, buffer.next_round) == (24, 3)
    sample = buffer.sample_examples(2 * len(examples.targets), rng)
    expected = examples.build_batch(np.random.default_rng(1))
    for half in np.split(sample.targets, 2):  # The second half belongs to games at an offset.
        actual = Examples(sample.dataset, half).build_batch(np.random.default_rng(1))
        assert all(map(np.array_equal, actual, expected))


def test_replay_buffer_keeps_the_files_of_the_last_two_states(examples, tmp_path):
    buffer, states = ReplayBuffer(tmp_path), []
    for _ in range(4):
        buffer.add_round(examples, 12)
        buffer.sample_examples(5, np.random.default_rng(0))
        states.append(buffer.state_dict())
    assert buffer.list_stored_rounds() == [2, 3]
    restored = ReplayBuffer(tmp_path)
    restored.load_state_dict(states[-2])
    assert restored.next_round == 3
    assert np.array_equal(restored.sample_examples(3, np.random.default_rng(0)).targets, examples.targets[5:8])
