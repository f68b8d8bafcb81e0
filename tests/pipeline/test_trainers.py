import json
import os
import shutil
from pathlib import Path
from unittest import mock

import cv2
import numpy as np
import pytest
from colmap_models import HEIGHT, WIDTH, write_project
from PIL import Image, ImageOps

from depthloom import InputError, Result
from depthloom.captures.inputs import Inputs
from depthloom.inference.predictor import Predictor
from depthloom.io.cloud import read_points
from depthloom.pipeline import sink, views
from depthloom.pipeline.run import run
from depthloom.pipeline.settings import Outputs, UncertaintyLimit

pytestmark = pytest.mark.filterwarnings("error")

SKY, DOUBTED, SURE = np.s_[:10], np.s_[10:20], np.s_[21:]  # the row beside the doubt is not valid
SLOPE = np.linspace(5, 12, WIDTH, dtype=np.float32) * np.ones((HEIGHT, 1), np.float32)


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def complete(depth=SLOPE, output="out", source=".", **options):
    share, sky = np.full(depth.shape, 0.03), np.zeros(depth.shape)
    share[DOUBTED], sky[SKY] = 0.08, 1
    result = Result(depth, depth * share, sky=sky)
    with mock.patch.object(views, "NEIGHBOURS", 0):  # one map for all views is no scene; test_views.py has one
        return run("complete", Inputs(Path(source)), Outputs(Path(output), **options), lambda: lambda frame: result)


def stored(name="a"):
    values = cv2.imread(f"out/{name}.png", cv2.IMREAD_UNCHANGED)
    assert values.dtype == np.uint16
    return values


def test_the_default_is_nerfstudios_thousandths_without_sky_or_doubt(tmp_path):
    write_project(tmp_path)
    assert complete().written == 3
    np.testing.assert_allclose(stored()[SURE] * 1e-3, SLOPE[SURE], atol=5.1e-4)
    assert not stored()[SKY].any() and not stored()[DOUBTED].any()


def test_a_limit_replaces_the_default_and_the_sky_stays_out(tmp_path):
    write_project(tmp_path)
    complete(max_uncertainty=UncertaintyLimit(0.1, is_relative=True))
    assert stored()[DOUBTED].all() and not stored()[SKY].any()


@pytest.mark.parametrize(("scale", "step"), [(1000, 1), (0.001, 1e-6)])
def test_a_model_of_another_scale_gets_a_step_that_holds_it(tmp_path, scale, step):
    write_project(tmp_path, scale=scale)
    with pytest.warns(UserWarning, match=f"--depth-unit-scale-factor {step:g}"):
        complete(SLOPE * scale)
    np.testing.assert_allclose(stored()[SURE] * step, scale * SLOPE[SURE], rtol=2e-4)


def test_depth_beyond_16_bits_is_blank_and_not_capped(tmp_path):
    write_project(tmp_path)
    with pytest.warns(UserWarning, match="left 0"):
        complete(np.where(SLOPE > 11, 70, SLOPE))
    np.testing.assert_array_equal(stored()[SURE] == 0, SLOPE[SURE] > 11)
    with pytest.raises(InputError, match="other settings"):
        complete(out_unit=0.01)
    assert len(complete(output="fine", out_unit=1e-5).failed) == 3


@pytest.mark.parametrize("scale", [1, 1000])
def test_graphdeco_recovers_inverse_depth_with_only_the_sky_at_infinity(tmp_path, scale):
    write_project(tmp_path, ["a.png", "left/b.1.png"], scale=scale)
    complete(SLOPE * scale, trainer="graphdeco")
    parameters = json.loads(Path("out/depth_params.json").read_text())
    assert parameters.keys() == {"a", "left/b.1"}
    for name, each in parameters.items():
        inverse = stored(name) / 2**16 * each["scale"] + each["offset"]
        np.testing.assert_allclose(1 / inverse[10:], scale * SLOPE[10:], rtol=2e-4)  # half a level
        assert not inverse[SKY].any()


def test_unmasked_maps_lose_only_the_sky(tmp_path):
    write_project(tmp_path)
    complete(unmasked=True)
    assert stored()[10:].all() and not stored()[SKY].any()
    with pytest.raises(InputError, match="drop one"):
        complete(unmasked=True, max_uncertainty=UncertaintyLimit(0.1, is_relative=True))


def test_graphdeco_is_blanked_on_request(tmp_path):
    write_project(tmp_path)
    complete(trainer="graphdeco", max_uncertainty=UncertaintyLimit(0.05, is_relative=True))
    assert stored()[SURE].all() and not stored()[DOUBTED].any()


@pytest.mark.parametrize("options", [{"trainer": "dn-splatter"}, {"format": "npy"}])
def test_floats_are_in_the_models_units(tmp_path, options):
    write_project(tmp_path)
    complete(**options)
    np.testing.assert_array_equal(np.load("out/a.npy"), np.vstack([np.zeros((21, WIDTH)), SLOPE[SURE]]))


def test_a_rerun_restores_the_sidecar_but_does_not_mix_scales_or_forms(tmp_path):
    write_project(tmp_path)
    complete(output="depths", trainer="graphdeco")
    moved = Path("depths/depth_params.json").rename("sparse/0/depth_params.json")
    assert complete(output="depths", trainer="graphdeco").skipped == 3
    assert Path("depths/depth_params.json").read_text() == moved.read_text()
    with pytest.raises(InputError, match="--trainer was graphdeco"):
        complete(output="depths")
    shutil.rmtree("sparse")
    write_project(tmp_path, scale=1.5)
    with pytest.raises(InputError, match=r"\.bin was"):
        complete(output="depths", trainer="graphdeco")


@pytest.mark.parametrize("name", ["depth_params.json", "a.png"])
def test_a_users_files_are_neither_replaced_nor_taken_for_finished(tmp_path, name):
    write_project(tmp_path)
    Path("out").mkdir()
    content = cv2.imencode(".png", np.ones((4, 4), np.uint16))[1].tobytes() if name == "a.png" else b"{}"
    Path("out", name).write_bytes(content)
    with pytest.raises(InputError, match=name):
        complete(trainer="graphdeco")
    assert Path("out", name).read_bytes() == content


def test_the_photographs_are_safe_even_from_overwrite(tmp_path):
    write_project(tmp_path)
    with pytest.raises(InputError, match="input"):
        complete(output="images", overwrite=True)


def test_no_name_leads_out_of_the_folder(tmp_path):
    write_project(tmp_path / "project", ["a.png", "../../up/b.png", str(tmp_path / "elsewhere/c.png")])
    before = set(tmp_path.rglob("*.png"))
    assert complete(source="project").written == 3
    assert [path.is_relative_to(tmp_path / "out") for path in set(tmp_path.rglob("*.png")) - before] == [True] * 3


def test_clouds_share_the_models_world_and_nothing_speaks_of_metres(tmp_path, monkeypatch):
    write_project(tmp_path, scale=1000)
    titles = []

    def draw(path, panels):
        titles.extend(panel.title for panel in panels)
        path.touch()

    def fill(frame):
        """The wall, as the frame's own points give it."""
        rows, columns = np.nonzero(frame.depth)
        plane = np.linalg.lstsq(np.c_[rows, columns, rows * 0 + 1], 1 / frame.depth[rows, columns], rcond=None)[0]
        return Result(1 / (np.dstack([*np.indices(frame.depth.shape), np.ones_like(frame.depth)]) @ plane))

    monkeypatch.setattr(sink, "write_panels", draw)
    outputs = Outputs(Path("out"), format="npy", cloud=Path("clouds"), cloud_frame="world", preview=Path("previews"))
    run("complete", Inputs(tmp_path), outputs, lambda: fill)
    for name in "abc":
        np.testing.assert_allclose(read_points(f"clouds/{name}.ply")[:, 2], 8000, rtol=1e-3)
    assert any("model's own units" in title for title in titles) and not any("(m)" in title for title in titles)


@pytest.mark.parametrize("orientation", [3, 6, 8])
def test_the_model_sees_a_photograph_upright_and_its_depth_is_turned_back(tmp_path, orientation):
    write_project(tmp_path, ["a.png"])
    grey, exif = np.random.default_rng(0).integers(1, 255, (HEIGHT, WIDTH), np.uint8), Image.Exif()
    exif[274] = orientation
    Image.fromarray(grey).save("images/a.png", exif=exif)

    def predict(depth, image, *_):
        with Image.open("images/a.png") as picture:
            np.testing.assert_array_equal(image[..., 0], ImageOps.exif_transpose(picture))
        assert depth.shape == image.shape[:2]
        return Result(image[..., 0].astype(np.float32))

    predictor = Predictor("complete")
    predictor.predict = predict
    run("complete", Inputs(tmp_path), Outputs(Path("a.npy"), unmasked=True), lambda: predictor)
    np.testing.assert_array_equal(np.load("a.npy"), grey)


def test_contradictions_are_refused(tmp_path):
    write_project(tmp_path)
    np.save("depth.npy", SLOPE)
    for options in (
        {"trainer": "nerfstudio", "format": "npy"},
        {"trainer": "graphdeco", "out_unit": 0.01},
        {"trainer": "nerfstudio", "source": "depth.npy", "output": "dense.png"},
    ):
        with pytest.raises(InputError, match="--trainer"):
            complete(**options)


def test_a_record_of_format_1_keeps_frames_only_at_their_own_scale(tmp_path):
    write_project(tmp_path)
    complete(trainer="graphdeco")
    scale = json.loads(Path("out/depth_params.json").read_text())["a"]["scale"]
    (claim,) = json.loads(Path("out/.depthloom.json").read_text())["claims"]
    settings = {key: value for key, value in claim["settings"].items() if key == "command" or key.startswith("--")}
    claim |= {"files": [*claim["files"]], "settings": settings | {"the scale of inverse depth": scale}}
    Path("out/.depthloom.json").write_text(json.dumps({"format": 1, "claims": [claim]}))
    with pytest.warns(UserWarning, match="earlier depthloom"):
        assert complete(trainer="graphdeco").skipped == 3
    shutil.rmtree("sparse")
    write_project(tmp_path, scale=3)
    for path in tmp_path.glob("[si]*/**/*"):  # as after `cp -p`
        os.utime(path, (1, 1))
    with pytest.raises(InputError, match="scale of inverse depth was"):
        complete(trainer="graphdeco")
    assert json.loads(Path("out/depth_params.json").read_text())["a"]["scale"] == scale
