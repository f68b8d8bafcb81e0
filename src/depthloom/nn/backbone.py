"""The encoder-decoder of CompletionFormer (Zhang et al. 2023): convolutions and a pyramid transformer side by side."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

STAGE_HEADS = (1, 2, 5, 8)
STAGE_MLP_RATIOS = (8, 8, 4, 4)
STAGE_REDUCTIONS = (8, 4, 2, 1)
STAGE_GRIDS = (56, 28, 14, 7)  # the side of each stage's position embedding, for a 224×224 ImageNet image
DECODER_GATE_RATIOS = (16, 8, 4, 4, 4)


def conv_bn_relu(inputs: int, outputs: int) -> nn.Sequential:
    return nn.Sequential(nn.Conv2d(inputs, outputs, 3, 1, 1, bias=False), nn.BatchNorm2d(outputs), nn.ReLU(True))


class ResidualBlock(nn.Module):
    """ResNet's basic block. The layers keep ResNet's names, so that ImageNet weights load into them."""

    def __init__(self, inputs: int, width: int, stride: int = 1) -> None:
        super().__init__()
        self.conv1, self.bn1 = nn.Conv2d(inputs, width, 3, stride, 1, bias=False), nn.BatchNorm2d(width)
        self.conv2, self.bn2 = nn.Conv2d(width, width, 3, 1, 1, bias=False), nn.BatchNorm2d(width)
        self.downsample: nn.Module = nn.Identity()
        if stride != 1 or inputs != width:
            self.downsample = nn.Sequential(nn.Conv2d(inputs, width, 1, stride, bias=False), nn.BatchNorm2d(width))

    def branch(self, features: Tensor) -> Tensor:
        return self.bn2(self.conv2(self.bn1(self.conv1(features)).relu_()))

    def forward(self, features: Tensor) -> Tensor:
        return (self.branch(features) + self.downsample(features)).relu_()


class CbamBlock(ResidualBlock):
    """A residual block with CBAM attention: the residual branch is gated by channel, then by position."""

    def __init__(self, width: int, ratio: int) -> None:
        super().__init__(width, width)
        hidden = max(width // ratio, 1)
        self.channel_gate = nn.Sequential(
            nn.Conv2d(width, hidden, 1, bias=False), nn.ReLU(), nn.Conv2d(hidden, width, 1, bias=False)
        )
        self.spatial_gate = nn.Conv2d(2, 1, 7, 1, 3, bias=False)

    def branch(self, features: Tensor) -> Tensor:
        features = super().branch(features)
        mean, peak = features.mean((2, 3), keepdim=True), features.amax((2, 3), keepdim=True)
        features = features * (self.channel_gate(mean) + self.channel_gate(peak)).sigmoid()
        pooled = torch.cat((features.mean(1, keepdim=True), features.amax(1, keepdim=True)), 1)
        return features * self.spatial_gate(pooled).sigmoid()


class ReducedAttention(nn.Module):
    """Softmax attention whose keys and values come from a grid `reduction` times coarser. Works on B×H×W×C."""

    def __init__(self, width: int, heads: int, reduction: int) -> None:
        super().__init__()
        self.heads = heads
        self.query, self.key_value = nn.Linear(width, width), nn.Linear(width, 2 * width)
        self.output = nn.Linear(width, width)
        self.reduce = nn.Conv2d(width, width, reduction, reduction) if reduction > 1 else nn.Identity()
        self.reduce_norm = nn.LayerNorm(width) if reduction > 1 else nn.Identity()

    def forward(self, tokens: Tensor) -> Tensor:
        coarse = self.reduce_norm(self.reduce(tokens.permute(0, 3, 1, 2)).permute(0, 2, 3, 1))
        query, key, value = (
            part.flatten(1, 2).unflatten(2, (self.heads, -1)).transpose(1, 2)
            for part in (self.query(tokens), *self.key_value(coarse).chunk(2, -1))
        )
        attended = functional.scaled_dot_product_attention(query, key, value)
        return self.output(attended.transpose(1, 2).reshape(tokens.shape))


class TransformerBlock(nn.Module):
    def __init__(self, width: int, stage: int, drop_path: float) -> None:
        super().__init__()
        self.drop_path = drop_path
        self.attention_norm, self.mlp_norm = nn.LayerNorm(width, eps=1e-6), nn.LayerNorm(width, eps=1e-6)
        self.attention = ReducedAttention(width, STAGE_HEADS[stage], STAGE_REDUCTIONS[stage])
        hidden = width * STAGE_MLP_RATIOS[stage]
        self.mlp = nn.Sequential(nn.Linear(width, hidden), nn.GELU(), nn.Linear(hidden, width))
        for layer in self.modules():
            if isinstance(layer, nn.Linear):
                nn.init.normal_(layer.weight, std=0.02)
                nn.init.zeros_(layer.bias)

    def forward(self, features: Tensor) -> Tensor:
        tokens = features.permute(0, 2, 3, 1)
        tokens = tokens + self._stochastic_depth(self.attention(self.attention_norm(tokens)))
        tokens = tokens + self._stochastic_depth(self.mlp(self.mlp_norm(tokens)))
        return tokens.permute(0, 3, 1, 2)

    def _stochastic_depth(self, branch: Tensor) -> Tensor:
        """In training, zero `branch` for each sample with probability `self.drop_path`."""
        return branch * functional.dropout(branch.new_ones(len(branch), 1, 1, 1), self.drop_path, self.training)


class JointBlock(nn.Module):
    def __init__(self, width: int, stage: int, drop_path: float) -> None:
        super().__init__()
        self.transformer, self.convolution = TransformerBlock(width, stage, drop_path), CbamBlock(width, 16)
        self.fuse = nn.Conv2d(2 * width, width, 3, 1, 1, bias=False)

    def forward(self, features: Tensor) -> Tensor:
        return self.fuse(torch.cat((self.transformer(features), self.convolution(features)), 1))


class JointStage(nn.Module):
    """Halve the resolution, add the position embedding, and run one `JointBlock` for each rate in `drop_paths`."""

    def __init__(self, inputs: int, width: int, stage: int, drop_paths: Sequence[float]) -> None:
        super().__init__()
        self.patches, self.patch_norm = nn.Conv2d(inputs, width, 2, 2), nn.LayerNorm(width)
        self.positions = nn.Parameter(0.02 * torch.randn(1, width, STAGE_GRIDS[stage], STAGE_GRIDS[stage]))
        self.blocks = nn.Sequential(*(JointBlock(width, stage, rate) for rate in drop_paths))

    def forward(self, features: Tensor) -> Tensor:
        patches = self.patch_norm(self.patches(features).permute(0, 2, 3, 1)).permute(0, 3, 1, 2)
        return self.blocks(patches + functional.interpolate(self.positions, patches.shape[2:], mode="bilinear"))


class Backbone(nn.Module):
    """Six encoder levels, from full size to 1/32, and five decoder levels back.

    `widths` and `depths` describe the two ResNet levels, then the four `JointStage`s. The output has the input's size
    and `output_width` channels: the last decoder level's, concatenated with the first encoder level's.
    """

    SMALLEST_SIDE = 64  # at 1/32 of this size, batch normalisation still has more than one value per channel

    def __init__(
        self, inputs: int, widths: Sequence[int], depths: Sequence[int], decoder_widths: Sequence[int], drop_path: float
    ) -> None:
        super().__init__()
        self.layer1 = _residual_layer(inputs, widths[0], depths[0], stride=1)
        self.layer2 = _residual_layer(widths[0], widths[1], depths[1], stride=2)
        rates = torch.linspace(0, drop_path, sum(depths[2:]), device="cpu").split(list(depths[2:]))
        self.stages = nn.ModuleList(
            JointStage(widths[stage + 1], widths[stage + 2], stage, rates[stage].tolist()) for stage in range(4)
        )
        self.decoder = nn.ModuleList()
        self.output_width = widths[-1]
        for width, skip_width, ratio in zip(decoder_widths, widths[-2::-1], DECODER_GATE_RATIOS, strict=True):
            enlarge = nn.ConvTranspose2d(self.output_width, width, 3, 2, 1, output_padding=1, bias=False)
            self.decoder.append(nn.Sequential(enlarge, nn.BatchNorm2d(width), nn.ReLU(True), CbamBlock(width, ratio)))
            self.output_width = width + skip_width

    def forward(self, features: Tensor) -> Tensor:
        skips = []
        for level in (self.layer1, self.layer2, *self.stages):
            features = level(features)
            skips.append(features)
        for level, skip in zip(self.decoder, skips[-2::-1], strict=True):
            enlarged = functional.interpolate(level(features), skip.shape[2:], mode="bilinear", align_corners=True)
            features = torch.cat((enlarged, skip), 1)
        return features


def _residual_layer(inputs: int, width: int, depth: int, stride: int) -> nn.Sequential:
    return nn.Sequential(ResidualBlock(inputs, width, stride), *(ResidualBlock(width, width) for _ in range(depth - 1)))
