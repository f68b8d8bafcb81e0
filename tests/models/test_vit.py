import sys

import narrow
import numpy as np
import pytest
import torch

from depthloom import InputError, complete
from depthloom.models.checkpoint import build_model
from depthloom.training.plan import Start, make_plan

DEPTH = np.diag(np.linspace(2, 5, 40))


def test_training_starts_from_the_plain_models_answers_and_stores_no_dinov2(random_dinov2, monkeypatch):
    monkeypatch.setenv("DEPTHLOOM_DINOV2", str(random_dinov2))
    grown = make_plan(narrow.recipe("dcga-vit", sources={"rooms": 1}), None, Start()).model.eval()
    image = np.random.default_rng(0).random((40, 40, 3))
    np.testing.assert_allclose(complete(DEPTH, image, model=grown).depth, complete(DEPTH, image).depth, rtol=1e-5)
    assert sum(weight.numel() for weight in grown.state_dict().values()) < 4e6


@pytest.mark.parametrize("size", [(1, 1), (2, 900), (37, 51), (700, 900)])
def test_tokens_are_bounded_at_any_size(size, random_dinov2, monkeypatch):
    monkeypatch.setenv("DEPTHLOOM_DINOV2", str(random_dinov2))
    (tokens,) = build_model("dcga-vit", {"most_tokens": 100}).context(torch.zeros(1, 3, *size))
    assert 1 <= tokens[0, 0].numel() <= 110


def test_without_dinov2_the_error_says_what_to_do(tmp_path, monkeypatch):
    monkeypatch.setenv("DEPTHLOOM_DINOV2", str(tmp_path))
    with pytest.raises(InputError, match="set DEPTHLOOM_DINOV2 to its folder"):
        complete(DEPTH, model=build_model("dcga-vit", {}))
    monkeypatch.setitem(sys.modules, "transformers", None)
    with pytest.raises(InputError, match="'hub' extra"):
        complete(DEPTH, model=build_model("dcga-vit", {}))
