"""What a call on the engine leaves behind, seen from a fresh process."""

import json
import os
import subprocess
import sys
from importlib.util import find_spec

import pytest

pytestmark = pytest.mark.skipif(find_spec("openvino") is None, reason="needs the engine")

PROGRAM = """
import ctypes, json, os, sys
import numpy as np, depthloom
from depthloom.engine import runtime

if sys.argv[1] == "onnxruntime":
    runtime.has_openvino = lambda: False

events = []
sys.addaudithook(lambda event, arguments: event.startswith(("socket.", "urllib.")) and events.append(event))
sys.addaudithook(lambda event, arguments: event == "ctypes.dlsym" and "mallopt" in arguments and events.append(event))
state = lambda: (dict(os.environ), os.sched_getaffinity(0), float(np.float32(1e-40) * 2))
before = state()
depthloom.complete(np.eye(40), precision="int8")
print(json.dumps({
    "unchanged": state() == before,
    "events": events,
    "engine": sys.argv[1] in sys.modules and "torch" not in sys.modules,
    "reporters": [name for name in sys.modules if "telemetry" in name or name.startswith("openvino.tools")],
}))
"""


@pytest.mark.skipif(sys.platform != "linux", reason="reads the affinity")
@pytest.mark.parametrize("engine", ["openvino", "onnxruntime"])
def test_the_engine_reports_nothing_writes_nothing_and_changes_nothing(engine, tmp_path):
    environment = os.environ | {"HOME": str(tmp_path)}
    del environment["ORT_DISABLE_TELEMETRY"]
    run = subprocess.run(
        [sys.executable, "-c", PROGRAM, engine], env=environment, capture_output=True, check=True, text=True
    )
    assert json.loads(run.stdout) == {"unchanged": True, "events": [], "engine": True, "reporters": []}
    assert not list(tmp_path.iterdir())


def test_a_program_can_still_reach_the_converter(monkeypatch):
    from depthloom.engine.runtime import CONVERTER, load_openvino

    openvino = load_openvino()
    monkeypatch.setitem(sys.modules, CONVERTER, type("Converter", (), {"convert_model": print}))
    assert openvino.convert_model is print
    assert not hasattr(openvino, "convert_anything")
