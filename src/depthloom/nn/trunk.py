"""The trunk: the convolutional part of a model, which an inference engine can run in place of PyTorch."""

from typing import ClassVar

from torch import Tensor, nn

from depthloom.nn.ranges import Range


class Trunk(nn.Module):
    """Maps float tensors to a tuple of tensors. `forward` must not branch on values, because it is exported as a graph.

    Outputs are cast to the first input's dtype, so that `.half()` and autocast do not round the depth computed later.
    """

    # Whether the trunk may run in int8. False if its features carry depth values, which need more than 8 bits.
    quantisable: ClassVar[bool] = True

    def __init__(self) -> None:
        super().__init__()
        self.ranges: dict[str, Range] = {}  # int8 input ranges by layer name; a layer without one runs in floats

    def __call__(self, *inputs: Tensor) -> tuple[Tensor, ...]:
        own = next(self.parameters()).dtype
        outputs = super().__call__(*(each.to(own) for each in inputs))
        return tuple(output.to(inputs[0].dtype) for output in outputs)
