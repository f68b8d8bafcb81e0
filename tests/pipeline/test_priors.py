from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from depthloom import InputError
from depthloom.io.depth import write_depth
from depthloom.pipeline.priors import names_estimator

RAMP = np.arange(48, dtype=np.float32).reshape(6, 8)


@pytest.fixture(autouse=True)
def files(process):
    for folder in ("in", "maps", "model"):
        Path(folder).mkdir()
    Path("model/config.json").write_text("{}")
    for number in (1, 2, 3):
        write_depth(f"in/depth_{number}.npy", np.full((24, 32), number, np.float32))
    for number in (1, 2):
        write_depth(f"maps/prior_00{number}.npy", RAMP * number)


@pytest.mark.parametrize("name", ["p.npy", "p.npz", "p.tif", "p.pfm", "p.exr", "p.mat", "p.h5"])
def test_negative_and_unknown_values_survive(process, name):
    stored = np.where(RAMP == 3, np.nan, RAMP - 20)
    write_depth(name, stored)
    process(source="in/depth_1.npy", prior=name, output="o.npy")
    np.testing.assert_array_equal(process.frames[0].prior, stored)


@pytest.mark.parametrize(("name", "mode"), [("p.png", "L"), ("p.png", "RGB"), ("p.jpg", "L")])
def test_a_grey_picture_is_a_prior(process, name, mode):
    Image.fromarray(RAMP.astype(np.uint8)).convert(mode).save(name, quality=100)
    process(source="in/depth_1.npy", prior=name, output="o.npy")
    np.testing.assert_allclose(process.frames[0].prior, RAMP, atol=name == "p.jpg")


def test_a_folder_pairs_by_name_and_a_frame_without_a_map_fails(process, capsys):
    report = process(source="in", prior="maps", output="out")
    assert [(frame.depth[0, 0], frame.prior[0, 1]) for frame in process.frames] == [(1, 1), (2, 2)]
    assert report.failed == ["depth_3"]
    assert "no prior has the name" in capsys.readouterr().err
    process(source="in/depth_2.npy", prior="maps", output="o.npy")
    assert process.frames[0].prior[0, 1] == 2


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"prior": "colours.png"}, "colour-mapped"),
        ({"prior": "two.npz"}, "save the prior alone"),
        ({"prior": "model"}, "from the image"),
        ({"prior": "maps/prior_001.npy", "source": "in", "output": "out"}, "one frame's map"),
        ({"prior": "maps/prior_001.npy", "output": "maps/prior_001.npy"}, "also an input"),
        ({"prior": "maps", "sky": "maps/prior_001.npy"}, "also an input"),
        ({"prior": "maps", "source": "in", "output": "maps"}, "also an input"),
        ({"prior": "maps", "source": "in/depth_3.npy"}, "nothing in maps pairs"),
    ],
)
def test_a_refusal_changes_no_file(process, tmp_path, settings, cause):
    Image.new("RGB", (8, 6), (200, 40, 0)).save("colours.png")
    np.savez("two.npz", depth=RAMP, confidence=RAMP)
    before = {path: path.read_bytes() for path in tmp_path.rglob("*.*")}
    with pytest.raises(InputError, match=cause):
        process(**{"source": "in/depth_1.npy", "output": "o.npy"} | settings)
    assert {path: path.read_bytes() for path in tmp_path.rglob("*.*")} == before


@pytest.mark.parametrize("text", ["", "mpas", "mpas/7.npy", "maps/7", "./a/b", "/a/b", "a/b/c", "a/b/", "~/b", "a/b c"])
def test_a_mistyped_path_is_not_taken_for_a_hub_name(text):
    with pytest.raises(InputError, match="does not exist"):
        names_estimator(text)


def test_estimators_are_told_from_maps():
    assert all(map(names_estimator, ("model", "owner/Depth-V2.1-hf")))
    assert not any(map(names_estimator, ("maps", "maps/prior_001.npy")))
