"""What every depthloom network has in common."""

from collections.abc import Sequence
from typing import Any, ClassVar, Literal, NamedTuple

import torch
from torch import Tensor, nn

from depthloom.nn.trunk import Trunk

Job = Literal["complete", "denoise", "upsample"]
IMAGENET = ((0.485, 0.229), (0.456, 0.224), (0.406, 0.225))  # each colour channel's mean and deviation


class Prediction(NamedTuple):
    """A model's B×1×H×W outputs. `depth` and `uncertainty` (the expected absolute error) are in the input's unit."""

    depth: Tensor
    uncertainty: Tensor | None = None
    rejected: Tensor | None = None
    sky: Tensor | None = None  # the chance that a pixel has no finite depth

    @classmethod
    def joined(cls, frames: Sequence["Prediction"]) -> "Prediction":
        return cls._make(None if maps[0] is None else torch.cat(maps) for maps in zip(*frames, strict=True))


class Network(nn.Module):
    """The base class of the models. `config` is a frozen dataclass that holds all that is needed to rebuild one.

    A completer or denoiser is called as `model(depth, image)`, an upsampler as `model(depth, image, (height, width))`.
    `depth` is B×1×H×W float32 with 0 where unmeasured; `image` is B×3×H×W from 0 to 1, or None.
    """

    architecture: ClassVar[str]
    job: ClassVar[Job]
    # Whether the model keeps depth in float32 under autocast, so that its convolutions may run in bfloat16.
    mixed_precision: ClassVar[bool] = False
    # Whether the model accepts any depth unit and holes, so that near and far parts of a frame can be run separately.
    scale_free: ClassVar[bool] = False
    adjustable: ClassVar[tuple[str, ...]] = ()  # config fields that fine-tuning may change without invalidating weights
    config: Any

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

    def check_input(self, depth: Tensor, image: Tensor | None, size: tuple[int, int]) -> None:
        """Raise `InputError` for input outside the limits that this network was built for."""


def with_sky_behind(prediction: Prediction) -> Prediction:
    """Set all sky pixels to the frame's farthest depth, in place: merged tiles each have a different sky depth."""
    if prediction.sky is not None:
        is_sky, farthest = prediction.sky > 0.5, prediction.depth.amax((2, 3), keepdim=True)
        for maps in prediction[:2]:
            if maps is not None:
                torch.where(is_sky, farthest, maps, out=maps)
    return prediction


def widened(depth: Tensor, image: Tensor | None) -> tuple[Tensor, Tensor | None]:
    """Convert `depth` and `image` to `depth`'s dtype, or to float32 if that dtype is narrower."""
    dtype = torch.promote_types(depth.dtype, torch.float32)
    return depth.to(dtype), None if image is None else image.to(dtype)


def imagenet_normalised(image: Tensor) -> Tensor:
    """Normalise each channel with scalars, since a CUDA graph cannot copy a tensor of means from the host."""
    return torch.stack([(image[:, i] - mean) / deviation for i, (mean, deviation) in enumerate(IMAGENET)], 1)


def _accept_stored_names(network: Network, state: dict[str, Tensor], prefix: str, *_: Any) -> None:
    for name, stored in network.stored_names().items():
        if prefix + stored in state and prefix + name not in state:
            state[prefix + name] = state.pop(prefix + stored)
