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
