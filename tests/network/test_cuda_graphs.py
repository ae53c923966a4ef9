from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch

from data.dataset import Dataset
from data.sampler import Sampler
from go_engine.network import bundled
from go_engine.network.torch_backend.cuda_graphs import CudaGraphEvaluator
from go_engine.network.torch_backend.evaluator import TorchEvaluator
from go_engine.network.torch_backend.model import load_network

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs an NVIDIA GPU")


def test_concurrent_gpu_evaluations_match_the_cpu(generated_dataset):
    """Two evaluators are used, because actors capture and replay the graphs of several at once."""
    dataset = Dataset.load(generated_dataset)
    sampler = Sampler(dataset, dataset.get_split_indices("all"))
    cpu_evaluator = TorchEvaluator(load_network(bundled.NETWORK))
    gpu_evaluators = [
        CudaGraphEvaluator(TorchEvaluator(load_network(bundled.NETWORK).cuda(), freeze=True)) for _ in range(2)
    ]

    def evaluate_on_both_devices(batch_size):
        batch, gpu_evaluator = sampler.sample_batch(batch_size, (0, batch_size)), gpu_evaluators[batch_size % 2]
        return gpu_evaluator(batch.planes, batch.komi), cpu_evaluator(batch.planes, batch.komi)

    with ThreadPoolExecutor(8) as executor:
        for gpu_evaluation, cpu_evaluation in list(executor.map(evaluate_on_both_devices, range(20, 120, 3))):
            for actual, expected in zip(gpu_evaluation, cpu_evaluation, strict=True):
                assert np.abs(actual - expected).mean() < 0.05 * np.abs(expected).mean()
