import json
import os
import re
import subprocess
import sys
from dataclasses import replace
from html.parser import HTMLParser
from io import BytesIO
from pathlib import Path
from xml.etree import ElementTree
from zipfile import ZipFile

import numpy as np
import pytest
import torch
import trees
from PIL import Image

import depthloom
from depthloom.captures.inputs import Inputs
from depthloom.cli import main
from depthloom.evaluation.benchmark import open_dataset
from depthloom.evaluation.measures import depth_errors
from depthloom.evaluation.methods import Method
from depthloom.models.checkpoint import build_model, save_model
from depthloom.result import Result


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

    source = open_dataset(Inputs(root)).entries[1]
    frame = source.load()
    depth, scored = depthloom.complete(frame.depth, frame.image, model=model).depth, frame.truth > 0
    wanted = depth_errors(depth[scored].astype(np.float64), frame.truth[scored].astype(np.float64))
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
    parser.feed(page := Path("report.html").read_text("utf-8"))
    assert len(sources) == 1 and sources[0].startswith("data:image/png;base64,")
    plots = [ElementTree.fromstring(each) for each in re.findall("(?s)<svg.*?</svg>", page)]
    curves = [np.loadtxt(line.get("points").split(), delimiter=",") for plot in plots for line in plot.iter("polyline")]
    assert len(plots) == 3 and len(curves) == 15
    assert all(
        (np.diff(curve[:, 0]) > 0).all() and 25 <= curve[:, 1].min() <= curve[:, 1].max() <= 225 for curve in curves
    )
    assert any(text.startswith("$_$ &lt;b&gt; (RMSE") for text in texts)


def test_a_submission_has_kittis_names_and_encoding():
    root, model = trees.kitti(Path("kitti")), weights("dcga-lite")
    assert status(f"kitti --model {model} --submission out.zip") == 0
    frame = open_dataset(Inputs(root, split="test")).entries[1].load()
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
        ("data --calib rig.json --json rig.json --overwrite", "also an input"),
        ("data --calib calib --json calib/scores.json", "also an input"),
        ("data --protocol shrink-2 --model dcga-lite.safetensors", "needs one to upsample"),
        ("data --submission out.zip", "test_depth_completion_anonymous"),
    ],
)
def test_mistakes_exit_2_with_their_cause(command, cause, capsys):
    trees.plain(Path("data"), frames=1)
    weights("dcga-lite")
    Path("calib").mkdir()
    for path in (Path("rig.json"), Path("calib/0.json")):
        path.write_text('{"width": 64, "height": 48, "intrinsics": [[50, 0, 32], [0, 50, 24], [0, 0, 1]]}')
    assert status(command) == 2
    assert cause in capsys.readouterr().err


def test_no_scores_are_left_when_the_report_cannot_be_written(monkeypatch):
    trees.plain(Path("data"), frames=1)
    monkeypatch.setattr("depthloom.evaluation.report.report", lambda _: "")
    assert status("data --baselines only --json scores.json --report data/depth/0.png/report.html") == 2
    assert [path.name for path in Path().iterdir()] == ["data"]


@pytest.fixture
def stand_in(monkeypatch):
    def run(depth, image, size):
        return Result(np.full(size, 3, np.float32), np.ones(size, np.float32), depth > 5)

    monkeypatch.setattr("depthloom.evaluation.methods.load_method", lambda name, *_: Method(name, run, is_model=True))


def leaves(content, path=()):
    if not isinstance(content, dict) or not content:
        return {path: content}
    return {place: leaf for key, value in content.items() for place, leaf in leaves(value, (*path, key)).items()}


def test_json_keeps_the_first_releases_keys_and_values(stand_in):
    trees.plain(Path("data"), frames=1)
    assert status("data --unit mm --protocol outliers --json scores.json") == 0
    now = leaves(json.loads(Path("scores.json").read_text("utf-8")))
    first = leaves(json.loads(Path(__file__).with_name("scores_0.1.json").read_text("utf-8")))
    assert first.keys() <= now.keys()
    for path in (path for path in first if not {"dcga-lite", "depthloom"} & {*path}):
        assert now[path] == (pytest.approx(first[path]) if isinstance(first[path], float) else first[path])


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such names")
def test_names_may_be_latin_1_or_long(stand_in, capsys, monkeypatch):
    monkeypatch.setattr("depthloom.evaluation.report.WORST_FRAMES", 1)
    root = trees.plain(Path(os.fsdecode(b"donn\xe9es")))
    names = [os.fsdecode(b"caf\xe9"), os.fsdecode(b"caf\xe8"), "n" * 240]
    for path in list(root.glob("*/*.png")):
        path.rename(path.with_stem(names[int(path.stem)]))
    assert status(f"{root} --write-inputs {root}2") == 0
    assert (
        status(f"{root} --baselines none --predictions {root}2/depth --model {root} --json s.json --report r.html") == 0
    )
    frames = json.loads(Path("s.json").read_text("utf-8"))["settings"]["sensor"]["frames"]
    assert set(frames[r"donn\xe9es"]) == set(frames["depth"]) == {r"caf\xe9", r"caf\xe8", "n" * 240}
    assert r"| donn\xe9es |" in capsys.readouterr().out
    assert r"(RMSE: donn\xe9es " in Path("r.html").read_text("utf-8")


@pytest.mark.parametrize(
    ("options", "name"),
    [("--baselines only --json", "transforms.json"), ("--report", "index.html"), ("--submission", "photos.zip")],
)
def test_only_earlier_outputs_are_replaced(options, name, stand_in, monkeypatch):
    for name_of_drawing in ("_density_plots", "frame_picture"):
        monkeypatch.setattr(f"depthloom.evaluation.report.{name_of_drawing}", lambda *_: b"")
    root = trees.kitti(Path("kitti"))
    if name.endswith(".zip"):
        with ZipFile(name, "w") as archive:
            archive.write(next(root.rglob("*.png")), "0000000000.png")
    else:
        Path(name).write_text('{"format": 1}')
    before = Path(name).read_bytes()
    command = f"kitti {options} {name}" + " --frames 1" * ("zip" not in name)
    assert status(command) == 2 and Path(name).read_bytes() == before
    assert status(f"{command} --overwrite") == 0 and Path(name).read_bytes() != before
    assert status(command) == 0


def test_a_frame_that_fails_to_load_is_named_and_the_capture_is_closed(monkeypatch, capsys):
    trees.plain(Path("data"))
    trees.save(Path("data/truth/2.png"), trees.scene(2)[1], 256)
    closed = []
    capture = replace(open_dataset(Inputs(Path("data"))), close=lambda: closed.append(True))
    monkeypatch.setattr("depthloom.evaluation.benchmark.open_dataset", lambda _: capture)
    assert status("data --baselines only") == 2
    assert "error: frame 2: " in capsys.readouterr().err and closed


def test_frames_that_a_recording_has_lost_are_named(monkeypatch, capsys):
    capture = replace(open_dataset(Inputs(trees.plain(Path("data"), frames=1))), losses=["9 are lost."])
    monkeypatch.setattr("depthloom.evaluation.benchmark.open_dataset", lambda _: capture)
    assert status("data --baselines only --json scores.json") == 1
    assert "error: 9 are lost." in capsys.readouterr().err and Path("scores.json").exists()


def test_threads_reach_the_model():
    trees.plain(Path("data"), frames=1)
    before = torch.get_num_threads()
    try:
        assert status(f"data --baselines none --model {weights('dcga-lite')} --threads {before + 1}") == 0
        assert torch.get_num_threads() == before + 1
    finally:
        torch.set_num_threads(before)


def test_classical_methods_need_no_pytorch():
    trees.scans(Path("scans"))
    code = "import sys; sys.modules['torch'] = None; from depthloom.cli import main; main(sys.argv[1:])"
    command = [sys.executable, "-X", "utf8", "-c", code, "evaluate", "scans", "--baselines", "only"]
    assert (
        "against the other lines" in subprocess.run(command, capture_output=True, encoding="utf-8", check=True).stdout
    )


def test_a_simulated_camera_scores_what_denoise_gives_and_how_far_to_trust_it(capsys):
    trees.plain(Path("data"), frames=1)
    assert status("data --unit mm --protocol camera --json s.json") == 0
    scores = json.loads(Path("s.json").read_text())["settings"]["camera"]["scores"]
    assert {"median", "bilateral", "dcga-lite"} < scores.keys()
    assert status("data --unit mm --protocol camera --write-inputs given") == 0
    given, truth = np.load("given/depth/0.npy"), np.asarray(Image.open("data/truth/0.png")) / 1000
    assert 0 < (given > 0).mean() < 1 and 0.001 < np.std((given / truth)[given > 0]) < 0.05
    result = depthloom.denoise(given, np.asarray(Image.open("given/image/0.png")))
    is_right = abs(result.depth - truth) <= 0.1 * truth
    expected = abs(result.depth - truth).mean(), (result.valid & is_right).mean()
    assert (scores["atgv-lite"]["mae"], scores["atgv-lite"]["kept"]) == pytest.approx(expected, rel=1e-3)
    assert re.search(r"camera: trust\n\n\| method +\| +kept \| +blunders", capsys.readouterr().out)
