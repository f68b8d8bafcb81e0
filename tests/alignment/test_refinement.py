from dataclasses import replace

import cv2
import numpy as np
import pytest
from yards import RIG, changed, error, picture, scan

from depthloom import InputError
from depthloom.alignment.calibrating import describe
from depthloom.alignment.features import angles_of
from depthloom.alignment.refinement import Observation, refine
from depthloom.alignment.tiles import Tiles
from depthloom.geometry.lens import Lens

pytestmark = pytest.mark.filterwarnings("error")


def refined(rig, seeds=range(2)):
    return refine([Observation.of(scan(seed), picture(seed), rig) for seed in seeds], rig)


def driven(speeds, late):
    """Each picture is taken `late` seconds after its scan, on the way ahead."""
    observations = [
        Observation.of(scan(seed), picture(seed, (0, 0, speed * late)), RIG, np.array([0, 0, 0, 0, 0, speed], float))
        for seed, speed in enumerate(speeds)
    ]
    return refine(observations, RIG)


def test_the_jacobians_are_the_derivatives_of_a_points_angles():
    points = np.array([[3, -1, 8], [-9, 2, 5], [0.2, 0.1, 30]])
    tiles = Tiles(np.zeros((3, 1, 1)), angles_of(points), 1 / np.linalg.norm(points, axis=1), np.ones(3), 0.01)
    change = 1e-6 * np.array([1, -2, 3, 20, 10, -30])
    moved = points + np.cross(change[:3], points) + change[3:]
    np.testing.assert_allclose(tiles.jacobians() @ change * 0.01, angles_of(moved) - tiles.angles, atol=1e-9)


def test_the_quick_totals_are_the_plain_ones():
    random = np.random.default_rng(0)
    tiles = Tiles(random.normal(size=(6, 9, 9)), random.uniform(-0.6, 0.6, (6, 2)), np.full(6, 0.1), np.ones(6), 0.01)
    changes = random.normal(0, 0.05, (40, 6))
    plain = [tiles.totals(changes + np.eye(6)[1] * 0.01 * steps) for steps in range(-3, 4)]
    np.testing.assert_allclose(tiles.totals_by_yaw(changes, 3), np.transpose(plain), atol=1e-5)
    moves = np.array([[0, 0, 0, 0.2, -0.1, 0.3], [0, 0, 0, 0, 0, 0]])
    assert tiles.translated(moves[0, 3:]).totals(moves[1:]) == pytest.approx(tiles.totals(moves[:1]))


def test_a_translation_too_small_to_show_does_not_pass_for_a_rotation():
    rig = changed(RIG, metres=(0.025, 0, 0))
    found = refined(rig)
    assert error(found.rig, rig)[1] < 1e-9 and error(found.rig)[0] < 0.1  # a rotation alone fits best at 0.25°


@pytest.mark.parametrize("degrees", [(0, 0, 0), (0, 0, -1.5), (-2.5, 3, 3)])
def test_a_rotation_comes_back_within_what_is_claimed_and_the_rest_is_kept(degrees):
    found = refined(changed(RIG, degrees))
    angle, length = error(found.rig)
    assert angle < 0.08 and length < 1e-9 and found.rig.time_offset == 0
    assert (abs(found.fit.change[:3] + np.radians(degrees)) < 2 * found.fit.deviation[:3]).all()
    assert ("the rig was right" in describe(found)[1]) == (not any(degrees))


def test_a_translation_comes_back_with_a_rotation():
    angle, length = error(refined(changed(RIG, (0.5, -1, 0), (0.15, -0.12, 0.25))).rig)
    assert angle < 0.1 and length < 0.03


def test_a_time_offset_shows_at_several_speeds():
    found = driven([0, 12, 1, 10], late=0.04)
    assert found.rig.time_offset == pytest.approx(0.04, abs=0.004)
    assert error(found.rig)[1] < 0.01


def test_at_one_speed_neither_time_nor_translation_is_guessed():
    found = driven([12, 12, 12], late=0.04)
    assert found.rig.time_offset == 0 and error(found.rig)[1] < 1e-9 and error(found.rig)[0] < 0.1
    assert "look the same" in describe(found)[-1]


def test_the_lens_is_taken_into_account():
    coefficients = (-0.3, 0.05, 0, 0, 0)
    pixels = np.dstack(np.indices(RIG.size, np.float32)[::-1]).reshape(-1, 1, 2)
    ideal = cv2.undistortPoints(pixels, RIG.intrinsics, np.array(coefficients), P=RIG.intrinsics)
    image = cv2.remap(picture(0), ideal.reshape(*RIG.size, 2), None, cv2.INTER_LINEAR)
    rig = changed(replace(RIG, lens=Lens("plumb_bob", coefficients)), (0, 1, 0))
    found = refine([Observation.of(scan(0), image, rig)], rig)
    assert error(found.rig)[0] < 0.1 and found.match > 0.8 * refined(RIG, [0]).match


def test_outlines_are_enough_without_reflectance():
    rig = changed(RIG, (1, -1, 0.5))
    found = refine([Observation.of(replace(scan(seed), intensity=None), picture(seed), rig) for seed in range(3)], rig)
    assert error(found.rig)[0] < 0.1


def test_a_blank_picture_is_declined():
    with pytest.raises(InputError, match="better than chance"):
        refine([Observation.of(scan(0), np.full_like(picture(0), 90), RIG)], RIG)


def test_a_narrow_strip_cannot_tell_the_roll():
    def strip(whole):
        return whole[np.hypot(*whole.points[:, 1:].T) < 0.07 * whole.points[:, 0]]

    with pytest.raises(InputError, match="cannot tell"):
        refine([Observation.of(strip(scan(seed)), picture(seed), RIG) for seed in range(4)], RIG)


def test_a_large_picture_is_kept_small_and_serves_as_well():
    size = 6 * RIG.size[0], 6 * RIG.size[1]
    rig = changed(RIG.resized(size), (1, -1, 0.5))
    observation = Observation.of(scan(0), cv2.resize(picture(0), size[::-1]), rig)
    assert observation.grey.nbytes < size[0] * size[1] / 4
    assert error(refine([observation], rig).rig)[0] < 0.1


def test_frames_that_are_scored_together_still_show_a_time_offset(monkeypatch):
    monkeypatch.setattr("depthloom.alignment.refinement._MAX_GROUPS", 2)
    found = driven([0, 12, 1, 10], late=0.04)
    assert found.rig.time_offset == pytest.approx(0.04, abs=0.004) and error(found.rig)[0] < 0.1
