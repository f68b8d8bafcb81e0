import pytest
import torch
from torch.testing import assert_close
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from depthloom import load_model
from depthloom.models.atgv import Atgv, AtgvConfig
from depthloom.ops import dispatch
from depthloom.ops.gpu import Graphed, graph

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"


class Tape(TorchDispatchMode):
    """Stands in for a CUDA graph: it repeats the same operations on the same memory, and runs no other Python."""

    def __init__(self):
        super().__init__()
        self.operations = []

    def __torch_dispatch__(self, op, types, args=(), kwargs=None):
        result = op(*args, **kwargs or {})
        self.operations.append((op, args, kwargs or {}, result))
        return result

    def replay(self):
        for op, args, kwargs, result in self.operations:
            for recorded, fresh in zip(tree_leaves(result), tree_leaves(op(*args, **kwargs)), strict=True):
                if recorded.data_ptr() != fresh.data_ptr():
                    recorded.copy_(fresh)


@pytest.fixture
def network(monkeypatch):
    def record(run, device):
        with Tape() as tape:
            return tape.replay, run()

    if DEVICE == "cpu":
        monkeypatch.setattr(graph, "_record", record)
        monkeypatch.setattr(dispatch, "is_traced", lambda: True)  # keeps Numba out, as on a GPU
    torch.manual_seed(0)
    return Atgv(AtgvConfig(width=4, layers=3, steps=2)).to(DEVICE)


def test_each_frame_keeps_its_own_result_and_only_a_new_size_is_recorded(network):
    sizes = [(8, 12), (8, 12), (8, 12), (4, 4), (4, 4)]
    frames = [(100 * torch.rand(1, 1, h // 4, w // 4, device=DEVICE), None, (h, w)) for h, w in sizes]
    expected = [network(*frame).depth for frame in frames]
    graphed, results, ran_python = Graphed(network), [], set()
    network.register_forward_hook(lambda *_: ran_python.add(len(results)))
    for frame in frames:
        results.append(graphed(*frame))
    assert_close([result.depth for result in results], expected)
    assert results[0].uncertainty is None
    assert ran_python == {0, 3}


def test_cpu_tensors_are_refused():
    with pytest.raises(ValueError, match="needs tensors on a GPU"):
        Graphed(torch.nn.Identity())(torch.ones(1, 1, 2, 2))


@pytest.mark.parametrize("architecture", ["atgv", "atgv-lite", "dcga-lite", "dcga-nano"])
def test_a_forward_pass_does_nothing_that_a_graph_cannot_record(architecture, monkeypatch):
    monkeypatch.setattr(torch.compiler, "is_compiling", lambda: True)  # keeps Numba and branches out, as on a GPU
    network, depth, image = load_model(architecture), 1 + torch.rand(1, 1, 8, 8), torch.rand(1, 3, 8, 8)
    inputs = (depth, image) if network.job == "complete" else (depth[..., :2, :2], image, (8, 8))
    with torch.no_grad(), Tape() as tape:
        network(*inputs)
    names = {op.overloadpacket.__name__ for op, *_ in tape.operations}
    assert "convolution" in names
    assert not names & {"lift_fresh", "_local_scalar_dense", "nonzero", "masked_select"}
