"""The Muon optimiser, batched over weight matrices of the same shape."""

import math
from collections import defaultdict
from typing import Any

import torch
from torch import Tensor

from go_engine.network.torch_backend.device import supports_bfloat16

ADAMW_UPDATE_RMS = 0.2  # Updates are scaled to AdamW's typical RMS, so that both optimisers share a learning rate.


class StackedMuon(torch.optim.Muon):
    """Has the state and update rule of torch's Muon, whose own step is limited by kernel launch overhead on a GPU."""

    def __init__(self, matrices: list[torch.nn.Parameter], weight_decay: float) -> None:
        super().__init__(matrices, weight_decay=weight_decay, adjust_lr_fn="match_rms_adamw")

    @torch.no_grad()
    def step(self, closure: None = None) -> None:  # type: ignore[override]
        (group,) = self.param_groups
        matrices_by_shape = defaultdict(list)
        for matrix in group["params"]:
            if matrix.grad is None:  # The matrix belongs to a head that has no loss in this step.
                continue
            matrices_by_shape[matrix.shape].append(matrix)
            if not self.state[matrix]:
                self.state[matrix]["momentum_buffer"] = torch.zeros_like(matrix)
        for shape, matrices in matrices_by_shape.items():
            gradients = [matrix.grad for matrix in matrices]
            momentum_buffers = [self.state[matrix]["momentum_buffer"] for matrix in matrices]
            torch._foreach_lerp_(momentum_buffers, gradients, 1 - group["momentum"])
            nesterov_updates = torch.stack(gradients).lerp_(torch.stack(momentum_buffers), group["momentum"])
            updates = _orthogonalise_matrices(nesterov_updates, group)
            torch._foreach_mul_(matrices, 1 - group["lr"] * group["weight_decay"])
            step_size = group["lr"] * ADAMW_UPDATE_RMS * math.sqrt(max(shape))
            torch._foreach_add_(matrices, updates.float().contiguous().unbind(), alpha=-step_size)


def _orthogonalise_matrices(matrices: Tensor, group: dict[str, Any]) -> Tensor:
    """Apply Newton-Schulz iterations, which move the singular values of `matrices` [B, M, N] towards 1."""
    if matrices.shape[1] > matrices.shape[2]:
        return _orthogonalise_matrices(matrices.mT, group).mT
    linear, cubic, quintic = group["ns_coefficients"]
    if supports_bfloat16(matrices.device):  # Emulated bfloat16 is several times slower than float32.
        matrices = matrices.bfloat16()
    matrices = matrices / matrices.norm(dim=(1, 2), keepdim=True).clamp(min=group["eps"])
    for _ in range(group["ns_steps"]):
        gram = matrices @ matrices.mT
        matrices = matrices.baddbmm(gram.baddbmm(gram, gram, beta=cubic, alpha=quintic), matrices, beta=linear)
    return matrices
