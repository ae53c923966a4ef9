"""An Evaluator that shares a frozen network on a GPU between many threads.

Launching the network's CUDA kernels from Python takes longer than running them, and holds the GIL. Each batch shape
is therefore captured once as a CUDA graph, which a single call replays.
"""

import threading
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import NamedTuple

import torch
from torch import Tensor

from go_engine.core.arrays import Array
from go_engine.core.features import PLANE_COUNT
from go_engine.network.evaluator import Evaluation
from go_engine.network.torch_backend.device import copy_to_pinned_memory
from go_engine.network.torch_backend.evaluator import TorchEvaluator

BATCH_MULTIPLE = 32  # Batches are padded to a multiple of this, which limits the number of graphs.

# An evaluator's graphs share one memory pool, so the copy of a replay's outputs must be queued before the next replay.
_replay_lock = threading.Lock()
_capture_executor = ThreadPoolExecutor(1)  # torch caches cuDNN's execution plans per thread.


class _CapturedGraph(NamedTuple):
    graph: torch.cuda.CUDAGraph
    inputs: tuple[Tensor, Tensor]
    outputs: list[Tensor]


class CudaGraphEvaluator:
    def __init__(self, evaluator: TorchEvaluator) -> None:
        self.evaluator = evaluator
        self.graphs: dict[tuple[int, int], _CapturedGraph] = {}  # Keyed by padded batch size and board size.
        self.memory_pool = torch.cuda.graph_pool_handle()  # It becomes invalid once all of its graphs are freed.

    def __call__(self, planes: Array, komi: Array) -> Evaluation:
        batch_size, board_size = planes.shape[:2]
        graph_key = batch_size + -batch_size % BATCH_MULTIPLE, board_size
        host_inputs = copy_to_pinned_memory(planes), copy_to_pinned_memory(komi)
        completion_event = torch.cuda.Event(blocking=True)  # A waiting thread sleeps instead of spinning.
        with _replay_lock:
            if graph_key not in self.graphs:
                self.graphs[graph_key] = _capture_executor.submit(self._capture_graph, *graph_key).result()
            graph, device_inputs, device_outputs = self.graphs[graph_key]
            for device_input, host_input in zip(device_inputs, host_inputs, strict=True):
                device_input[:batch_size].copy_(host_input, non_blocking=True)
            graph.replay()
            host_outputs = [output[:batch_size].to("cpu", non_blocking=True) for output in device_outputs]
            completion_event.record()
        completion_event.synchronize()
        return Evaluation(*(output.numpy() for output in host_outputs))

    def _capture_graph(self, batch_size: int, board_size: int) -> _CapturedGraph:
        planes = torch.zeros((batch_size, board_size, board_size, PLANE_COUNT), dtype=torch.uint8, device="cuda")
        komi = torch.zeros(batch_size, device="cuda")
        graph, stream = torch.cuda.CUDAGraph(), _get_capture_stream()
        torch.cuda.synchronize()
        with torch.cuda.stream(stream):
            self.evaluator.evaluate_tensors(planes, komi)  # cuDNN cannot build its plans during a capture.
            stream.synchronize()
            graph.capture_begin(self.memory_pool, capture_error_mode="thread_local")
            outputs = self.evaluator.evaluate_tensors(planes, komi)
            graph.capture_end()
        return _CapturedGraph(graph, (planes, komi), outputs)


@cache
def _get_capture_stream() -> torch.cuda.Stream:
    return torch.cuda.Stream()
