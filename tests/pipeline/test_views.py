from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from colmap_models import WALL, write_picture, write_project

from depthloom import Result, open_capture
from depthloom.captures.inputs import Inputs
from depthloom.geometry.projection import unproject
from depthloom.pipeline.run import run
from depthloom.pipeline.settings import Outputs
from depthloom.pipeline.views import cross_checked

PATCH, INSIDE, AWAY = np.s_[40:80, 60:100], np.s_[45:75, 65:95], np.s_[90:]


@pytest.fixture
def capture(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_project(tmp_path, [f"{name}.png" for name in "abcd"])
    return open_capture(tmp_path)


def wall(frame):
    pose, size = frame.world_from_camera, frame.depth.shape
    rays = unproject(np.ones(size), frame.calibration) @ pose[2, :3]
    return np.float32((WALL - pose[2, 3]) / rays).reshape(size)


def misled(factor, own_error, others_error=0.01):
    """A model that has a patch of view b at `factor` times its depth."""

    def predict(frame):
        depth, error = wall(frame), np.full(frame.depth.shape, others_error, np.float32)
        if frame.name == "b":
            depth[PATCH], error[PATCH] = factor * depth[PATCH], own_error
        return Result(depth, error * depth)

    return predict


@pytest.mark.parametrize("factor", [0.7, 1.3])
@pytest.mark.parametrize(("own_error", "others_error"), [(0.01, 0.01), (0.2, 0.01), (0.2, 0.2)])
def test_a_patch_that_the_other_views_contradict_is_mended_and_masked(capture, factor, own_error, others_error):
    predict = cross_checked(misled(factor, own_error, others_error), capture)
    for frame in capture:
        result, truth = predict(frame), wall(frame)
        np.testing.assert_allclose(result.depth[INSIDE], truth[INSIDE], rtol=0.005)
        assert result.valid[INSIDE].mean() == (frame.name != "b" and others_error < 0.05)
        if others_error < 0.05:
            np.testing.assert_array_equal((result.depth * result.valid)[AWAY], truth[AWAY])


def test_a_contradicted_point_is_masked_and_not_moved(capture):
    def predict(frame):
        result = misled(0.7, 0.01)(frame)
        return replace(result, measured=result.depth * (np.indices(frame.depth.shape) % 10 == 0).all(0))

    frame = capture.entries[1].load()
    result = cross_checked(predict, capture)(frame)
    assert result.depth[60, 80] == predict(frame).depth[60, 80] and not result.valid[60, 80]


def complete(output, predict, **options):
    return run("complete", Inputs(Path()), Outputs(Path(output), format="npy", **options), lambda: predict)


def test_a_resumed_run_gives_the_same_maps(capture):
    complete("out", misled(0.7, 0.01), unmasked=True)
    whole = np.load("out/b.npy")
    np.testing.assert_allclose(whole[INSIDE], wall(capture.entries[1].load())[INSIDE], rtol=0.005)
    Path("out/b.npy").unlink()
    assert complete("out", misled(0.7, 0.01), unmasked=True).written == 1
    np.testing.assert_array_equal(np.load("out/b.npy"), whole)


def test_a_missing_neighbour_fails_alone_and_makes_the_others_stale_when_it_comes(capture):
    Path("images/c.png").unlink()
    assert complete("out", misled(0.7, 0.01)).failed == ["c"]
    assert not np.load("out/b.npy")[INSIDE].any()
    write_picture(Path("images/c.png"), 30)
    with pytest.warns(UserWarning, match="made again"):
        assert complete("out", misled(0.7, 0.01)).written == 4
