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
    objective = SimpleNamespace(loss=lambda model, batch, recipe, step: {"loss": model(batch["depth"])})
    plan = SimpleNamespace(recipe=SimpleNamespace(precision=precision), objective=objective)
    loss = learner._Loss(plan, torch.nn.Linear(1, 1), torch.device("cpu"))
    assert loss({"depth": torch.ones(1, 1)}, 0)["loss"].dtype == expected
