"""REINFORCE's opponents: earlier versions of the network."""

from pathlib import Path

import numpy as np

from go_engine.network.torch_backend.model import Network, save_network
from training.loop.snapshot import Snapshot

FINAL_POOL_SIZE = 16  # Versions are added at equal intervals of the budget.
INITIAL_OPPONENT_PROBABILITY = 0.15  # Version 0 is selected this much more often, so that its win rate is measured.


class OpponentPool:
    def __init__(self, directory: Path, device: str) -> None:
        self.directory = directory
        self.device = device
        self.version_count = 0

    def add_version_if_due(self, network: Network, progress: float) -> None:
        if self.version_count <= progress * FINAL_POOL_SIZE:
            save_network(network, self.get_path(self.version_count))
            self.version_count += 1

    def sample_version(self, rng: np.random.Generator) -> int:
        return 0 if rng.random() < INITIAL_OPPONENT_PROBABILITY else int(rng.integers(self.version_count))

    def load_version(self, version: int) -> Snapshot:
        return Snapshot.load(self.get_path(version), self.device)

    def get_path(self, version: int) -> Path:
        return self.directory / f"{version:03}.pt"
