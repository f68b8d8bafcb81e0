"""What every depthloom network has in common."""

from typing import Any, ClassVar

import torch
from torch import Tensor, nn

from depthloom.models.forward import Forward
from depthloom.nn.trunk import Trunk

IMAGENET = ((0.485, 0.229), (0.456, 0.224), (0.406, 0.225))  # each colour channel's mean and deviation


class Network(Forward, nn.Module):
    """A model as a PyTorch module."""

    # Whether the model keeps depth in float32 under autocast, so that its convolutions may run in bfloat16.
    mixed_precision: ClassVar[bool] = False
    adjustable: ClassVar[tuple[str, ...]] = ()  # config fields that fine-tuning may change without invalidating weights

    def __init__(self, config: Any = None) -> None:
        super().__init__()
        self.config = config
        self.register_load_state_dict_pre_hook(_accept_stored_names)

    def trunks(self) -> dict[str, Trunk]:
        """The submodules that an inference engine can run, by name. A model with none runs only in PyTorch."""
        return {name: child for name, child in self.named_children() if isinstance(child, Trunk)}

    def stored_names(self) -> dict[str, str]:
        """Map `state_dict` names to names in a weights file, which omit the trunk's prefix if they stay unique."""
        names, trunks = list(self.state_dict()), self.trunks()
        short = [name.partition(".")[2] if name.partition(".")[0] in trunks else name for name in names]
        return dict(zip(names, short if len(set(short)) == len(names) else names, strict=True))


def imagenet_normalised(image: Tensor) -> Tensor:
    """Normalise each channel with scalars, since a CUDA graph cannot copy a tensor of means from the host."""
    return torch.stack([(image[:, i] - mean) / deviation for i, (mean, deviation) in enumerate(IMAGENET)], 1)


def _accept_stored_names(network: Network, state: dict[str, Tensor], prefix: str, *_: Any) -> None:
    for name, stored in network.stored_names().items():
        if prefix + stored in state and prefix + name not in state:
            state[prefix + name] = state.pop(prefix + stored)
