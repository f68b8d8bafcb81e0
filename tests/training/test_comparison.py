import numpy as np
import pytest
import torch
import trees

from depthloom import load_model
from depthloom.captures.inputs import Inputs
from depthloom.evaluation.benchmark_frames import open_dataset
from depthloom.training.comparison import compare, report
from depthloom.training.finetune_samples import with_lines


@pytest.fixture
def projected_scans(tmp_path):
    image, truth = trees.scene(0, (96, 128))
    trees.save(tmp_path / "image/0.png", image)
    trees.save(tmp_path / "depth/0.png", truth * (np.arange(96) % 6 == 0)[:, None], 1000)
    return with_lines(open_dataset(Inputs(tmp_path)))


def test_a_map_with_no_calibration_gets_its_lines(projected_scans):
    assert projected_scans.sources[0].load().lines[::6, 70].tolist() == list(range(16))


def test_the_report_says_when_the_starting_model_is_better(projected_scans):
    good, spoiled = load_model("dcga-lite"), load_model("dcga-lite")
    with torch.no_grad():
        spoiled.trunk.blend_head.bias += 3
    harmed = compare(good, spoiled, projected_scans)
    assert [row.given for row in harmed] == ["7 lines in 8", "1 line in 2", "1 line in 4", "1 line in 8"]
    assert "starting model is better with 7 lines in 8; 1 line in 2;" in report(harmed, "m")
    assert "is better" not in report(compare(spoiled, good, projected_scans), "m")
