"""Write the shipped trunks' graphs, after a change to a trunk's code or shape: `python scripts/make_graphs.py`."""

import sys

from depthloom.export.tracing import trunk_graphs
from depthloom.models import GRAPHS, load_model
from depthloom.models.stored import ARCHITECTURES

if __name__ == "__main__":
    for name in sys.argv[1:] or [each.shipped for each in ARCHITECTURES.values() if each.shipped]:
        for trunk, graph in trunk_graphs(load_model(name)).items():
            (GRAPHS / f"{name}.{trunk}.onnx").write_bytes(graph)
