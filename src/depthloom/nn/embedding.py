"""The RGBD embedding of DCGA, and the plain stem that its ablation uses instead."""

import torch
from torch import Tensor, nn

from depthloom.ops.galerkin import Projections, attend, galerkin

HEADS = 4


class GalerkinAttention(nn.Module):
    """out = y + FFN(z + y), where z attends from the pixels of y to those of a context.

    `fused` runs the query, key and value projections in one kernel: faster at full size, but it bypasses their hooks.
    Keys and values are only averaged, so they may come from every `context_stride`th row and column.
    """

    context_stride = 1

    def __init__(self, width: int, fused: bool = True) -> None:
        super().__init__()
        self.fused = fused
        self.query, self.key, self.value = (nn.Linear(width, width, bias=False) for _ in range(3))
        self.key_gain, self.value_gain = (nn.Parameter(torch.ones(HEADS, width // HEADS)) for _ in range(2))
        self.key_bias, self.value_bias = (nn.Parameter(torch.zeros(HEADS, width // HEADS)) for _ in range(2))
        self.feed_forward = nn.Sequential(nn.Conv2d(width, width, 1), nn.GELU(), nn.Conv2d(width, width, 1))

    def projections(self) -> Projections:
        matrices = (self.query.weight, self.key.weight, self.value.weight)
        return Projections(*matrices, self.key_gain, self.key_bias, self.value_gain, self.value_bias)

    def forward(self, target: Tensor, context: Tensor) -> Tensor:
        """`target` and `context` are B×C×H×W."""
        pixels, step = target.permute(0, 2, 3, 1), self.context_stride
        context = context[..., ::step, ::step] if step > 1 else context
        queries, keys = pixels.flatten(1, 2), context.permute(0, 2, 3, 1).flatten(1, 2)
        if self.fused:
            attended = galerkin(queries, keys, self.projections())
        else:
            attended = attend(self.query(queries), self.key(keys), self.value(keys), self.projections())
        return target + self.feed_forward(target + attended.reshape(pixels.shape).permute(0, 3, 1, 2))


class GalerkinEmbedding(nn.Module):
    """Depth features attend to image features, then their concatenation attends to itself. Gives `width` channels."""

    def __init__(
        self, image_channels: int, depth_channels: int, width: int, stride: int = 1, fused: bool = True
    ) -> None:
        super().__init__()
        self.image = nn.Conv2d(image_channels, width // 2, 3, stride, 1)
        self.depth = nn.Conv2d(depth_channels, width // 2, 3, stride, 1)
        self.cross_attention = GalerkinAttention(width // 2, fused)
        self.self_attention = GalerkinAttention(width, fused)

    def forward(self, image: Tensor, depth: Tensor) -> Tensor:
        colour = self.image(image).relu()
        joined = torch.cat((self.cross_attention(self.depth(depth).relu(), colour), colour), 1)
        return self.self_attention(joined, joined)


class PlainEmbedding(nn.Module):
    """CompletionFormer's original embedding, which has convolutions and no attention."""

    def __init__(self, image_channels: int, depth_channels: int, width: int, stride: int = 1) -> None:
        super().__init__()
        self.image = nn.Conv2d(image_channels, width - width // 4, 3, stride, 1)
        self.depth = nn.Conv2d(depth_channels, width // 4, 3, stride, 1)
        self.fuse = nn.Conv2d(width, width, 3, 1, 1)

    def forward(self, image: Tensor, depth: Tensor) -> Tensor:
        return self.fuse(torch.cat((self.image(image), self.depth(depth)), 1).relu()).relu()
