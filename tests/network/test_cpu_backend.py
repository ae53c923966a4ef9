import os
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch

from go_engine.core import convolution
from go_engine.core.features import PLANE_COUNT
from go_engine.core.grid import MAX_SIZE, MIN_SIZE
from go_engine.core.matrix_product import MAX_INPUT
from go_engine.errors import UserError
from go_engine.network.cpu_backend import CpuEvaluator
from go_engine.network.torch_backend.evaluator import TorchEvaluator
from go_engine.network.torch_backend.model import Network
from go_engine.network.weights import Architecture
from tests.helpers import run_python
from tests.network.winograd_inputs import create_worst_case_planes


def create_random_network(architecture):
    torch.manual_seed(0)
    network = Network(Architecture.parse(architecture)).requires_grad_(False)
    for parameter in network.parameters():
        if not parameter.any():
            parameter.normal_(std=0.03)
    return network


def create_inputs(board_size, density=0.1):
    rng = np.random.default_rng(board_size)
    planes = (rng.random((3, board_size, board_size, PLANE_COUNT)) < density).astype(np.uint8)
    return planes, np.array([7.5, -7.5, 0], np.float32)


def assert_matches_torch(network, inputs, evaluator=None):
    actual = (evaluator or CpuEvaluator(network.extract_weights()))(*inputs)
    expected = TorchEvaluator(network)(*inputs)
    assert np.abs(actual.policy - expected.policy).max() < 0.01 * np.abs(expected.policy).max()
    assert np.abs(actual.ownership - expected.ownership).mean() < 0.005
    np.testing.assert_allclose(actual.score, expected.score, atol=0.5)
    np.testing.assert_allclose(actual.value, expected.value, atol=0.02)


@pytest.mark.parametrize("architecture", ["n2c96", "b2c32", "n3c36", "b2c10", "n1c2"])
def test_outputs_match_torch_on_every_board_size(architecture):
    network = create_random_network(architecture)
    evaluator = CpuEvaluator(network.extract_weights())
    for board_size in *range(MAX_SIZE, MIN_SIZE - 1, -1), MAX_SIZE:
        assert_matches_torch(network, create_inputs(board_size), evaluator)


@pytest.mark.parametrize("density", [0, 1])
def test_outputs_match_torch_with_no_planes_or_all_planes_set(density):
    assert_matches_torch(create_random_network("n2c32"), create_inputs(19, density))


@pytest.mark.parametrize("scale", [1e-6, 1e6])
def test_outputs_match_torch_with_extreme_activations(scale):
    network = create_random_network("b2c32")
    for name, parameter in network.named_parameters():
        if name.startswith("stem") or (name.startswith("blocks") and name.endswith("bias")):
            parameter *= scale
        elif name.endswith("hidden.weight"):
            parameter /= scale
    assert_matches_torch(network, create_inputs(19))


def test_worst_case_inputs_overflow_no_integer():
    """Every channel holds a 7x7 pattern that drives one element to its bound, under weights of one sign."""
    weights = create_random_network("b1c64").extract_weights()
    stem, first, second = weights.trunk_3x3
    for layer in stem, first, second, *weights.policy_head:
        layer.weight[:], layer.bias[:] = 0, 0
    stem.weight[:, 0, 1, 1], first.weight[:], second.weight[0, 0, 1, 1] = 1, 1, 1
    weights.policy_head[0].weight[0, 0], weights.policy_head[1].weight[0, 0] = 1, 1
    planes, window_sums = create_worst_case_planes()
    policy = CpuEvaluator(weights)(planes, np.zeros(len(planes), np.float32)).policy[:, :-1]
    np.testing.assert_allclose(policy, (planes[..., 0] + 64 * window_sums).reshape(policy.shape), atol=8)


@pytest.mark.parametrize("kernel_size", [1, 3])
def test_packed_weights_bound_every_sum_to_int32(kernel_size):
    packed, _ = convolution.pack_kernel(np.ones((16, 992, kernel_size, kernel_size), np.float32))
    largest_sum = np.abs(packed.astype(np.int64)).reshape(-1, 496, 16, 2).sum((1, 3)).max() * MAX_INPUT
    assert 2**30 < largest_sum < 2**31


def test_overflowing_activations_raise_an_error():
    network = create_random_network("b2c16")
    for block in network.blocks:
        block.first.weight *= 1e10
    with pytest.raises(UserError, match="activations overflow"):
        CpuEvaluator(network.extract_weights())(*create_inputs(9))


@pytest.mark.parametrize("value", [np.nan, np.inf, 1e20])
def test_weights_of_a_diverged_network_are_refused(value):
    network = create_random_network("b1c16")
    network.value_head_hidden.weight[0, 0] = value
    with pytest.raises(UserError, match="diverged"):
        CpuEvaluator(network.extract_weights())


def test_threads_share_an_evaluator_across_board_sizes():
    evaluator = CpuEvaluator(create_random_network("n2c32").extract_weights())
    inputs = [create_inputs(board_size) for board_size in (19, 9, 13, 5)] * 10
    expected = [evaluator(*arguments).policy for arguments in inputs]
    with ThreadPoolExecutor(3) as pool:
        actual = list(pool.map(lambda arguments: evaluator(*arguments).policy, inputs))
    assert all(map(np.array_equal, actual, expected))


def test_generic_code_matches_torch():
    code = (
        "from go_engine.core.simd import VECTOR_EXTENSION\n"
        "from tests.network.test_cpu_backend import *\n"
        "assert_matches_torch(create_random_network('n2c32'), create_inputs(19))\n"
        "print(VECTOR_EXTENSION)"
    )
    result = run_python(code, env=os.environ | {"NUMBA_CPU_NAME": "generic", "NUMBA_CPU_FEATURES": ""})
    assert (result.stdout, result.stderr) == ("generic\n", "")
