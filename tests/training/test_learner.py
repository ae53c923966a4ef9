import platform

import numpy as np
import pytest
import torch

from data.dataset import Dataset
from data.sampler import Sampler
from go_engine.network.torch_backend.model import Network
from go_engine.network.weights import Architecture
from tests.helpers import run_python
from training.learner import Learner, OptimiserConfig, compute_head_losses
from training.muon import StackedMuon


@pytest.mark.parametrize("architecture_name", ["n2c32", "b2c16"])
def test_every_loss_decreases_on_a_fixed_batch(generated_dataset, position_evaluator, architecture_name):
    torch.manual_seed(0)
    dataset = Dataset.load(generated_dataset)
    sampler = Sampler(dataset, dataset.get_split_indices("all"), position_evaluator.rollout_policy)
    batch = sampler.sample_batch(16, (0, 0))
    learner = Learner(Network(Architecture.parse(architecture_name)), OptimiserConfig(0.01))
    loss_weights = dict.fromkeys(compute_head_losses(*learner.run_forward_pass(batch)), 1.0)
    history = [list(learner.train_on_batch(batch, loss_weights, step / 400).values()) for step in range(400)]
    assert (np.array(history[-1]) < 0.8 * np.array(history[0])).all()


def test_stacked_muon_matches_torch_muon():
    torch.manual_seed(0)
    initial_matrices = [torch.randn(shape) for shape in [(8, 24), (24, 8), (8, 24), (6, 6)]]
    actual_matrices, expected_matrices = (
        [torch.nn.Parameter(matrix.clone()) for matrix in initial_matrices] for _ in range(2)
    )
    optimisers = (
        StackedMuon(actual_matrices, 5),
        torch.optim.Muon(expected_matrices, weight_decay=5, adjust_lr_fn="match_rms_adamw"),
    )
    for scale in 1, 10, 0.1:
        for index, (actual, expected) in enumerate(zip(actual_matrices, expected_matrices, strict=True)):
            actual.grad = expected.grad = torch.randn_like(actual) * scale**index if (scale, index) != (10, 0) else None
        for optimiser in optimisers:
            optimiser.step()
    for initial, actual, expected in zip(initial_matrices, actual_matrices, expected_matrices, strict=True):
        assert (actual - expected).norm() < 0.02 * (expected - initial).norm()


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="only glibc's allocator is configured")
def test_reallocating_a_large_tensor_causes_no_page_faults():
    script = """
import resource, torch
from go_engine.network.torch_backend.model import Network
from go_engine.network.weights import Architecture
from training.learner import Learner, OptimiserConfig
Learner(Network(Architecture.parse("n1c8")), OptimiserConfig())
for _ in range(20):
    initial_fault_count = resource.getrusage(resource.RUSAGE_SELF).ru_minflt
    torch.ones(40 << 20, dtype=torch.uint8)
print(resource.getrusage(resource.RUSAGE_SELF).ru_minflt - initial_fault_count)
"""
    assert int(run_python(script).stdout) < 10
