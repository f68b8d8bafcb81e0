import pytest
import torch
from torch.testing import assert_close

from depthloom.ops.galerkin import Projections, _fold, _Moments, galerkin, galerkin_folded, galerkin_plain


def problem(tokens, channels=32, dtype=torch.float32):
    torch.manual_seed(0)
    target, context = torch.rand(2, 2, tokens, channels, dtype=dtype)
    matrices = torch.randn(3, channels, channels, dtype=dtype) / channels**0.5
    return target, context, Projections(*matrices, *torch.randn(4, 4, channels // 4, dtype=dtype))


def value_and_gradients(function, target, context, weights, autocast=False):
    inputs = [tensor.clone().requires_grad_() for tensor in (target, context, *weights)]
    with torch.autocast("cpu", torch.bfloat16, autocast):
        result = function(*inputs[:2], Projections(*inputs[2:]))
    direction = torch.randn(result.shape, generator=torch.Generator().manual_seed(1))
    return result, *torch.autograd.grad(result, inputs, direction.to(result.dtype))


def worst_error(results, references):
    return max(((a - b).norm() / b.norm()).item() for a, b in zip(results, references, strict=True))


def test_the_definition_matches_the_formula():
    target, context, weights = problem(11, dtype=torch.float64)

    def norm(x):
        return (x - x.mean(1, keepdim=True)) / (x.var(1, correction=0, keepdim=True) + 1e-5).sqrt()

    result = galerkin_plain(target[:, :7], context, weights)
    for image in range(2):
        for head in range(4):
            rows = slice(8 * head, 8 * head + 8)
            q = target[image, :7] @ weights.query[rows].T
            k = norm(context[image] @ weights.key[rows].T) * weights.key_gain[head] + weights.key_bias[head]
            v = norm(context[image] @ weights.value[rows].T) * weights.value_gain[head] + weights.value_bias[head]
            assert_close(result[image, :, rows], (q @ k.T) @ v / 11)


@pytest.mark.parametrize("tokens", [1, 50, 2500])
@pytest.mark.parametrize("channels", [16, 24, 64])
def test_folding_gives_the_plain_values_and_gradients(tokens, channels):
    inputs = problem(tokens, channels)
    plain = value_and_gradients(galerkin_plain, *inputs)
    assert worst_error(value_and_gradients(galerkin, *inputs), plain) < 2e-5
    assert worst_error([galerkin(*inputs)], plain[:1]) < 2e-5
    assert worst_error([galerkin_folded(*inputs)], plain[:1]) < 2e-5


@pytest.mark.parametrize("tokens", [1, 15, 129, 1024, 1025])
@pytest.mark.parametrize("channels", [8, 20, 64])
def test_the_kernel_takes_one_strided_frame_of_any_length(tokens, channels):
    target, context, weights = problem(2 * tokens, channels)
    inputs = target[:1, :7], context[:1, ::2], weights
    assert worst_error([galerkin(*inputs)], [galerkin_plain(*inputs)]) < 1e-4


def test_folding_in_bfloat16_is_as_accurate_as_the_definition():
    inputs = problem(2500)
    exact = value_and_gradients(galerkin_plain, *inputs)
    allowed = 2 * worst_error(value_and_gradients(galerkin_plain, *inputs, autocast=True), exact)
    assert worst_error(value_and_gradients(galerkin, *inputs, autocast=True), exact) < allowed < 0.05
    with torch.autocast("cpu", torch.bfloat16):
        assert worst_error([galerkin(*inputs)], exact[:1]) < 0.01
        assert worst_error([galerkin_folded(*inputs)], exact[:1]) < 0.01


def test_the_moments_are_summed_and_folded_in_float32_under_autocast():
    _, context, weights = problem(50)
    with torch.autocast("cpu", torch.bfloat16):
        products, means = _Moments.apply(context.repeat(1, 1, 2).mT.bfloat16(), 4, 50)
        folded = _fold(products, means, weights)
    assert products.dtype == means.dtype == torch.float32
    assert_close(folded, _fold(products, means, weights), atol=0, rtol=0)


def test_an_empty_context_gives_finite_values_and_gradients():
    target, context, weights = problem(20)
    assert all(result.isfinite().all() for result in value_and_gradients(galerkin, target, 0 * context, weights))
