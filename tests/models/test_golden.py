"""Pins the shipped weights, and with them what each stored architecture computes.

After training a shipped model anew, run this file as a script to rewrite `golden.json`.
"""

import json
from pathlib import Path

import numpy as np
import pytest

from depthloom import InputError, complete, denoise, load_model, upsample
from depthloom.models import CHECKOUT_ONLY, shipped_names, weights_path
from depthloom.models.stored import read_card

GOLDEN = Path(__file__).with_name("golden.json")
RELEASED = GOLDEN.with_name("released")  # shapes that earlier releases shipped, with the outputs that they gave
NAMES = [*shipped_names(), *CHECKOUT_ONLY]


def outputs(name):
    y, x = np.indices((48, 64))
    disc = (x - 36) ** 2 + (y - 20) ** 2 < 200
    ripple = (x * 37 + y * y * 11) % 23 - 11
    depth = np.where(disc, 70, 110 + x - y / 2) + ripple / 8
    image = np.dstack((disc * 120 + 40, 3 * x, 100 + 4 * ripple)).astype(np.uint8)
    if load_model(name).job == "complete":
        result = complete(depth * ((x * 7 + y * 13) % 41 == 0), image, model=name)
    elif load_model(name).job == "denoise":
        result = denoise(depth, image, model=name)
    else:
        factor = getattr(load_model(name).config, "factor", 4)
        result = upsample(depth[1::factor, 1::factor], image, model=name)
    layers = {"depth": result.depth, "uncertainty": result.uncertainty}
    return {key: layer[3::9, 2::12].ravel().tolist() for key, layer in layers.items() if layer is not None}


@pytest.mark.parametrize("name", NAMES)
def test_shipped_weights_give_their_golden_outputs(name):
    try:
        found = outputs(name)
    except InputError as error:
        if "DINOv2, which could not be loaded" not in str(error):
            raise
        pytest.skip("DINOv2 is not to be had")
    for key, expected in json.loads(GOLDEN.read_text())[name].items():
        np.testing.assert_allclose(found[key], expected, rtol=2e-4 if key == "depth" else 5e-3)
    assert weights_path(name).stat().st_size < 8e6
    assert {"recipe", "training_data", "scores"} <= read_card(weights_path(name)).keys()


@pytest.mark.parametrize(("name", "expected"), json.loads((RELEASED / "golden.json").read_text()).items())
def test_weights_of_earlier_shapes_give_what_they_gave(name, expected):
    found = outputs(RELEASED / f"{name}.safetensors")
    for key in expected:
        np.testing.assert_allclose(found[key], expected[key], rtol=2e-4 if key == "depth" else 5e-3)


if __name__ == "__main__":
    rounded = {name: {key: [round(v, 5) for v in values] for key, values in outputs(name).items()} for name in NAMES}
    GOLDEN.write_text(json.dumps(rounded) + "\n")
