"""Initialise the encoder of `dcga` from ImageNet classifiers saved as safetensors."""

import math
from collections.abc import Mapping
from pathlib import Path

import torch
from safetensors.torch import load_file
from torch import Tensor
from torch.nn import functional

from depthloom.errors import InputError
from depthloom.io.reading import decoding, existing_file
from depthloom.nn.backbone import STAGE_GRIDS, Backbone

# The name of each layer in `TransformerBlock`, and its name in the official PVT checkpoints.
_PVT_LAYERS = {
    "attention_norm": "norm1",
    "attention.query": "attn.q",
    "attention.key_value": "attn.kv",
    "attention.output": "attn.proj",
    "attention.reduce": "attn.sr",
    "attention.reduce_norm": "attn.norm",
    "mlp_norm": "norm2",
    "mlp.0": "mlp.fc1",
    "mlp.2": "mlp.fc2",
}


def load_resnet(backbone: Backbone, path: Path) -> None:
    """Take `layer1` and `layer2` of a ResNet-34, named as torchvision and timm name them."""
    prefixes = ("layer1.", "layer2.")
    names = {name: name for name in backbone.state_dict() if name.startswith(prefixes) and not _is_counter(name)}
    _take(backbone, names, _read(path), prefixes, f"{path} is not the ResNet-34 that this encoder starts from")


def load_pvt(backbone: Backbone, path: Path) -> None:
    """Take the transformer blocks, position tables and patch embeddings of a PVT-Small (version 1).

    The first patch embedding is not loaded: PVT's takes RGB pixels, but the backbone's takes ResNet features.
    """
    stored = _read(path)
    for stage, side in enumerate(STAGE_GRIDS, 1):
        name = f"pos_embed{stage}"
        if name in stored and stored[name].ndim == 3:
            stored[name] = _position_grid(stored[name], side)
    names = {ours: theirs for ours in backbone.state_dict() if (theirs := _pvt_name(ours))}
    _take(backbone, names, stored, ("block",), f"{path} is not the PVT-Small that this encoder starts from")


def _pvt_name(name: str) -> str | None:
    if not name.startswith("stages."):
        return None
    _, index, *parts = name.split(".")
    stage = int(index) + 1
    match parts:
        case ["positions"]:
            return f"pos_embed{stage}"
        case ["patches" | "patch_norm" as layer, kind] if stage > 1:
            return f"patch_embed{stage}.{'proj' if layer == 'patches' else 'norm'}.{kind}"
        case ["blocks", block, "transformer", *layers, kind]:
            return f"block{stage}.{block}.{_PVT_LAYERS['.'.join(layers)]}.{kind}"
    return None


def _position_grid(table: Tensor, side: int) -> Tensor:
    """Resize a 1×N×C position embedding to 1×C×side×side, dropping the leading class token if there is one."""
    stored_side = math.isqrt(table.shape[1])
    grid = table[:, -(stored_side**2) :].unflatten(1, (stored_side, stored_side)).permute(0, 3, 1, 2)
    return functional.interpolate(grid.float(), (side, side), mode="bilinear")


def _is_counter(name: str) -> bool:
    return name.endswith("num_batches_tracked")


def _read(path: Path) -> dict[str, Tensor]:
    with decoding(path, "safetensors weights"):
        return load_file(existing_file(path))


def _take(
    backbone: Backbone, names: Mapping[str, str], stored: Mapping[str, Tensor], whole: tuple[str, ...], refusal: str
) -> None:
    """Copy all the `stored` tensors that `names` maps, or none. An unused one with a prefix in `whole` is an error."""
    state = backbone.state_dict()
    for ours, theirs in names.items():
        if theirs not in stored:
            raise InputError(f"{refusal}: it has no {theirs}.")
        if stored[theirs].shape != state[ours].shape:
            raise InputError(f"{refusal}: {theirs} is {list(stored[theirs].shape)}, not {list(state[ours].shape)}.")
    for theirs in sorted(stored.keys() - set(names.values())):
        if theirs.startswith(whole) and not _is_counter(theirs):
            raise InputError(f"{refusal}: the encoder has no place for its {theirs}.")
    with torch.no_grad():
        for ours, theirs in names.items():
            state[ours].copy_(stored[theirs])
