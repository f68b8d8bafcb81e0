"""The convolutional part of a model, for which an inference engine may stand in."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import ClassVar

import torch
from torch import Tensor, nn

from depthloom.nn.ranges import Range

StandIn = Callable[["Trunk", tuple[Tensor, ...]], tuple[Tensor, ...]]
_stand_in: ContextVar[StandIn | None] = ContextVar("stand_in", default=None)


class Trunk(nn.Module):
    """Ordinary layers, from float tensors to a tuple of them. `forward` never branches on a tensor's values.

    It computes in its weights' dtype and returns its first input's, so `.half()` and autocast never round depth.
    """

    # False where the features are themselves depth, which 8 bits cannot hold.
    quantisable: ClassVar[bool] = True

    def __init__(self) -> None:
        super().__init__()
        self.ranges: dict[str, Range] = {}  # by the name of a convolution; one without runs in floats

    def __call__(self, *inputs: Tensor) -> tuple[Tensor, ...]:
        if not torch.compiler.is_compiling() and (stand_in := _stand_in.get()):
            return stand_in(self, inputs)
        return self.run_layers(*inputs)

    def run_layers(self, *inputs: Tensor) -> tuple[Tensor, ...]:
        """Run the layers in PyTorch, even inside `standing_in`."""
        own = next(self.parameters()).dtype
        outputs = super().__call__(*(each.to(own) for each in inputs))
        return tuple(output.to(inputs[0].dtype) for output in outputs)


@contextmanager
def standing_in(stand_in: StandIn | None) -> Iterator[None]:
    """Within this block and this thread, `trunk(*inputs)` is `stand_in(trunk, inputs)`."""
    token = _stand_in.set(stand_in)
    try:
        yield
    finally:
        _stand_in.reset(token)
