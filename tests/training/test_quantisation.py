import narrow
import pytest

from depthloom import load_model
from depthloom.nn.ranges import convolutions
from depthloom.training.loop import train
from depthloom.training.quantisation import write_ranges


@pytest.mark.parametrize("name", ["dcga-lite", "atgv-lite"])
def test_a_run_writes_ranges_and_they_can_be_found_again(name, tmp_path):
    recipe, path = narrow.recipe(name, sources={"rooms": 1.0}, steps=1), tmp_path / "model.safetensors"
    train(recipe, None, tmp_path, cpu=True)
    for trunk in load_model(path).trunks().values():
        assert trunk.ranges.keys() == (convolutions(trunk).keys() if trunk.quantisable else set())
    written = path.read_bytes()
    write_ranges(path, recipe, None, 5)
    assert path.read_bytes() != written
    write_ranges(path, recipe, None, recipe.validation_samples)
    assert path.read_bytes() == written
