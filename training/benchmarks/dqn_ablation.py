"""Measure how replay and the target network affect DQN's win rate against a random player on 5x5, at equal steps."""

import argparse
from dataclasses import replace
from itertools import product

import torch

from go_engine.tournament.ratings import compute_score_interval
from training.classic.dqn import GO_CONFIG, DqnConfig, DqnStage, create_q_network
from training.classic.environment import GoEnvironment


def count_wins_after_training(config: DqnConfig, step_count: int, game_count: int) -> int:
    torch.manual_seed(config.seed)
    stage = DqnStage(GoEnvironment, create_q_network(GoEnvironment(), True, config.seed), config, {}, game_count)
    while stage.environment_step_count < step_count:
        stage.train_step(0, 0)
    return stage.run_test_episodes(game_count, config.seed).count(1)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=20_000, help="environment steps per training run")
    parser.add_argument("--games", type=int, default=500, help="test games per training run")
    parser.add_argument("--seeds", type=int, default=3, help="training runs per configuration")
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    game_count = arguments.games * arguments.seeds
    for replay, target_network in product([True, False], repeat=2):
        config = replace(GO_CONFIG, use_replay=replay, use_target_network=target_network)
        win_counts = [
            count_wins_after_training(replace(config, seed=seed), arguments.steps, arguments.games)
            for seed in range(arguments.seeds)
        ]
        win_rate, (low, high) = sum(win_counts) / game_count, compute_score_interval(sum(win_counts), game_count)
        print(f"{replay=} {target_network=}: {win_counts}, {win_rate:.1%} ({low:.1%} to {high:.1%})", flush=True)


if __name__ == "__main__":
    main()
