import json

import pytest
import torch
from safetensors.torch import load_file, save_file
from torch import nn

from depthloom import InputError, load_model
from depthloom.models.checkpoint import build_model, save_model, save_ranges
from depthloom.models.stored import read_card
from depthloom.nn.ranges import observing

TINY = {"cell_width": 20, "quarter_width": 8, "widths": [8], "down": [1], "up": [0]}
# As the first release wrote them, with no trunk in their names.
FIRST_LAYERS = """image_stem depth_stem image_shrink depth_shrink embedding backbone quarter_grow quarter_refine grow
refine blend_head guide_head subpixel_head doubt_head nlspn"""


def inputs(model, dtype=torch.float32):
    torch.manual_seed(0)
    depth = (2 + (torch.arange(50) > 20) + 0.01 * torch.rand(2, 1, 37, 50)) * (torch.rand(2, 1, 37, 50) < 0.3)
    depth, image = depth.to(dtype), torch.rand(2, 3, 37, 50).to(dtype)
    return (depth, image) if model.job == "complete" else (depth[..., ::3, ::3], image, (37, 50))


@pytest.mark.parametrize("name", ["dcga-lite", "atgv-lite"])
@torch.no_grad()
def test_every_layer_is_called_and_nothing_that_it_takes_or_gives_is_overwritten(name):
    model, seen = load_model(name), {}
    layers = [each for each in model.modules() if isinstance(each, nn.Conv2d | nn.Linear)]
    for layer in layers:
        layer.register_forward_hook(lambda layer, x, y: seen.update({layer: ((*x, y), (x[0].clone(), y.clone()))}))
    model(*inputs(model))
    assert seen.keys() == set(layers)
    for later, then in seen.values():
        torch.testing.assert_close(later, then, atol=0, rtol=0)


@pytest.mark.parametrize("name", ["dcga-lite", "atgv-lite"])
@pytest.mark.parametrize(("dtype", "answer"), [(torch.float16, torch.float32), (torch.float64, torch.float64)])
@torch.no_grad()
def test_a_model_runs_in_half_and_in_double(name, dtype, answer):
    model = load_model(name)
    expected = model(*inputs(model)).depth
    found = model.to(dtype)(*inputs(model, dtype)).depth
    assert found.dtype == answer
    assert (found / expected - 1).abs().mean() < (1e-3 if dtype == torch.float16 else 1e-5)


def test_the_first_releases_files_and_states_load_and_are_written(tmp_path):
    model = build_model("dcga-lite", TINY)
    flat = {name.removeprefix("trunk."): tensor.contiguous() for name, tensor in model.state_dict().items()}
    assert list(dict.fromkeys(name.partition(".")[0] for name in flat)) == FIRST_LAYERS.split()
    card = {"format": 1, "architecture": "dcga-lite", "config": TINY}
    save_file(flat, tmp_path / "old.safetensors", {"depthloom": json.dumps(card)})
    loaded, other = load_model(tmp_path / "old.safetensors"), build_model("dcga-lite", TINY)
    other.load_state_dict(flat)
    for each in (loaded, other):
        torch.testing.assert_close(each.state_dict(), model.state_dict(), atol=0, rtol=0)
    assert loaded.trunk.ranges == {}
    save_model(loaded, tmp_path / "new.safetensors")
    assert load_file(tmp_path / "new.safetensors").keys() == flat.keys()


@pytest.fixture
def calibrated(tmp_path):
    model, path = build_model("dcga-lite", TINY), tmp_path / "model.safetensors"
    save_model(model, path, half=True, training_data="nothing")
    with observing(model.trunk) as ranges:
        model(*inputs(model))
    model.trunk.ranges = ranges
    return model, path


def test_ranges_join_a_file_and_leave_the_rest_of_it(calibrated):
    model, path = calibrated
    tensors, card = load_file(path), read_card(path)
    save_ranges(model, path)
    assert load_model(path).trunk.ranges == model.trunk.ranges != {}
    assert read_card(path).items() > card.items()
    torch.testing.assert_close(load_file(path), tensors, atol=0, rtol=0)


@pytest.mark.parametrize(
    "change",
    [
        lambda ranges: ranges["trunk"]["grow"]["limits"].pop(),
        lambda ranges: ranges["trunk"]["grow"].update(limits=[float("nan")] * 8),
        lambda ranges: ranges["trunk"].update(nothing=ranges["trunk"]["grow"]),
        lambda ranges: ranges.update(trunk=3),
    ],
)
def test_ranges_that_do_not_fit_are_refused(calibrated, change):
    model, path = calibrated
    save_ranges(model, path)
    card, other = read_card(path), path.with_name("other.safetensors")
    change(card["ranges"])
    save_file(load_file(path), other, {"depthloom": json.dumps(card)})
    with pytest.raises(InputError, match="int8 ranges"):
        load_model(other)
