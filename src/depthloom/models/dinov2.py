"""Frozen DINOv2-small features (Oquab et al. 2023), from the Hugging Face hub or a folder."""

import functools
import os

import torch
from torch import Tensor, nn
from torch.nn import functional

from depthloom.errors import InputError, require
from depthloom.models.base import imagenet_normalised

HUB_NAME = "facebook/dinov2-small"
FOLDER_VARIABLE = "DEPTHLOOM_DINOV2"
PATCH, WIDTH = 14, 384
LAYERS = (3, 6, 9, 12)
CHANNELS = WIDTH * len(LAYERS)


def features(image: Tensor, grid: tuple[int, int]) -> Tensor:
    """Return the normalised tokens of `LAYERS` as B×1536×rows×columns of `grid`. `image` is B×3×H×W, from 0 to 1."""
    network = _loaded(os.environ.get(FOLDER_VARIABLE) or HUB_NAME, image.device)
    with torch.no_grad():
        size = (PATCH * grid[0], PATCH * grid[1])
        resized = functional.interpolate(image.float(), size, mode="bilinear", antialias=True)
        layers = network(imagenet_normalised(resized), output_hidden_states=True).hidden_states
        tokens = torch.cat([functional.layer_norm(layers[index][:, 1:], (WIDTH,)) for index in LAYERS], 2)
    return tokens.unflatten(1, grid).permute(0, 3, 1, 2).to(image.dtype)


@functools.lru_cache(2)
def _loaded(source: str, device: torch.device) -> nn.Module:
    transformers = require("transformers", "hub")
    advice = f"download {HUB_NAME} on a machine that reaches huggingface.co, and set {FOLDER_VARIABLE} to its folder."
    try:
        with torch.random.fork_rng(devices=[]):
            network, report = transformers.Dinov2Model.from_pretrained(
                source, use_safetensors=True, output_loading_info=True, dtype=torch.float32
            )
    except (OSError, ValueError, RuntimeError) as error:
        raise InputError(f"this model needs DINOv2, which could not be loaded from {source}; {advice}") from error
    shape = network.config.hidden_size, network.config.num_hidden_layers, network.config.patch_size
    if report["missing_keys"] or shape != (WIDTH, LAYERS[-1], PATCH):
        raise InputError(f"{source} does not hold DINOv2-small; {advice}")
    return network.to(device).eval().requires_grad_(False)
