import narrow
import numpy as np
import pytest
import torch
import trees

from depthloom import load_model
from depthloom.captures.inputs import Inputs
from depthloom.training.comparison import compare
from depthloom.training.samples.captured import FinetuneSamples


@pytest.fixture(scope="module")
def projected_scans(tmp_path_factory):
    image, truth = trees.scene(0, (96, 128))
    root = tmp_path_factory.mktemp("scans")
    for number in range(2):
        trees.save(root / f"image/{number}.png", image)
        trees.save(root / f"depth/{number}.png", truth * (np.arange(96) % 6 == 0)[:, None], 1000)
    return FinetuneSamples(narrow.recipe("finetune"), Inputs(root), validation=True)


def test_a_map_with_no_calibration_gets_its_lines(projected_scans):
    assert projected_scans.load(0).lines[::6, 70].tolist() == list(range(16))


def test_the_report_says_when_the_starting_model_is_better(projected_scans):
    good, spoiled = load_model("dcga-lite"), load_model("dcga-lite")
    with torch.no_grad():
        spoiled.trunk.blend_head.bias += 3
    harmed = compare(good, spoiled, projected_scans)
    rows = [[cell.strip() for cell in row.split("|")[1:-1]] for row in harmed.splitlines() if row.startswith("| ")]
    assert rows[0] == ["input", "frames", "MAE", "kept", "blunders", "uncertainty ÷ error"]
    assert [row[0] for row in rows[2:]] == ["7 lines in 8", "1 line in 2", "1 line in 4", "1 line in 8"]
    assert "starting model has a lower error with 7 lines in 8; 1 line in 2;" in harmed
    assert "lower error" not in compare(spoiled, good, projected_scans)


def test_the_report_shows_harm_that_the_error_hides(projected_scans):
    good, bold = load_model("dcga-lite"), load_model("dcga-lite")
    with torch.no_grad():
        for model in (good, bold):
            model.trunk.blend_head.bias[7] += 3  # the same errors in both
    good.scale_uncertainty(10)
    bold.scale_uncertainty(0.01)
    report = compare(good, bold, projected_scans)
    assert "fewer blunders" in report and "lower error" not in report
