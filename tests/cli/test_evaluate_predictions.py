import json
from pathlib import Path

import numpy as np
import pytest
import trees

from depthloom.cli import main
from depthloom.evaluation.methods import nearest_fill
from depthloom.result import Result

DATA = "data --unit mm --baselines none"


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    """The nearest fill stands in for the model of `complete`, so that its output must score as that row does."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(
        "depthloom.pipeline.predict.load_predictor",
        lambda *_, **__: lambda frame: Result(nearest_fill(frame.depth, None, frame.depth.shape)),
    )
    monkeypatch.setattr("depthloom.evaluation.methods.load_method", lambda *_: pytest.fail("a model was loaded"))


def status(command):
    with pytest.raises(SystemExit) as stop:
        main(command.split())
    return stop.value.code


def scores(arguments):
    assert status(f"evaluate {arguments} --json scores.json") == 0
    return [*json.loads(Path("scores.json").read_text("utf-8"))["settings"].values()][-1]["scores"]


def predict(pattern, change=lambda truth: truth + 0.25, steps=None, frames=range(3)):
    for number in frames:
        trees.save(Path(pattern.format(number)), change(trees.scene(number)[1]), steps)


@pytest.mark.parametrize(
    ("pattern", "steps", "option"),
    [
        ("{}.npy", None, ""),
        ("pred_{:04}.png", 1000, ""),
        ("{}.TIF", None, ""),
        ("{}.png", 256, "--prediction-unit kitti"),
    ],
)
@pytest.mark.parametrize("without", ["", "depth"])
def test_predictions_pair_and_take_their_unit(pattern, steps, option, without):
    trees.plain(Path("data"))
    if without:
        Path("data/depth").rename("elsewhere")
    predict(f"runs/mine/{pattern}", steps=steps)
    got = scores(f"data --unit mm --predictions runs/mine {option}")
    assert list(got) == ["nearest", "linear", "foreground", "smoother", "mine"]
    assert got["mine"]["rmse"] == pytest.approx(0.25, abs=1e-3)


@pytest.mark.parametrize(
    ("make", "unit", "output"),
    [
        (trees.plain, "", ""),
        (trees.plain, "--unit mm", "--format npy"),
        (trees.plain, "--unit mm", "--out-unit tum"),
        (trees.kitti, "", ""),
    ],
)
def test_what_complete_writes_scores_as_its_method_does(make, unit, output, capsys):
    make(Path("data"))
    assert status(f"complete data -o out {unit} {output}") == 0
    got = scores(f"data {unit} --predictions out")
    assert got["out"] == pytest.approx(got["nearest"], abs=2e-4)  # a pixel on a δ threshold may round either way
    assert "held out" not in capsys.readouterr().out


@pytest.mark.parametrize(
    ("make", "protocol", "places", "output"),
    [
        (lambda root: trees.plain(root, truth=False), "holdout", [""], ""),
        (trees.nyu, "points-500", [""], ""),
        (trees.scans, "lines-16", [""], "--format png"),
        (trees.plain, "outliers", ["points-500", "outliers"], ""),
    ],
)
def test_a_method_run_on_the_written_inputs_had_the_same_points(make, protocol, places, output, capsys):
    make(Path("data"))
    assert status(f"evaluate data --protocol {protocol} --seed 3 --write-inputs given") == 0
    for place in places:
        assert status(f"complete given/{place} -o out/{place} {output}") == 0
    got = scores(f"data --protocol {protocol} --seed 3 --predictions out")
    assert got["out"]["rmse"] == pytest.approx(got["nearest"]["rmse"], rel=1e-3)
    assert "held out" not in capsys.readouterr().out
    assert status(f"evaluate data --protocol {protocol} --predictions out") == (0 if "lines" in protocol else 2)


def test_written_inputs_replace_only_their_like():
    trees.plain(Path("data"))
    write = "evaluate data --protocol holes --write-inputs"
    assert [status(f"{write} {place} --overwrite") for place in ("data", "data/image", ".")] == [2, 2, 2]
    assert [status(f"{write} given {more}") for more in ("", "", "--seed 1")] == [0, 0, 2]
    assert status(f"{write} given --seed 1 --frames 1 --no-image --overwrite") == 0
    assert sorted(path.name for path in Path("given").rglob("[!.]*")) == ["0.npy", "depth"]


def test_a_prediction_that_saw_the_answers_is_refused_or_doubted(capsys):
    trees.plain(Path("data"), truth=False)
    assert status("complete data/depth -o out") == 0
    assert status("evaluate data --predictions out") == 2
    assert "has seen what holdout holds out" in capsys.readouterr().err
    Path("out/.depthloom.json").unlink()
    assert status("evaluate data --predictions out") == 0
    assert "it has seen what is held out" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("change", "cause", "alignment"),
    [
        (lambda truth: 1000 * truth, "another unit", "median"),
        (lambda truth: 0.1 * truth - 0.3, "another unit", "scale-shift"),
        (lambda truth: 20 / truth + 1, "inverse depth", "inverse"),
    ],
)
def test_other_scales_are_refused_unless_aligned(change, cause, alignment, capsys):
    trees.plain(Path("data"))
    predict("mine/{}.npy", change)
    assert status(f"evaluate {DATA} --predictions mine") == 2
    assert cause in capsys.readouterr().err
    assert scores(f"{DATA} --predictions mine --align {alignment}")["mine"]["rmse"] < 1e-3
    assert f"mine (aligned: {alignment})" in capsys.readouterr().out
    assert scores(f"{DATA} --predictions mine --align none")["mine"]["rmse"] > 1


def test_empty_pixels_count_in_full(capsys):
    trees.save(Path("data/truth/0.npy"), np.full((40, 40), 2.0))
    trees.save(Path("mine/0.npy"), np.tile([0, np.nan, -1, np.inf, 2, 2, 2, 2], (40, 5)))
    got = scores("data --predictions mine")["mine"]
    assert (got["mae"], got["delta_1.25"], got["coverage"]) == (1, 0.5, 0.5)
    assert "mine leaves 50% of the scored pixels empty" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("spoil", "options", "cause"),
    [
        (lambda: Path("mine/1.npy").unlink(), "", "no prediction for frame 1"),
        (lambda: predict("mine/{}.npy", lambda truth: truth[::2, ::2], frames=[2]), "", "is 32×24"),
        (lambda: predict("mine/{}.npy", lambda truth: 256 * truth, frames=[2]), "", "2.npy is about 256 times"),
        (lambda: predict("mine/{}.png", steps=1000, frames=[2]), "", "could pair with"),
        (lambda: None, "--align inverse", "not its inverse"),
        (lambda: None, "--align median --align none", "once for each"),
        (lambda: None, "--protocol density", "needs a folder for each"),
        (lambda: None, "--predictions nowhere", "does not exist"),
    ],
)
def test_unfit_predictions_are_refused(spoil, options, cause, capsys):
    trees.plain(Path("data"))
    predict("mine/{}.npy")
    spoil()
    assert status(f"evaluate {DATA} --predictions mine {options}") == 2
    assert cause in capsys.readouterr().err


def test_integers_beside_float_data_need_a_unit(capsys):
    predict("data/truth/{}.npy", lambda truth: truth)
    predict("mine/{}.png", steps=1000)
    assert status("evaluate data --predictions mine") == 2
    assert "--prediction-unit" in capsys.readouterr().err


def test_spare_files_are_named_unless_only_some_frames_are_scored(capsys):
    trees.plain(Path("data"))
    predict("mine/{}.npy", frames=range(4))
    for options, named in (("", True), ("--frames 2", False)):
        assert status(f"evaluate {DATA} --predictions mine {options}") == 0
        assert ("3.npy" in capsys.readouterr().out) == named


def test_folders_of_one_name_get_a_row_each():
    trees.plain(Path("data"))
    for folder, offset in (("a/out", 0.1), ("b/out", 0.2), ("nearest", 0.3)):
        predict(folder + "/{}.npy", lambda truth, offset=offset: truth + offset)
    got = scores("data --unit mm --predictions a/out --predictions b/out --predictions nearest")
    assert [got[name]["mae"] for name in ("a/out", "b/out", "nearest/")] == pytest.approx([0.1, 0.2, 0.3], abs=1e-3)


@pytest.mark.parametrize("pattern", ["hall/{}.npy", "hall_{}.npy", "{}.npy", "hall/{}/result.npy"])
def test_nested_names_pair(pattern):
    predict("data/hall/{}/truth.npy", lambda truth: truth)
    predict(f"mine/{pattern}")
    assert scores("data --baselines none --predictions mine")["mine"]["rmse"] == pytest.approx(0.25)


def test_kittis_selection_names_pair():
    trees.kitti(Path("data"))
    predict(f"mine/{trees.DRIVES['val']}_velodyne_raw_{{:010}}_image_02.png", steps=256, frames=(5, 6))
    assert scores("data --baselines none --predictions mine")["mine"]["rmse"] == pytest.approx(0.25, abs=1e-3)


def test_stamps_pair_and_a_frame_never_takes_its_neighbours_prediction(capsys):
    predict("data/truth/1305031102.1{}00.npy", lambda truth: truth)
    predict("mine/1305031102.1{}20.npy")
    assert scores("data --baselines none --predictions mine")["mine"]["rmse"] == pytest.approx(0.25)
    Path("mine/1305031102.1120.npy").unlink()
    assert status("evaluate data --predictions mine") == 2
    assert "no prediction for frame 1305031102.1100" in capsys.readouterr().err


def test_a_mask_is_one_file_or_one_for_each_frame(capsys):
    trees.plain(Path("data"))
    left = np.indices(trees.SIZE)[1] < 16
    predict("mine/{}.npy", lambda truth: truth + np.where(left, 0.1, 0.5))
    trees.save(Path("left.png"), left)
    trees.save(Path("small.png"), left[::2, ::2])
    for number, mask in enumerate((left, ~left, left & ~left)):
        trees.save(Path(f"masks/mask_{number}.npy"), mask)
    assert scores(f"{DATA} --predictions mine --mask left.png")["mine"]["mae"] == pytest.approx(0.1, abs=1e-3)
    assert scores(f"{DATA} --predictions mine --mask masks")["mine"]["mae"] == pytest.approx(0.3, abs=1e-3)
    Path("masks/mask_1.npy").unlink()
    for mask, cause in (("masks", "no mask for frame 1"), ("small.png", "32×24")):
        assert status(f"evaluate {DATA} --predictions mine --mask {mask}") == 2
        assert cause in capsys.readouterr().err


def test_nyu_has_its_intrinsics_and_takes_a_mask_of_the_whole_frame():
    trees.nyu(Path("data"))
    trees.save(Path("mask.png"), np.indices((480, 640))[1] < 116)  # the crop's first 50 columns
    assert status("evaluate data --write-inputs given") == 0
    rig = json.loads(Path("given/calib/official_00001.json").read_text("ascii"))
    assert rig["intrinsics"][0] == pytest.approx([259.43, 0, 154.54], abs=0.01)
    truth = trees.scene(2, (480, 640))[1].reshape(240, 2, 320, 2).mean((1, 3))[6:234, 8:312]
    trees.save(Path("mine/00001.npy"), truth + (np.indices(truth.shape)[1] >= 49))
    got = scores("data --baselines none --predictions mine --mask mask.png")["mine"]
    assert got["mae"] == pytest.approx(1 / 50, abs=1e-4) and "normals_mean" in got
