from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from depthloom import InputError, Result, read_points
from depthloom.captures.frame import Frame
from depthloom.captures.inputs import Inputs
from depthloom.io.depth import read_depth, write_depth
from depthloom.pipeline.products import preview_panels
from depthloom.pipeline.run import run
from depthloom.pipeline.settings import Outputs, UncertaintyLimit
from depthloom.preview import draw_panels

CHANCE = np.repeat(np.float32([1, 0.8, 0.2, 0]), 6)[:, None] * np.ones(32, np.float32)
IS_SKY = CHANCE > 0.5
WALL = np.float32(2) * ~IS_SKY


def under_sky(far=900.0, wall=2.0):
    depth = np.where(IS_SKY, far, wall).astype(np.float32)
    return Result(depth, np.where(IS_SKY, depth, 0.01 * depth), sky=CHANCE)


@pytest.fixture
def write(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("in").mkdir()
    for name in "ab":
        write_depth(f"in/{name}.npy", WALL)

    def write(source="in/a.npy", dense=None, limit=None, format=None, **paths):
        outputs = Outputs(**{flag: Path(path) for flag, path in paths.items()}, max_uncertainty=limit, format=format)
        return run("complete", Inputs(Path(source), fov=60), outputs, lambda: lambda _: dense or under_sky())

    return write


@pytest.mark.parametrize(("name", "white", "dtype"), [("s.png", 255, "uint8"), ("s.npy", 1, "f4"), ("s.tif", 1, "f4")])
def test_the_chance_is_written_as_its_format_suits(write, name, white, dtype):
    write(output="o.npy", sky=name)
    written = read_depth(name)
    np.testing.assert_allclose(written.values, white * CHANCE, rtol=1e-6)
    assert written.encoding == dtype


def test_a_folder_is_finished_only_with_its_skies(write):
    write("in", output="out", format="png")
    assert write("in", output="out", sky="skies", format="png").written == 2
    assert np.asarray(Image.open("skies/b.png"))[::6, 0].tolist() == [255, 204, 51, 0]
    assert write("in", output="out", sky="skies", format="png").skipped == 2


def test_a_model_without_sky_stops_the_run_at_its_first_frame(process):
    Path("in").mkdir()
    for name in "abc":
        write_depth(f"in/{name}.npy", WALL)
    with pytest.raises(InputError, match="drop --sky"):
        process(source="in", output="out", sky="skies")
    assert len(process.frames) == 1
    assert not list(Path().glob("out/*"))


@pytest.mark.parametrize("limit", [None, UncertaintyLimit(10, True), UncertaintyLimit(1e6, False)])
def test_no_limit_lets_sky_into_a_cloud(write, limit):
    write(output="o.npy", cloud="c.ply", limit=limit)
    points = read_points("c.ply")
    assert set(points[:, 2]) == {2}
    assert len(points) >= 11 * 32


@pytest.mark.filterwarnings("error")
def test_sky_alone_is_capped_at_the_end_of_16_bits(write):
    write(output="o.png", uncertainty="u.png")
    np.testing.assert_array_equal(read_depth("o.png").values, np.where(IS_SKY, 65535, 2000))
    np.testing.assert_array_equal(read_depth("u.png").values, np.where(IS_SKY, 65535, 20))
    with pytest.raises(InputError, match="reaches 70 m"):
        write(dense=under_sky(wall=70), output="o.png")


def test_the_preview_shows_sky_and_spends_no_colours_on_it():
    near, far = (preview_panels(Frame(depth=WALL), under_sky(far), "complete") for far in (3, 900))
    assert far[1].scale.high < 2.1
    assert far[2].scale.high == pytest.approx(1)
    assert np.array_equal(draw_panels(near), draw_panels(far))
    picture = np.asarray(draw_panels(far[1:2]))
    assert np.ptp(picture[100, 200]) == 0 < np.ptp(picture[300, 200])
