import runpy
import sys
from pathlib import Path

import narrow
import pytest
import trees

from depthloom import load_model
from depthloom.models.stored import read_card
from depthloom.nn.ranges import convolutions

SHIP = Path(__file__).parents[2] / "scripts/ship.py"


@pytest.mark.parametrize("name", ["dcga-lite", "atgv-lite"])
def test_a_run_writes_ranges_and_shipping_finds_them_again(name, tmp_path, monkeypatch):
    recipe, data = narrow.recipe(name, sources={"rooms": 1.0}, steps=1), trees.sources(tmp_path / "data")
    narrow.train(recipe, data, run := tmp_path / "run")
    for trunk in load_model(run / "model.safetensors").trunks().values():
        assert trunk.ranges.keys() == (convolutions(trunk).keys() if trunk.quantisable else set())

    def limits(path):
        trunks = read_card(path)["ranges"].values()
        return [limit for trunk in trunks for layer in trunk.values() for limit in layer["limits"]]

    def shipped(samples):
        monkeypatch.setattr("depthloom.training.plan.RANGE_SAMPLES", samples)
        monkeypatch.setattr(sys, "argv", ["", str(run), str(data), str(out := tmp_path / "out.safetensors"), "A test."])
        runpy.run_path(str(SHIP), run_name="__main__")
        return limits(out)

    trained = pytest.approx(limits(run / "model.safetensors"), rel=0.03)  # shipping rounds the weights to float16
    assert shipped(recipe.validation_samples) == trained != shipped(5)
