import json

import pytest
import torch
from safetensors.torch import load_file, save_file

from depthloom import InputError, load_model
from depthloom.models.checkpoint import build_model, save_model
from depthloom.models.stored import read_card


@pytest.fixture
def saved(tmp_path):
    model = build_model("atgv", {"layers": 3, "width": 4})
    save_model(model, tmp_path / "modèle.safetensors", training_data="nothing")
    return model, tmp_path / "modèle.safetensors"


def test_one_file_rebuilds_the_model_without_touching_the_random_state(saved):
    model, path = saved
    state = torch.get_rng_state()
    loaded = load_model(path)
    assert torch.equal(state, torch.get_rng_state())
    assert (loaded.config, loaded.training) == (model.config, False)
    torch.testing.assert_close(loaded.state_dict(), model.state_dict(), rtol=0, atol=0)
    assert read_card(path)["training_data"] == "nothing"


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda tensors, card: tensors.pop("heads.bias"), "heads.bias"),
        (lambda tensors, card: tensors["heads.bias"].fill_(torch.nan), "not finite"),
        (lambda tensors, card: card.update(format=99), "upgrade"),
        (lambda tensors, card: card.update(architecture="os"), "no architecture"),
        (lambda tensors, card: card["config"].update(colour=1), "colour"),
        (lambda tensors, card: card.clear(), "not a depthloom weights file"),
    ],
)
def test_loading_is_strict(saved, change, message):
    tensors, card = load_file(saved[1]), read_card(saved[1])
    change(tensors, card)
    other = saved[1].with_name("other.safetensors")
    save_file(tensors, other, {"depthloom": json.dumps(card)})
    with pytest.raises(InputError, match=message):
        load_model(other)


def test_truncated_and_pickled_files_are_refused(saved):
    model, path = saved
    for spoil in (lambda: path.write_bytes(path.read_bytes()[:-40]), lambda: torch.save(model.state_dict(), path)):
        spoil()
        with pytest.raises(InputError, match="damaged"):
            load_model(path)
