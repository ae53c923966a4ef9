"""An Evaluator that runs a float network on the CPU or a GPU."""

from pathlib import Path

import torch
from torch import Tensor

from go_engine.core.arrays import Array
from go_engine.network.evaluator import Evaluation
from go_engine.network.torch_backend.device import get_device, supports_bfloat16
from go_engine.network.torch_backend.model import Network, load_network


class TorchEvaluator:
    def __init__(self, network: Network, freeze: bool = False) -> None:
        """With `freeze`, `network` is frozen in place and runs in bfloat16 if its device supports that."""
        self.network = network
        self.device = next(network.parameters()).device
        self.uses_bfloat16 = freeze and supports_bfloat16(self.device)
        if freeze:
            network.freeze(torch.bfloat16 if self.uses_bfloat16 else torch.float32)

    def __call__(self, planes: Array, komi: Array) -> Evaluation:
        inputs = (torch.from_numpy(array).to(self.device) for array in (planes, komi))
        return Evaluation(*(output.cpu().numpy() for output in self.evaluate_tensors(*inputs)))

    def evaluate_tensors(self, planes: Tensor, komi: Tensor) -> list[Tensor]:
        """Return the fields of an Evaluation."""
        with torch.no_grad(), torch.autocast(self.device.type, torch.bfloat16, self.uses_bfloat16):
            outputs = self.network(planes, komi)
        fields = outputs.policy, outputs.value.tanh(), outputs.score, outputs.ownership.tanh(), outputs.value_slope
        return [field.contiguous() for field in fields]


def load_torch_evaluator(path: Path, device: str) -> TorchEvaluator:
    return TorchEvaluator(load_network(path).to(get_device(device)))
