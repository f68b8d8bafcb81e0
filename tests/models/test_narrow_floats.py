"""Depth never passes through 16 bits. Every comparison is exact, so one rounding fails it on any processor."""

import pytest
import torch
from torch.testing import assert_close

from depthloom import load_model
from depthloom.models.checkpoint import build_model

NARROW_DCGA = {"stem_width": 16, "widths": [8, 8, 8, 8, 10, 16], "depths": [1] * 6, "decoder_widths": [8] * 5}


def with_inputs(name):
    """No head is zero, as that would hide what comes before it."""
    torch.manual_seed(0)
    model = build_model(name, NARROW_DCGA).eval() if name == "dcga" else load_model(name)
    if name == "dcga":
        torch.nn.init.normal_(model.guide.weight)
    depth, image = 80 + 60 * (torch.arange(32) > 13) + torch.rand(1, 1, 24, 32), torch.rand(1, 3, 24, 32)
    if model.job == "upsample":
        step = 4 if name == "atgv" else 3  # at ×4, atgv-lite has nothing to resize between its trunks
        return model, (depth[..., ::step, ::step], image, (24, 32))
    return model, (depth * (torch.rand_like(depth) < 0.3), image)


def may_round(model):
    if model.architecture == "atgv":
        return [*model.trunk, model.heads]
    if model.architecture == "dcga":
        return [model.backbone, model.depth_head.hidden, model.guidance_head.hidden, model.confidence_head.hidden]
    return list(model.trunks().values())


def copied(values, dtype):
    if isinstance(values, tuple):
        return tuple(copied(each, dtype) for each in values)
    return values.to(dtype, copy=True) if torch.is_tensor(values) else values


@pytest.mark.parametrize("gradients", [False, True], ids=["fused", "plain"])
@pytest.mark.parametrize("name", ["dcga", "dcga-lite", "atgv", "atgv-lite", "atgv-lite-denoise"])
def test_autocast_changes_nothing_but_the_hidden_layers(name, gradients):
    """A float32 run, given what those layers answered in bfloat16, asks them the same and ends the same."""
    model, inputs = with_inputs(name)
    calls = {}

    def record_or_replay(layer, asked, answer):
        if layer not in calls:
            first = answer[0] if isinstance(answer, tuple) else answer
            assert first.dtype == torch.bfloat16 or model.job == "denoise"  # which scales its answers by an input
            calls[layer] = copied((asked, answer), torch.float32)
            return answer
        asked_before, answer = calls.pop(layer)
        assert_close(asked, asked_before, atol=0, rtol=0)
        return answer

    for layer in may_round(model):
        layer.register_forward_hook(record_or_replay)
    with torch.set_grad_enabled(gradients):
        with torch.autocast("cpu", torch.bfloat16):
            mixed = model(*inputs)
        assert len(calls) == len(may_round(model)) > 0
        assert_close(mixed, model(*inputs), atol=0, rtol=0)


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
@pytest.mark.parametrize("name", ["dcga-lite", "atgv-lite", "atgv-lite-denoise"])
@torch.no_grad()
def test_narrow_inputs_are_widened_before_any_arithmetic(name, dtype):
    model, inputs = with_inputs(name)
    narrow = copied(inputs, dtype)
    assert_close(model(*narrow), model(*copied(narrow, torch.float32)), atol=0, rtol=0)
