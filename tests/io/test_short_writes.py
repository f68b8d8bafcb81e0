import json
import subprocess
import sys

import pytest

pytest.importorskip("resource")

CHILD = """
import json, resource, signal, sys
from pathlib import Path
import numpy as np
from depthloom.geometry.point_cloud import Cloud
from depthloom.io.cloud_writer import WRITTEN_CLOUD_SUFFIXES, write_cloud
from depthloom.io.depth import DEPTH_SUFFIXES, INTEGER_SUFFIXES, write_depth
from depthloom.preview import PREVIEW_SUFFIXES, Panel, write_panels

folder, random = Path(sys.argv[1]), np.random.default_rng(0)
depth, colours = random.random((40, 60), np.float32), random.integers(0, 256, (2, 30, 3), np.uint8)
steps = (depth * 60000).astype(np.uint16)
jobs = [(f"d{end}", write_depth, [steps if end in INTEGER_SUFFIXES else depth]) for end in DEPTH_SUFFIXES]
jobs += [(f"c{end}", write_cloud, [Cloud(depth[:30, :3], None, colours[0])]) for end in WRITTEN_CLOUD_SUFFIXES]
jobs += [(f"p{end}", write_panels, [[Panel("", colours)]]) for end in PREVIEW_SUFFIXES]
signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
usual, refusals = resource.getrlimit(resource.RLIMIT_FSIZE), {}
for name, write, arguments in jobs:
    write(folder / name, *arguments)
    size, refusals[name] = (folder / name).stat().st_size, 0
    (folder / name).unlink()
    for room in (size // 2, size - 1):
        resource.setrlimit(resource.RLIMIT_FSIZE, (room, usual[1]))
        try:
            write(folder / name, *arguments)
        except OSError as error:
            refusals[name] += error.filename == str(folder / name)
        resource.setrlimit(resource.RLIMIT_FSIZE, usual)
print(json.dumps(refusals))
"""


def test_a_write_that_does_not_fit_is_an_error_and_leaves_no_file(tmp_path):
    child = subprocess.run([sys.executable, "-c", CHILD, tmp_path], capture_output=True, text=True, check=True)
    refusals = json.loads(child.stdout.splitlines()[-1])
    assert refusals == dict.fromkeys([*refusals, "d.tif", "d.exr", "c.ply", "p.jpg"], 2)
    assert not list(tmp_path.iterdir())
