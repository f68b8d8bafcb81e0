import os
from pathlib import Path

import pytest
import torch

# Triton reads this as it defines each kernel.
if not torch.cuda.is_available():
    os.environ["TRITON_INTERPRET"] = "1"

# ONNX Runtime reports its use to Microsoft unless this is set before it loads.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"

REAL_DATA = Path(__file__).parents[2] / "shared" / "data"


@pytest.fixture(scope="session")
def real_data():
    if not REAL_DATA.is_dir():
        pytest.skip(f"no real frames at {REAL_DATA}")
    return REAL_DATA


@pytest.fixture(scope="session")
def random_dinov2(tmp_path_factory):
    """A folder with a network of DINOv2-small's width and depth, and random weights."""
    from transformers import Dinov2Config, Dinov2Model

    folder = tmp_path_factory.mktemp("dinov2")
    with torch.random.fork_rng():
        torch.manual_seed(0)
        Dinov2Model(Dinov2Config(hidden_size=384, num_attention_heads=6, mlp_ratio=1)).save_pretrained(folder)
    return folder


def pytest_collection_modifyitems(items):
    """Start the slowest file first, so that no worker is left with it alone at the end."""
    items.sort(key=lambda item: item.path.name != "test_export.py")
