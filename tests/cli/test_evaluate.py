import json
import subprocess
import sys
from html.parser import HTMLParser
from io import BytesIO
from pathlib import Path
from zipfile import ZipFile

import numpy as np
import pytest
import torch
import trees
from PIL import Image

import depthloom
from depthloom.captures.inputs import Inputs
from depthloom.cli import main
from depthloom.evaluation.benchmark_frames import open_dataset
from depthloom.metrics import depth_errors
from depthloom.models.checkpoint import build_model, save_model


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    torch.manual_seed(0)


def status(command):
    with pytest.raises(SystemExit) as stop:
        main(["evaluate", *command.split()])
    return stop.value.code


def weights(architecture, **config):
    save_model(build_model(architecture, config), f"{architecture}.safetensors")
    return f"{architecture}.safetensors"


def test_json_holds_what_the_library_gives(capsys):
    root, model = trees.kitti(Path("kitti")), weights("dcga-lite")
    assert status(f"kitti --protocol lines --model {model} --json scores.json") == 0
    settings = json.loads(Path("scores.json").read_text("utf-8"))["settings"]
    assert list(settings) == [f"lines-{count}" for count in (4, 8, 16, 32, 64)]
    assert list(settings["lines-64"]["scores"]) == ["nearest", "linear", "foreground", "smoother", model]

    source = open_dataset(Inputs(root)).sources[1]
    frame = source.load()
    wanted = depth_errors(depthloom.complete(frame.depth, frame.image, model=model).depth, frame.truth)
    assert wanted.items() <= settings["lines-64"]["frames"][model][source.name].items()
    assert f"{settings['lines-4']['scores'][model]['rmse']:#.4g}" in capsys.readouterr().out


def test_middlebury_stands_beside_the_paper_and_a_model_keeps_to_its_factor(capsys):
    trees.middlebury(Path("scenes"))
    model = weights("atgv", layers=2, width=2)
    assert status(f"scenes --protocol middlebury-noisy --model {model}:no-solver --model {model}") == 0
    twice, four_times = capsys.readouterr().out.split("noisy-4:")
    rows = {cells[1].strip(): cells[2:4] for line in four_times.splitlines() if len(cells := line.split("|")) > 3}
    assert rows[f"{model}:no-solver"] == rows["bilinear"] != rows[model]  # untrained, the network adds nothing
    assert [cell.strip() for cell in rows["paper: ATGV-Net"]] == ["2.98", "–"]
    assert f"{model} is not scored" in twice


def test_the_report_stands_alone_and_keeps_names_as_text():
    root = trees.plain(Path("a&b"), frames=1)
    for path in root.glob("*/0.png"):
        path.rename(path.with_stem("$_$ &lt;b&gt;"))
    assert status(f"a&b --model {weights('dcga-lite')} --report report.html") == 0

    sources, texts, parser = [], [], HTMLParser()
    parser.handle_starttag = lambda tag, pairs: sources.extend(value for key, value in pairs if key in ("src", "href"))
    parser.handle_data = texts.append
    parser.feed(Path("report.html").read_text("utf-8"))
    assert len(sources) == 2 and all(source.startswith("data:image/png;base64,") for source in sources)
    assert any(text.startswith("$_$ &lt;b&gt; (RMSE") for text in texts)


def test_a_submission_has_kittis_names_and_encoding():
    root, model = trees.kitti(Path("kitti")), weights("dcga-lite")
    assert status(f"kitti --model {model} --submission out.zip") == 0
    frame = open_dataset(Inputs(root, split="test")).sources[1].load()
    with ZipFile("out.zip") as archive:
        assert archive.namelist() == ["0000000000.png", "0000000001.png"]
        stored = np.asarray(Image.open(BytesIO(archive.read("0000000001.png"))))
    assert stored.dtype == np.uint16
    np.testing.assert_allclose(
        stored / 256, depthloom.complete(frame.depth, frame.image, model=model).depth, atol=0.002
    )


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("nowhere", "does not exist"),
        ("data --protocol nyu", "choose from sensor"),
        ("data --unit 1e-9 --baselines only", "--unit"),
        ("data --split val", "no folder named val"),
        ("data --report data/depth/0.png", "ends in .html"),
        ("data --calib rig.json --json rig.json", "where the calibration is"),
        ("data --protocol shrink-2 --model dcga-lite.safetensors", "needs one to upsample"),
        ("data --submission out.zip", "test_depth_completion_anonymous"),
    ],
)
def test_mistakes_exit_2_with_their_cause(command, cause, capsys):
    trees.plain(Path("data"), frames=1)
    weights("dcga-lite")
    assert status(command) == 2
    assert cause in capsys.readouterr().err


def test_no_scores_are_left_when_the_report_cannot_be_written(monkeypatch):
    trees.plain(Path("data"), frames=1)
    monkeypatch.setattr("depthloom.evaluation.report.report", lambda _: "")
    assert status("data --baselines only --json scores.json --report data/depth/0.png/report.html") == 2
    assert [path.name for path in Path().iterdir()] == ["data"]


def test_classical_methods_need_no_pytorch():
    trees.scans(Path("scans"))
    code = "import sys; sys.modules['torch'] = None; from depthloom.cli import main; main(sys.argv[1:])"
    command = [sys.executable, "-X", "utf8", "-c", code, "evaluate", "scans", "--baselines", "only"]
    assert (
        "against the other lines" in subprocess.run(command, capture_output=True, encoding="utf-8", check=True).stdout
    )
