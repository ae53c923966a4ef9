"""The settings of `train dqn`, and the construction of its stage."""

import math
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Annotated, Any

from go_engine.core.grid import MAX_SIZE, MIN_SIZE
from go_engine.errors import UserError
from go_engine.game.game import DEFAULT_KOMI
from go_engine.game.record import MAX_KOMI
from go_engine.settings import Option, get_values
from training.settings import GameLimit, LearnerSettings, Minutes
from training.trainer import Stage

GO_TEST_EPISODE_COUNT, ATARI_TEST_EPISODE_COUNT = 1000, 30
# The options that are fields of DqnConfig. Each one's default depends on the environment.
CONFIG_OPTIONS = {
    "learning-rate": "learning_rate",
    "learning-rate-decay-steps": "learning_rate_decay_steps",
    "batch-size": "batch_size",
    "discount": "discount",
    "return-steps": "return_steps",
    "annealing-steps": "epsilon_annealing_steps",
    "final-epsilon": "final_epsilon",
    "test-epsilon": "test_epsilon",
    "replay-capacity": "replay_capacity",
    "min-replay-size": "min_replay_size",
    "target-update-interval": "target_update_interval",
}


class DqnSettings(LearnerSettings, frozen=True, kw_only=True):
    """train a deep Q-network on a small board against a random player, or on an Atari game"""

    minutes: Minutes = 3
    game_limit: GameLimit = None
    batch_size: Annotated[int | None, Option("the transitions per update", "N", 1, 65536, default_text="32")] = None
    learning_rate: Annotated[
        float | None, Option("the initial learning rate", "RATE", 0, 1, default_text="0.0005; for Atari, 0.0003")
    ] = None
    initial_network: Annotated[Path | None, Option("the Q-network that a new run starts from", "FILE", name="from")] = (
        None
    )
    environment_name: Annotated[str, Option("go, or an Atari game such as ALE/Pong-v5", "NAME", name="env")] = "go"
    size: Annotated[int, Option("the board size", "N", MIN_SIZE, MAX_SIZE)] = 5
    komi: Annotated[float, Option("the points added to White's score", "POINTS", -MAX_KOMI, MAX_KOMI)] = DEFAULT_KOMI
    no_replay: Annotated[bool, Option("train on each transition once, in order")] = False
    no_target_network: Annotated[bool, Option("compute targets with the online network")] = False
    annealing_steps: Annotated[
        int | None, Option("the steps over which epsilon falls", "N", 1, default_text="10,000; for Atari, 50,000")
    ] = None
    final_epsilon: Annotated[
        float | None, Option("epsilon after the annealing", "P", 0, 1, default_text="0.1; for Atari, 0.02")
    ] = None
    test_epsilon: Annotated[
        float | None, Option("epsilon in the test episodes", "P", 0, 1, default_text="0; for Atari, 0.05")
    ] = None
    discount: Annotated[
        float | None, Option("the discount factor", "GAMMA", 0, 1, default_text="0.95; for Atari, 0.99")
    ] = None
    return_steps: Annotated[
        int | None, Option("the n of the n-step return", "N", 1, 1000, default_text="3; for Atari, 5")
    ] = None
    learning_rate_decay_steps: Annotated[
        int | None,
        Option("divide the learning rate by 1 + steps / N", "N", 1, default_text="10,000; for Atari, no decay"),
    ] = None
    replay_capacity: Annotated[
        int | None, Option("the transitions in the replay buffer", "N", 1, 10**8, default_text="50,000")
    ] = None
    min_replay_size: Annotated[
        int | None, Option("the transitions before the first update", "N", 1, 10**8, default_text="2,000")
    ] = None
    target_update_interval: Annotated[
        int | None, Option("the steps between updates of the target network", "N", 1, default_text="1,000")
    ] = None
    test_games: Annotated[
        int | None,
        Option(
            "the episodes played after training",
            "N",
            2,
            default_text=f"{GO_TEST_EPISODE_COUNT}; for Atari, {ATARI_TEST_EPISODE_COUNT}",
        ),
    ] = None

    def __post_init__(self) -> None:
        if self.environment_name != "go":
            self.reject_options(["size", "komi"], f"with --env {self.environment_name}")
        if self.no_replay:
            self.reject_options(["batch-size", "replay-capacity", "min-replay-size"], "with --no-replay")
        if self.no_target_network:
            self.reject_options(["target-update-interval"], "with --no-target-network")


def create_stage(settings: DqnSettings) -> Stage:
    # The other stages do not need Gymnasium, and only Atari games need the `atari` extra.
    from training.classic import dqn
    from training.classic.environment import GoEnvironment
    from training.classic.q_network import load_q_network

    is_go = settings.environment_name == "go"
    environment_settings: dict[str, Any] = {"env": settings.environment_name}
    create_environment: partial[Any]
    if is_go:
        environment_settings |= {"size": settings.size, "komi": settings.komi}
        create_environment = partial(GoEnvironment, settings.size, settings.komi)
    else:
        from training.classic.atari import create_atari_environment

        create_environment = partial(create_atari_environment, settings.environment_name)

    network = dqn.create_q_network(create_environment(), is_go, settings.seed)
    if settings.initial_network:
        expected_layout = network.observation_shape, network.action_count
        network = load_q_network(settings.initial_network)
        if (network.observation_shape, network.action_count) != expected_layout:
            raise UserError(f"{settings.initial_network}: this network was trained on another board size or game")

    values = get_values(settings)
    config = replace(
        dqn.GO_CONFIG if is_go else dqn.ATARI_CONFIG,
        use_replay=not settings.no_replay,
        use_target_network=not settings.no_target_network,
        seed=settings.seed,
        **{field: values[name] for name, field in CONFIG_OPTIONS.items() if values[name] is not None},
    )
    if config.min_replay_size > config.replay_capacity:
        raise UserError(
            f"--min-replay-size {config.min_replay_size} exceeds --replay-capacity {config.replay_capacity}"
        )
    test_episode_count = settings.test_games or (GO_TEST_EPISODE_COUNT if is_go else ATARI_TEST_EPISODE_COUNT)
    stage = dqn.DqnStage(create_environment, network, config, environment_settings, test_episode_count, settings.device)
    stage.resolved_options = {"test-games": test_episode_count} | {
        name: value for name, field in CONFIG_OPTIONS.items() if (value := getattr(config, field)) != math.inf
    }
    return stage
