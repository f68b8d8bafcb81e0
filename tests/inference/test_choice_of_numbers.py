"""Which numbers each `precision` gets. The processor's bfloat16 is pretended, so both kinds are tested on either."""

import numpy as np
import pytest
import torch
from torch import nn

from depthloom import upsample
from depthloom.inference import runner
from depthloom.models.base import Network
from depthloom.nn.trunk import Trunk

SMALL, LARGE = (100, 100), (1000, 1000)


class Probe(Trunk):
    def __init__(self):
        super().__init__()
        self.layer = nn.Conv2d(1, 1, 1)

    def forward(self, maps):
        self.ran_in = self.layer(maps).dtype
        return (maps,)


class Mixed(Network):
    mixed_precision = True


@pytest.mark.parametrize(
    ("kind", "size", "weights", "with_hardware", "without"),
    [
        ("float32", SMALL, torch.float32, torch.float32, torch.float32),
        ("float32", LARGE, torch.float32, "f32", "f32"),
        ("float32", LARGE, torch.float64, torch.float64, torch.float64),
        ("auto", SMALL, torch.float32, torch.float32, torch.float32),
        ("auto", LARGE, torch.float32, "bf16", "f32"),
        ("int8", LARGE, torch.float32, "f32", "f32"),
        ("bfloat16", SMALL, torch.float32, torch.bfloat16, torch.bfloat16),
        ("bfloat16", LARGE, torch.float32, "bf16", torch.bfloat16),
    ],
    ids=str,
)
def test_a_trunk_without_ranges_is_rounded_only_as_asked(kind, size, weights, with_hardware, without, monkeypatch):
    """A string is the engine's numbers, and a type is PyTorch's. The caller's own autocast has no say."""
    pytest.importorskip("depthloom.engine.running")
    monkeypatch.setattr("depthloom.engine.running.run_trunk", lambda trunk, _, used: setattr(trunk, "ran_in", used))
    for present, expected in ((True, with_hardware), (False, without)):
        monkeypatch.setattr(runner, "has_bfloat16", lambda device, present=present: present)
        trunk = Probe().to(weights)
        with torch.autocast("cpu", torch.bfloat16), runner.running_at(kind, Mixed(), torch.device("cpu"), size):
            trunk(torch.ones(1, 1, 2, 2))
        assert trunk.ran_in == expected


def test_a_papers_network_stays_in_float32():
    depth = np.random.default_rng(0).uniform(80, 140, (6, 8))
    asked, exact = (upsample(depth, size=(24, 32), model="atgv", precision=kind) for kind in ("bfloat16", "float32"))
    np.testing.assert_array_equal(asked.depth, exact.depth)
