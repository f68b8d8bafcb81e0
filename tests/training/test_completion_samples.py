import narrow
import numpy as np
import pytest
import trees

from depthloom import InputError
from depthloom.captures.inputs import Inputs
from depthloom.synthetic import spoilers
from depthloom.synthetic.spoilers import SKY
from depthloom.training.plan import find_objective
from depthloom.training.samples.scans import ProjectedScan, read_scan, scan_window, split_scan


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return Inputs(trees.sources(tmp_path_factory.mktemp("data")))


def samples(data, name="dcga-lite", **changes):
    recipe = narrow.recipe(name, **changes)
    return find_objective(recipe).samples(recipe, data, False)


def test_a_new_spoiler_needs_only_its_function_and_a_share(data, monkeypatch):
    monkeypatch.setitem(spoilers.SPOILERS, "doubled", None)  # so that it is taken out again
    del spoilers.SPOILERS["doubled"]

    @spoilers.spoiler("grid")
    def doubled(rng, frame):
        return 2 * frame.depth

    for sensor, chance, ratio in (("grid", 1, 2), ("grid", 0, 1), ("camera", 1, 1)):
        shares = {"sources": {"nyu": 1}, "sensors": {"nyu": {sensor: 1}}, "spoilers": {"doubled": chance}}
        sample = samples(data, **shares)(0, 0)
        assert np.median((sample["depth"] / sample["truth"])[sample["depth"] > 0]) == pytest.approx(ratio, rel=0.03)


@pytest.mark.parametrize(
    ("source", "files"),
    [("middlebury", "middlebury/train/*_disparity.png"), ("pandaset", "pandaset/train/*.png")],
)
def test_a_source_with_no_depth_is_refused_and_not_tried_for_ever(source, files, tmp_path):
    for path in trees.sources(tmp_path).glob(files):
        trees.save(path, np.zeros((96, 128), np.uint16))
    with pytest.raises(InputError, match=source):
        samples(Inputs(tmp_path), sources={source: 1})(0, 0)


def test_the_recipe_chooses_an_upsamplers_noise(data):
    def roughness(noise):
        draw = samples(data, "atgv-lite", sources={"middlebury": 1}, sensors={"middlebury": {noise: 1}}, crop=(64, 64))
        return np.median([np.median(np.abs(np.diff(draw(step, 0)["depth"], 2))) for step in range(9)])

    assert roughness("constant") > 3 + roughness("none")


def test_shared_scenes_do_not_make_a_sample_depend_on_those_before_it(data):
    options = {"sources": {"streets": 1}, "reuse": 3, "echo": False, "crop": (48, 64)}
    options |= {"sensors": {"streets": {"points": 1}}, "spoilers": {}}  # scans and spoilers redraw the truth
    in_order, alone = samples(data, **options), samples(data, **options)(2, 0)
    first, _, third, fourth = (in_order(step, 0) for step in range(4))
    np.testing.assert_equal(third, alone)
    assert first["truth"].sum() == pytest.approx(third["truth"].sum()) != fourth["truth"].sum()
    assert np.count_nonzero(first["depth"]) != np.count_nonzero(third["depth"])


@pytest.mark.parametrize(("source", "has_sky"), [("landmarks", True), ("photos", True), ("nyu", False)])
def test_sky_has_no_depth_and_is_never_indoors(source, has_sky, data):
    draw = samples(data, sources={source: 1, "photos": 1e-9}, crop=(48, 64))
    sky, truth = (np.array([draw(step, 0)[name] for step in range(12)]) for name in ("sky", "truth"))
    assert (sky == SKY).any() == has_sky
    assert not truth[sky == SKY].any()


@pytest.mark.parametrize("seed", range(6))
def test_a_scans_points_stay_on_their_part_of_the_picture(seed):
    rows, columns = np.indices((200, 250))
    pixels = np.argwhere((rows % 7 == 0) & (columns % 3 == 0))
    image, ones = np.dstack((rows, columns, rows)).astype(np.uint8), np.ones(len(pixels))
    window = scan_window(np.random.default_rng(seed), ProjectedScan(image, pixels, *pixels.T, ones, ones), (64, 80))
    seen = 255 * window.image[tuple(window.pixels.T)]
    assert len(seen) > 50 and np.abs(seen[:, :2] - np.c_[window.depth, window.line]).max() < 1.5


def test_echoed_steps_are_mirror_images_wherever_a_run_resumes(data):
    options = {"sources": {"rooms": 1}, "reuse": 4, "echo": True}
    draw = samples(data, **options)
    whole, resumed = ([batch["depth"] for batch in draw.batches(range(at, 6), range(2), 0, False)] for at in (0, 3))
    assert whole[2].equal(whole[0].flip(-1)) and whole[3].equal(whole[1].flip(-1)) and not whole[4].equal(whole[0])
    assert all(again.equal(first) for again, first in zip(resumed, whole[3:], strict=True))


@pytest.fixture(scope="module")
def wall_scan(tmp_path_factory):
    """A wall at 10 m on the left, before one at 30 m, which also shows through it at row 30, column 20."""
    path = tmp_path_factory.mktemp("scan") / "0.jpg"
    depth = np.zeros((64, 96))
    depth[::2, ::2] = np.where(np.arange(0, 96, 2) < 48, 10, 30)
    depth[30, 20] = 30
    trees.save(path, np.zeros((64, 96, 3), np.uint8))
    trees.save(path.with_suffix(".png"), depth, 256)
    return read_scan(path)


@pytest.mark.parametrize(
    ("full_scans", "see_through", "through", "beside"), [(0, False, 0, 0), (0, True, 10, 0), (1, False, 10, 30)]
)
def test_a_scan_is_scored_where_it_shows_through_and_beside_edges_as_the_recipe_says(
    wall_scan, full_scans, see_through, through, beside
):
    recipe = narrow.recipe("dcga-lite", full_scans=full_scans, see_through=see_through)
    frames = [split_scan(np.random.default_rng(seed), wall_scan, 1, recipe) for seed in range(20)]
    splits = [(frame.depth, frame.truth) for frame in frames]
    assert {truth[30, 20] for depth, truth in splits if depth[30, 20] == 30} == {through}
    assert {truth[10, 48] for _, truth in splits} == {beside}
    assert all(((truth > 0) & (depth == 0)).any() for depth, truth in splits)
