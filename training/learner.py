"""The network's optimisers, learning rate schedule and loss functions."""

import ctypes
import platform
from collections.abc import Callable, Generator, Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, fields
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional
from torch.optim import Optimizer

from data.examples import TargetBatch
from data.sampler import NO_MOVE, Batch
from go_engine.core.features import get_illegal_point_mask
from go_engine.errors import UserError
from go_engine.executors import map_buffered
from go_engine.network.torch_backend.device import copy_to_pinned_memory, get_device, supports_bfloat16
from go_engine.network.torch_backend.model import Network, NetworkOutputs
from training.muon import StackedMuon
from training.settings import (
    DEFAULT_BATCH_SIZE,
    DEFAULT_MAX_GRADIENT_NORM,
    DEFAULT_WARM_UP_STEPS,
    DEFAULT_WEIGHT_DECAY,
    GPU_COMPILED_BOARD_SIZE,
    NetworkSettings,
)

SCORE_HUBER_DELTA = 10.0  # In points. The loss is linear in larger errors.
MASKED_LOGIT = -1e4
_M_TRIM_THRESHOLD, _M_MMAP_MAX = -1, -4  # The parameters of mallopt, from malloc.h.

TensorBatch = dict[str, Tensor]  # The keys are the field names of Batch.
Losses = dict[str, Tensor]  # The keys are also the names of the metrics in stored event files.


@dataclass(frozen=True)
class OptimiserConfig:
    learning_rate: float = 0.003
    weight_decay: float = DEFAULT_WEIGHT_DECAY
    batch_size: int = DEFAULT_BATCH_SIZE
    device: str = "cpu"
    compile: bool = False
    warm_up_steps: int = DEFAULT_WARM_UP_STEPS
    max_gradient_norm: float = DEFAULT_MAX_GRADIENT_NORM

    @classmethod
    def from_settings(cls, settings: NetworkSettings, **overrides: Any) -> "OptimiserConfig":
        return cls(**{field.name: getattr(settings, field.name) for field in fields(cls)} | overrides)


class Learner:
    """Trains a network with Muon for the hidden weight matrices, and AdamW for the biases and output layers."""

    def __init__(self, network: Network, config: OptimiserConfig) -> None:
        _disable_heap_trimming()
        self.config = config
        self.device = get_device(config.device)
        self.network = network.to(self.device)
        self._compiled_network = torch.compile(network, dynamic=False) if config.compile else network
        hidden_weights = network.get_hidden_weights()
        hidden_weight_ids = set(map(id, hidden_weights))
        other_parameters = [parameter for parameter in network.parameters() if id(parameter) not in hidden_weight_ids]
        # Checkpoints identify an optimiser, and each of its parameters, by index.
        self.optimisers = [
            StackedMuon(hidden_weights, config.weight_decay),
            torch.optim.AdamW(other_parameters, betas=(0.9, 0.99), weight_decay=0.0, fused=True),
        ]
        self.update_count = 0
        self.learning_rate = 0.0  # Of the latest update.

    def run_forward_pass(self, batch: Batch | TargetBatch) -> tuple[NetworkOutputs, TensorBatch]:
        """Return the outputs, with illegal moves masked, and the fields of `batch` as device tensors."""
        tensors = {name: torch.from_numpy(array).to(self.device) for name, array in batch._asdict().items()}
        uses_compiled = self.device.type == "cpu" or batch.planes.shape[1] == GPU_COMPILED_BOARD_SIZE
        network = self._compiled_network if uses_compiled else self.network
        with autocast_bfloat16(self.device):
            outputs: NetworkOutputs = network(tensors["planes"], tensors["komi"])
        illegal_mask = functional.pad(get_illegal_point_mask(tensors["planes"]).flatten(1), (0, 1)).bool()
        return outputs._replace(policy=outputs.policy.masked_fill(illegal_mask, MASKED_LOGIT)), tensors

    def pin_batch[AnyBatch: (Batch, TargetBatch)](self, batch: AnyBatch) -> AnyBatch:
        """Copy `batch` to page-locked memory if the device is a GPU."""
        if self.device.type == "cpu":
            return batch
        return type(batch)(*(copy_to_pinned_memory(array).numpy() for array in batch))

    def prefetch_items[Item](self, create_item: Callable[[int], Item], indices: Iterable[int]) -> Generator[Item]:
        """Call `create_item` in the background: on one thread for a CPU, and on all threads for a GPU."""
        thread_count = 1 if self.device.type == "cpu" else torch.get_num_threads()
        with ThreadPoolExecutor(thread_count) as executor:
            yield from map_buffered(executor, create_item, indices, thread_count)

    def prefetch_batches(self, create_batch: Callable[[int], Batch], indices: Iterable[int]) -> Generator[Batch]:
        return self.prefetch_items(lambda index: self.pin_batch(create_batch(index)), indices)

    def train_on_batch(self, batch: Batch, loss_weights: Mapping[str, float], progress: float) -> dict[str, float]:
        return self.train_on_losses(compute_head_losses(*self.run_forward_pass(batch)), loss_weights, progress)

    def train_on_losses(self, losses: Losses, loss_weights: Mapping[str, float], progress: float) -> dict[str, float]:
        """Update the network on the weighted sum of the losses in `loss_weights`, and return them as metrics.

        The learning rate warms up linearly, and decays linearly to zero as `progress` approaches 1.
        """
        self.update_count += 1
        warm_up_factor = min(1, self.update_count / max(1, self.config.warm_up_steps))
        self.learning_rate = self.config.learning_rate * warm_up_factor * (1 - progress)
        for optimiser in self.optimisers:
            for group in optimiser.param_groups:
                group["lr"] = self.learning_rate
        total_loss = torch.stack([weight * losses[name] for name, weight in loss_weights.items()]).sum()
        apply_gradients(total_loss, self.network, self.optimisers, self.config.max_gradient_norm)
        loss_values = torch.stack([losses[name] for name in loss_weights]).tolist()
        return {f"{name}_loss": value for name, value in zip(loss_weights, loss_values, strict=True)}

    def state_dict(self) -> dict[str, Any]:
        optimiser_states = [optimiser.state_dict() for optimiser in self.optimisers]
        return {"weights": self.network.state_dict(), "optimisers": optimiser_states}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.network.load_state_dict(state["weights"])
        for optimiser, optimiser_state in zip(self.optimisers, state["optimisers"], strict=True):
            optimiser.load_state_dict(optimiser_state)
        self.optimisers[0].param_groups[0]["weight_decay"] = self.config.weight_decay  # A resume may change it.
        # Every update includes the ownership loss, so AdamW's step count for this bias is the update count.
        self.update_count = int(self.optimisers[1].state.get(self.network.ownership_output.bias, {}).get("step", 0))


def autocast_bfloat16(device: torch.device) -> torch.autocast:
    """Enable bfloat16 only on hardware that supports it, because emulation is much slower than float32."""
    return torch.autocast(device.type, torch.bfloat16, enabled=supports_bfloat16(device))


def apply_gradients(loss: Tensor, network: torch.nn.Module, optimisers: Iterable[Optimizer], max_norm: float) -> None:
    """Take one optimiser step on clipped gradients. Raise UserError if the loss or the gradient norm is not finite.

    A finite loss can have infinite gradients, which would corrupt the next checkpoint.
    """
    network.zero_grad()
    loss.backward()
    gradient_norm = torch.nn.utils.clip_grad_norm_(network.parameters(), max_norm)
    for optimiser in optimisers:
        optimiser.step()
    if not (loss + gradient_norm).isfinite():  # This comes last because it synchronises with the GPU.
        raise UserError("the loss is no longer finite; start a new run with a lower --learning-rate")


def compute_head_losses(outputs: NetworkOutputs, targets: TensorBatch) -> Losses:
    """Return each head's mean loss. A position whose target is unknown contributes zero."""
    score_errors = (outputs.score - targets["score"].nan_to_num()) / SCORE_HUBER_DELTA
    score_losses = functional.huber_loss(score_errors, torch.zeros_like(score_errors), reduction="none")
    opponent_policy_losses = functional.cross_entropy(
        outputs.opponent_policy, targets["opponent_move"], reduction="none", ignore_index=NO_MOVE
    )
    return {
        "policy": functional.cross_entropy(outputs.policy, targets["move"]),
        "reply": opponent_policy_losses.mean(),
        "value": compute_tanh_cross_entropy(outputs.value, targets["value"]),
        "score": _compute_masked_mean(score_losses, targets["score"]),
        "ownership": compute_tanh_cross_entropy(outputs.ownership, targets["ownership"]),
    }


def compute_tanh_cross_entropy(pre_activations: Tensor, targets: Tensor) -> Tensor:
    """Return the cross-entropy of tanh(`pre_activations`) and `targets`, both mapped from [-1, 1] to [0, 1]."""
    probabilities = (targets.nan_to_num() + 1) / 2
    losses = functional.binary_cross_entropy_with_logits(2 * pre_activations, probabilities, reduction="none")
    return _compute_masked_mean(losses, targets)


def _compute_masked_mean(losses: Tensor, targets: Tensor) -> Tensor:
    return (losses * ~targets.isnan()).mean()


def _disable_heap_trimming() -> None:
    """Make glibc keep freed memory, for the whole process, so that each step's large tensors cause no page faults."""
    if platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_M_MMAP_MAX, 0)
        mallopt(_M_TRIM_THRESHOLD, -1)
