"""The trunk: the convolutional part of a model, which an inference engine can run in place of PyTorch."""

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
    """Maps float tensors to a tuple of tensors. `forward` must not branch on values, because engines trace it.

    Outputs are cast to the first input's dtype, so that `.half()` and autocast do not round the depth computed later.
    """

    # Whether the trunk may run in int8. False if its features carry depth values, which need more than 8 bits.
    quantisable: ClassVar[bool] = True

    def __init__(self) -> None:
        super().__init__()
        self.ranges: dict[str, Range] = {}  # int8 input ranges by layer name; a layer without one runs in floats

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
