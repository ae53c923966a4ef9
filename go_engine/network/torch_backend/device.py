"""Device selection, precision support and pinned memory."""

import torch
from torch import Tensor

from go_engine.core.arrays import Array
from go_engine.errors import UserError


def get_device(name: str) -> torch.device:
    if name == "cuda" and not torch.cuda.is_available():
        raise UserError("--device cuda needs an NVIDIA GPU and a CUDA build of torch, but torch detects no GPU")
    return torch.device(name)


def supports_bfloat16(device: torch.device) -> bool:
    """Return True if `device` has native bfloat16 instructions. Emulation is much slower than float32."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return bool(torch.cpu.get_capabilities().get("avx512_bf16"))


def copy_to_pinned_memory(array: Array) -> Tensor:
    """Copy `array` to page-locked memory. numpy does the copying, because torch would start a thread pool."""
    tensor = torch.empty_like(torch.from_numpy(array), pin_memory=True)
    tensor.numpy()[...] = array
    return tensor
