"""A training step as a CUDA graph. A small model's step is too many short kernels to launch one by one."""

from collections.abc import Callable

import torch
from torch import Tensor

# These steps run as usual, so that every lazy buffer exists and cuDNN has chosen its kernels before the recording.
WARM_UP = 3


class Replayed:
    """Calls `work` on copies of its inputs that stay in place. Their shapes must not change."""

    def __init__(self, work: Callable[[dict[str, Tensor]], dict[str, Tensor]], device: torch.device) -> None:
        self._work, self._device, self._calls = work, device, 0
        self._stream, self._graph = torch.cuda.Stream(device), torch.cuda.CUDAGraph()
        self._inputs: dict[str, Tensor] = {}
        self._outputs: dict[str, Tensor] = {}

    def __call__(self, inputs: dict[str, Tensor]) -> dict[str, Tensor]:
        self._inputs = self._inputs or {name: torch.empty_like(x, device=self._device) for name, x in inputs.items()}
        for name, value in inputs.items():
            self._inputs[name].copy_(value, non_blocking=True)
        self._calls += 1
        if self._calls <= WARM_UP:
            torch.cuda.synchronize(self._device)
            with torch.cuda.stream(self._stream), torch.backends.cudnn.flags(enabled=True, benchmark=True):
                outputs = self._work(self._inputs)
            torch.cuda.synchronize(self._device)
            return outputs
        if self._calls == WARM_UP + 1:
            # The loader's thread pins memory meanwhile, which the default mode would take for part of the step.
            recording = torch.cuda.graph(self._graph, stream=self._stream, capture_error_mode="thread_local")
            with recording, torch.backends.cudnn.flags(enabled=True, benchmark=True):
                self._outputs = self._work(self._inputs)
        self._graph.replay()
        return self._outputs
