import math

import pytest
import torch
from torch.testing import assert_close

from depthloom.ops.propagate import propagate, sample

PADDINGS = ["zeros", "border"]
SIZES = [(1, 1), (1, 9), (7, 1), (13, 37)]


def problem(height, width, dtype=torch.float32, batch=2):
    torch.manual_seed(0)
    depth = 1 + torch.rand(batch, 1, height, width, dtype=dtype)
    # Whole offsets are kinks, where rounding would choose the gradient.
    offsets = torch.randint(-4, 4, (batch, 8, 2, height, width)).to(dtype)
    offsets += 0.05 + 0.9 * torch.rand_like(offsets)
    affinity = 0.1 * torch.randn(batch, 8, height, width, dtype=dtype)
    measured = 3 * torch.rand_like(depth) * (torch.rand_like(depth) < 0.2)
    return depth, offsets, affinity, measured


def value_and_gradients(function, *inputs):
    inputs = [tensor.clone().requires_grad_() for tensor in inputs]
    result = function(*inputs)
    direction = torch.randn(result.shape, generator=torch.Generator().manual_seed(1))
    return result, *torch.autograd.grad(result, inputs, direction)


def bilinear(values, x, y, padding):
    total = 0.0
    for row in (math.floor(y), math.floor(y) + 1):
        for column in (math.floor(x), math.floor(x) + 1):
            nearest = min(max(row, 0), len(values) - 1), min(max(column, 0), len(values[0]) - 1)
            if padding == "border" or nearest == (row, column):
                total += (1 - abs(x - column)) * (1 - abs(y - row)) * values[nearest[0]][nearest[1]]
    return total


@pytest.mark.parametrize("padding", PADDINGS)
def test_the_definition_matches_a_direct_loop(padding):
    depth, offsets, affinity, measured = problem(5, 6, torch.float64, batch=1)
    values = depth[0, 0]
    for _ in range(3):
        before = torch.where(measured[0, 0] > 0, measured[0, 0], values).tolist()
        values = torch.empty_like(values)
        for y in range(5):
            for x in range(6):
                shares = affinity[0, :, y, x].tolist()
                reads = [bilinear(before, x + dx, y + dy, padding) for dx, dy in offsets[0, :, :, y, x].tolist()]
                values[y, x] = (1 - sum(shares)) * before[y][x] + sum(a * d for a, d in zip(shares, reads, strict=True))
    assert_close(propagate.__wrapped__(depth, offsets, affinity, 3, padding, measured)[0, 0], values)


@pytest.mark.parametrize("padding", PADDINGS)
@pytest.mark.parametrize("size", SIZES)
@pytest.mark.parametrize("keep", [False, True])
def test_fused_propagation_gives_the_plain_values_and_gradients(padding, size, keep):
    *inputs, measured = problem(*size)
    options = 4, padding, measured if keep else None
    fused = value_and_gradients(lambda *tensors: propagate(*tensors, *options), *inputs)
    plain = value_and_gradients(lambda *tensors: propagate.__wrapped__(*tensors, *options), *inputs)
    assert fused[0].grad_fn.name() == "_PropagateBackward"
    assert_close(fused, plain, atol=5e-5, rtol=1e-4)
    assert_close(propagate(*inputs, *options), fused[0], atol=0, rtol=0)


@pytest.mark.parametrize("padding", PADDINGS)
@pytest.mark.parametrize("size", SIZES)
def test_fused_sampling_gives_the_plain_values_and_gradients(padding, size):
    values, offsets, _, _ = problem(*size)
    fused = value_and_gradients(lambda tensor: sample(tensor, offsets, padding), values)
    plain = value_and_gradients(lambda tensor: sample.__wrapped__(tensor, offsets, padding), values)
    assert fused[0].grad_fn.name() == "_SampleBackward"
    assert_close(fused, plain, atol=5e-5, rtol=1e-4)


def test_sampling_differentiates_its_offsets_when_asked():
    inputs = problem(5, 6)[:2]
    assert_close(
        value_and_gradients(lambda *tensors: sample(*tensors, "zeros"), *inputs),
        value_and_gradients(lambda *tensors: sample.__wrapped__(*tensors, "zeros"), *inputs),
    )


def test_channels_last_inputs_give_the_same_result():
    depth, offsets, affinity, _ = problem(6, 7)
    strided = offsets.flatten(1, 2).contiguous(memory_format=torch.channels_last).unflatten(1, (8, 2))
    result = propagate(depth, strided, affinity.contiguous(memory_format=torch.channels_last), 2, "border")
    assert torch.equal(result, propagate(depth, offsets, affinity, 2, "border"))


@pytest.mark.parametrize("padding", PADDINGS)
@pytest.mark.parametrize("wild", [math.nan, math.inf, -math.inf, 1e30])
def test_a_wild_offset_stays_inside_the_map(padding, wild):
    depth, offsets, affinity, _ = problem(6, 7)
    offsets[:, ::2] = wild
    results = value_and_gradients(lambda *tensors: propagate(*tensors, 2, padding), depth, offsets, affinity)
    assert all(result.isfinite().all() for result in results)


def test_mismatched_shapes_are_refused():
    depth, offsets, affinity, _ = problem(6, 7)
    with pytest.raises(ValueError, match="affinity has shape"):
        propagate(depth, offsets, affinity[..., :-1], 1, "zeros")
