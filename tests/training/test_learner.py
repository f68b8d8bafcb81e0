from types import SimpleNamespace

import pytest
import torch

from depthloom.training import learner


@pytest.mark.parametrize(
    ("precision", "hardware", "expected"),
    [
        ("float32", True, torch.float32),
        ("auto", False, torch.float32),
        ("auto", True, torch.bfloat16),
        ("bfloat16", False, torch.bfloat16),
    ],
)
def test_layers_train_in_the_recipes_precision(precision, hardware, expected, monkeypatch):
    monkeypatch.setattr(learner, "has_bfloat16", lambda device: hardware)
    plan = SimpleNamespace(recipe=SimpleNamespace(precision=precision))
    plan.loss = lambda model, batch, step: {"loss": model(batch["depth"])}
    loss = learner._Loss(plan, torch.nn.Linear(1, 1))
    assert loss({"depth": torch.ones(1, 1)}, 0)["loss"].dtype == expected
