"""The sums over tokens in Galerkin attention, in Triton: the context is read once, and K and V are never stored."""

import torch
import triton
import triton.language as tl
from torch import Tensor
from torch.nn import functional

TILE_TOKENS = 32
TILES_A_PROGRAM = 16
# The shortest side that `tl.dot` takes.
MIN_SIDE = 16


@torch.library.custom_op("depthloom::galerkin_moments", mutates_args=())
def moments_triton(context: Tensor, projection: Tensor, heads: int, epsilon: float) -> tuple[Tensor, Tensor]:
    """mean(kvᵀ) as B×heads×w×w, and mean(k), mean(v) as B×2×heads×w, of the normalised keys and values.

    `context` is B×N×C, and `projection` (2C×C) gives keys, then values, that are centred in each head.
    """
    batch, tokens, channels = context.shape
    width = channels // heads
    # Triton needs sizes that are powers of two, so pad each axis with zeros, which change no sum.
    all_heads, all_channels = triton.next_power_of_2(heads), max(triton.next_power_of_2(channels), MIN_SIDE)
    all_width = max(triton.next_power_of_2(width), MIN_SIDE // all_heads)
    padding = (0, all_width - width, 0, all_heads - heads, 0, 0, 0, all_channels - channels)
    matrices = functional.pad(projection.float().T.reshape(channels, 2, heads, width), padding).contiguous()
    # Each program writes its own sums: atomic additions would change the result from run to run.
    programs = triton.cdiv(tokens, TILE_TOKENS * TILES_A_PROGRAM)
    products = matrices.new_empty(batch, programs, all_heads, all_width, all_width)
    sums = matrices.new_empty(batch, programs, 2, all_heads, all_width)
    sizes = channels, width, all_channels, all_heads, all_width, TILE_TOKENS, TILES_A_PROGRAM
    with torch.cuda.device_of(context):
        _sums[programs, batch](context.contiguous(), matrices, products, sums, tokens, epsilon, *sizes, num_warps=8)
    return products[..., :heads, :width, :width].sum(1) / tokens, sums[..., :heads, :width].sum(1) / tokens


@moments_triton.register_fake
def _empty_moments(context: Tensor, projection: Tensor, heads: int, epsilon: float) -> tuple[Tensor, Tensor]:
    batch, width = context.shape[0], context.shape[2] // heads
    return context.new_empty(batch, heads, width, width).float(), context.new_empty(batch, 2, heads, width).float()


@triton.jit
def _normalised(
    tile: tl.tensor,
    matrix: tl.tensor,
    epsilon: float,
    width: tl.constexpr,
    all_heads: tl.constexpr,
    all_width: tl.constexpr,
) -> tl.tensor:
    centred = tl.reshape(tl.dot(tile, matrix, input_precision="ieee"), (tile.shape[0], all_heads, all_width))
    scale = tl.rsqrt(tl.sum(centred * centred, 2) / width + epsilon)
    return tl.reshape(centred * scale[:, :, None], (tile.shape[0], all_heads * all_width))


@triton.jit
def _sums(
    context: tl.tensor,
    matrices: tl.tensor,
    products: tl.tensor,
    sums: tl.tensor,
    tokens: int,
    epsilon: float,
    channels: tl.constexpr,
    width: tl.constexpr,
    all_channels: tl.constexpr,
    all_heads: tl.constexpr,
    all_width: tl.constexpr,
    tile_tokens: tl.constexpr,
    tiles: tl.constexpr,
) -> None:
    side: tl.constexpr = all_heads * all_width
    program, image = tl.program_id(0), tl.program_id(1).to(tl.int64)
    channel, feature = tl.arange(0, all_channels), tl.arange(0, side)
    matrix = matrices + channel[:, None] * 2 * side + feature[None, :]
    to_key, to_value = tl.load(matrix), tl.load(matrix + side)
    product = tl.zeros((side, side), tl.float32)
    key_sum, value_sum = tl.zeros((side,), tl.float32), tl.zeros((side,), tl.float32)
    for index in range(tiles):
        token = (program * tiles + index) * tile_tokens + tl.arange(0, tile_tokens)[:, None]
        # Tokens past the end load as zeros, whose keys and values are zeros and add nothing to the sums.
        at = (image * tokens + token) * channels + channel[None, :]
        live = (token < tokens) & (channel[None, :] < channels)
        tile = tl.load(context + at, live, 0.0).to(tl.float32)
        key = _normalised(tile, to_key, epsilon, width, all_heads, all_width)
        value = _normalised(tile, to_value, epsilon, width, all_heads, all_width)
        product = tl.dot(tl.trans(key), value, product, input_precision="ieee")
        key_sum += tl.sum(key, 0)
        value_sum += tl.sum(value, 0)
    first = (image * tl.num_programs(0) + program) * side
    same_head = feature[:, None] // all_width == feature[None, :] // all_width
    tl.store(products + (first + feature[:, None]) * all_width + feature[None, :] % all_width, product, same_head)
    tl.store(sums + 2 * first + feature, key_sum)
    tl.store(sums + 2 * first + side + feature, value_sum)
