import sys
from functools import cache, partial

import journeys
import numpy as np
import pytest
import torch

import depthloom
from depthloom import InputError, Stream
from depthloom.geometry.calibration import Calibration
from depthloom.geometry.lens import Lens
from depthloom.inference.stream.history import MOST_POINTS
from depthloom.synthetic.raycast import Pinhole

MODEL = "dcga-nano"
CAMERA, SIZE = Pinhole(120, 160, 130, 79.5, 59.5), (120, 160)
CALIBRATION = Calibration([[130, 0, 79.5], [0, 130, 59.5], [0, 0, 1]], size=SIZE)


@cache
def walk(speed):
    """Shots of a room that a person crosses, each with 150 new points, and what they give alone."""
    rng = np.random.default_rng(1)
    shots = list(journeys.walk(rng, speed).shots(rng, CAMERA, 10))
    inputs = [shot.depth * (rng.random(SIZE) < 150 / shot.depth.size) * rng.normal(1, 0.01, SIZE) for shot in shots]
    alone = [
        depthloom.complete(depth, shot.image, model=MODEL).depth for shot, depth in zip(shots, inputs, strict=True)
    ]
    return shots, inputs, np.array(alone)


def streamed(speed, calibration=CALIBRATION, pose=lambda shot: shot.world_from_camera, unit=1):
    stream, (shots, inputs, _) = Stream(calibration, MODEL), walk(speed)
    frames = zip(shots, inputs, strict=True)
    return np.array([stream.complete(unit * d, s.image, world_from_camera=pose(s)).depth / unit for s, d in frames])


def error_ratio(depths, speed, where=True):
    shots, _, alone = walk(speed)
    truth = np.array([shot.depth for shot in shots])
    ours, single = ((abs(each - truth) / truth.clip(0.1) * (truth > 0) * where)[4:].sum() for each in (depths, alone))
    return ours / single


def started(frames=2, **options):
    stream, (shots, inputs, _) = Stream(CALIBRATION, MODEL, **options), walk(0)
    for shot, depth in zip(shots[:frames], inputs, strict=False):
        stream.complete(depth, shot.image, world_from_camera=np.eye(4), stamp=shot.stamp)
    return stream, inputs[frames], shots[frames].image


def shifted(x):
    return np.array([[1, 0, 0, x], [0, 1, 0, 0], [0, 0, 1, 0], [0, 0, 0, 1.0]])


def noisy_wall(rng, depth=2.0):
    """With noise in blotches, which no single frame can tell from shape."""
    return depth * (1 + np.kron(rng.normal(0, 0.005, (24, 32)), np.ones((4, 4))))


def test_poses_cut_the_error_and_the_first_frame_is_as_alone():
    depths = streamed(0.4)
    np.testing.assert_array_equal(depths[0], walk(0.4)[2][0])
    assert error_ratio(depths, 0.4) < 0.85


def test_the_unit_and_the_worlds_origin_do_not_matter():
    def in_millimetres(shot):
        pose = shifted(4e5) @ shot.world_from_camera
        pose[:3, 3] *= 1000
        return pose

    assert np.median(abs(streamed(0.4, pose=in_millimetres, unit=1000) / streamed(0.4) - 1)[-1]) < 1e-3


def test_a_still_view_is_steadied_and_a_person_leaves_no_trail():
    (shots, _, alone), depths = walk(0), streamed(0, None, lambda shot: None)
    moving = np.array([shot.moving for shot in shots])
    ours, single = (
        (abs(np.diff(np.log(each[4:]), axis=0)) > 0.05)[:, ~moving.any(0)].mean() for each in (depths, alone)
    )
    assert ours < single / 3
    assert error_ratio(depths, 0, np.logical_or.accumulate(moving) & ~moving) < 1.05
    assert error_ratio(depths, 0, moving) < 1.15


@pytest.mark.parametrize(
    ("calibration", "pose"),
    [(None, lambda shot: None), (CALIBRATION, lambda shot: None), (CALIBRATION, lambda shot: np.eye(4))],
    ids=["no camera", "no poses", "stuck poses"],
)
def test_a_camera_that_moves_unannounced_does_no_harm(calibration, pose):
    assert error_ratio(streamed(0.4, calibration, pose), 0.4) < 1.03


def test_nor_does_one_with_no_pictures():
    stream, (shots, inputs, _) = Stream(None, MODEL), walk(0.4)
    errors = [
        [
            abs(complete(depth).depth / shot.depth.clip(0.1) - 1).mean()
            for shot, depth in zip(shots, inputs, strict=True)
        ]
        for complete in (stream.complete, partial(depthloom.complete, model=MODEL))
    ]
    assert sum(errors[0]) < 1.05 * sum(errors[1])


WRONG_POSES = {
    "inverted": np.linalg.inv,
    "a body's axes": lambda pose: pose @ [[0, -1, 0, 0], [0, 0, -1, 0], [1, 0, 0, 0], [0, 0, 0, 1]],
    "stuck": lambda pose: np.eye(4),
}


@pytest.mark.parametrize("job", ["complete", "denoise"])
@pytest.mark.parametrize("wrong", WRONG_POSES.values(), ids=WRONG_POSES)
def test_wrong_poses_do_no_harm_with_no_pictures_and_are_reported(job, wrong):
    (shots, sparse, _), model = walk(1), MODEL if job == "complete" else "atgv-lite"
    stream, errors = Stream(CALIBRATION, model), []
    with pytest.warns(UserWarning, match="the poses do not fit") as warned:
        for shot, depth in zip(shots[:5], sparse if job == "complete" else [s.depth for s in shots], strict=False):
            ours = getattr(stream, job)(depth, world_from_camera=wrong(shot.world_from_camera))
            alone = getattr(depthloom, job)(depth, model=model)
            errors.append([abs(each.depth / shot.depth.clip(0.1) - 1)[shot.depth > 0].mean() for each in (ours, alone)])
    ours, alone = np.sum(errors, 0)
    assert ours <= 1.005 * alone and len(warned) == 1


def test_history_returns_after_one_wrong_pose():
    stream, (shots, inputs, _), counts = Stream(CALIBRATION, MODEL), walk(1), []
    with pytest.warns(UserWarning, match="the poses do not fit"):
        for index, (shot, depth) in enumerate(zip(shots, inputs, strict=True)):
            stream.complete(depth, world_from_camera=shot.world_from_camera @ shifted(0.5 * (index == 2)))
            counts.append(stream.frames)
    assert counts[:4] == [1, 2, 1, 1] and counts[-1] > 1


def test_no_frame_of_a_turn_in_traffic_is_worse_than_alone():
    rng, camera = np.random.default_rng(0), Pinhole(88, 304, 180, 151.5, 40)
    calibration = Calibration([[180, 0, 151.5], [0, 180, 40], [0, 0, 1]], np.eye(4), (88, 304))
    journey, stream = journeys.drive(rng), Stream(calibration, MODEL)
    for shot in list(journey.shots(rng, camera, 15))[8:]:
        scan = journey.sweep(rng, shot.stamp, np.eye(4))[1::4].reshape(-1, 3)
        ours = stream.complete(scan, shot.image, world_from_camera=shot.world_from_camera)
        alone = depthloom.complete(depthloom.project(scan, calibration), shot.image, model=MODEL)
        scored = (shot.depth > 0) & (shot.depth < 80)
        assert abs(ours.depth - shot.depth)[scored].mean() < 1.02 * abs(alone.depth - shot.depth)[scored].mean()
        np.testing.assert_array_equal(ours.measured, alone.measured)
    assert stream.frames == 7


@pytest.mark.parametrize("job", ["denoise", "upsample"])
def test_a_depth_cameras_noise_falls_and_a_new_thing_shows_at_once(job):
    rng, stream, options = np.random.default_rng(0), Stream(None), {"scale": 2} if job == "upsample" else {}
    for _ in range(8):
        ours = getattr(stream, job)(depth := noisy_wall(rng), **options).depth
    assert ours.std() < 0.7 * getattr(depthloom, job)(depth, **options).depth.std()
    depth = noisy_wall(rng)
    depth[16:32, 16:40] = 1.5
    ours = getattr(stream, job)(depth, **options).depth
    scale = options.get("scale", 1)
    np.testing.assert_allclose(ours[18 * scale : 30 * scale, 18 * scale : 38 * scale], 1.5, rtol=0.01)


def test_a_slow_approach_is_followed():
    rng, stream = np.random.default_rng(0), Stream(None)
    for distance in 2 * 0.994 ** np.arange(14):
        result = stream.denoise(noisy_wall(rng, distance))
    assert result.depth.mean() == pytest.approx(distance, rel=0.006)


def test_measured_and_rejected_speak_of_this_frame_alone():
    stream, depth, image = started(3)
    result = stream.complete(depth, image, world_from_camera=np.eye(4), keep_measured=True)
    np.testing.assert_array_equal(result.measured, depth.astype(np.float32))
    np.testing.assert_array_equal(result.depth[depth > 0], result.measured[depth > 0])
    assert not result.rejected[depth == 0].any()


def test_tensors_give_what_arrays_give_and_results_are_the_callers_own():
    (shots, inputs, _), arrays, tensors = walk(0.4), Stream(CALIBRATION, MODEL), Stream(CALIBRATION, MODEL)
    for shot, depth in zip(shots[:3], inputs, strict=False):
        expected = arrays.complete(depth, shot.image, world_from_camera=shot.world_from_camera)
        image, pose = torch.tensor(shot.image).permute(2, 0, 1), torch.tensor(shot.world_from_camera)
        result = tensors.complete(torch.tensor(depth)[None, None], image, world_from_camera=pose)
        np.testing.assert_allclose(result.depth[0, 0].numpy(), expected.depth, rtol=1e-3)
        for maps in (result.depth, result.uncertainty, result.sky, result.measured, image, pose):
            maps.zero_()


def test_another_size_and_a_lens_carry_history_too():
    calibration = Calibration(CALIBRATION.intrinsics, size=SIZE, lens=Lens("plumb_bob", (0.01, 0, 0, 0, 0)))
    stream, (shots, inputs, _) = Stream(calibration, MODEL), walk(0.4)
    for shot, depth in zip(shots[:3], inputs, strict=False):
        result = stream.complete(depth, shot.image, world_from_camera=shot.world_from_camera, size=(180, 240))
    assert (stream.frames, result.depth.shape) == (3, (180, 240))
    np.testing.assert_array_equal(result.measured, depth.astype(np.float32))


@pytest.mark.parametrize(
    "change",
    [{"stamp": 5.0}, {"stamp": -3.0}, {"world_from_camera": shifted(30)}, {"scale": 3}],
    ids=["gap", "back in time", "jump in pose", "another scene"],
)
def test_it_starts_afresh(change):
    stream, depth, image = started()
    options = {"world_from_camera": np.eye(4), "stamp": 0.2} | change
    depth = options.pop("scale", 1) * depth
    result = stream.complete(depth, image, **options)
    assert stream.frames == 1
    np.testing.assert_array_equal(result.depth, depthloom.complete(depth, image, model=MODEL).depth)


def test_max_gap_allows_a_slow_camera():
    stream, depth, image = started(max_gap=10)
    stream.complete(depth, image, stamp=5.0)
    assert stream.frames == 3


def test_memory_is_bounded():
    rng, stream = np.random.default_rng(0), Stream(None, MODEL)
    for _ in range(10):
        stream.complete(2.0 * (rng.random(SIZE) < 0.09))
    assert len(stream._history.last.points) == MOST_POINTS


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"world_from_camera": np.eye(3)}, "4×4"),
        ({"world_from_camera": np.full((4, 4), np.nan)}, "world_from_camera.*finite"),
        ({"world_from_camera": shifted(1).T}, "transpose"),
        ({"world_from_camera": np.diag((2, 2, 2, 1))}, "not a rotation"),
        ({"stamp": "noon"}, "seconds"),
        ({"scan": np.ones((9, 2))}, "N×3"),
        ({"depth": np.zeros(SIZE)}, "no valid point"),
        ({"depth": np.ones((2, *SIZE)), "image": None}, "one frame at a time"),
        ({"depth": np.ones((60, 80)), "image": None}, "80×60, and those before it were 160×120.*reset"),
        ({"depth": np.ones((60, 60)), "image": None}, "calibration is for 160×120"),
    ],
)
def test_a_bad_frame_is_refused_and_costs_no_history(options, message):
    stream, depth, image = started()
    with pytest.raises(InputError, match=message):
        stream.complete(**{"depth": depth, "image": image} | options)
    result = stream.complete(depth, image)
    np.testing.assert_array_equal(result.depth, started()[0].complete(depth, image).depth)


def test_reset_allows_another_size():
    stream, *_ = started()
    stream.reset()
    assert stream.complete(np.ones((60, 80))).depth.shape == (60, 80)


def test_a_gap_or_another_call_allows_another_size():
    stream, small = Stream(None), np.ones((24, 32))
    stream.denoise(np.ones((12, 16)), stamp=0.0)
    assert stream.denoise(small, stamp=5.0).depth.shape == (24, 32)
    assert stream.upsample(small, scale=2).depth.shape == (48, 64)


def test_a_new_calibration_allows_another_size_though_its_first_frame_fails():
    stream, small = started()[0], np.ones((60, 80))
    stream.calibration = CALIBRATION.resized((60, 80))
    with pytest.raises(InputError, match="the image is"):
        stream.complete(small, walk(0)[0][0].image)
    assert stream.complete(small).depth.shape == (60, 80)


@pytest.mark.parametrize(
    ("options", "cause"),
    [(lambda n: {"stamp": n * 10**8}, "in seconds"), (lambda n: {"world_from_camera": shifted(30 * n)}, "one unit")],
)
def test_a_history_that_never_helps_says_why(options, cause):
    stream = Stream(CALIBRATION, MODEL)
    with pytest.warns(UserWarning, match=cause) as warned:
        for number in range(6):
            stream.complete(np.ones((24, 32)), **options(number))
    assert len(warned) == 1


@pytest.mark.parametrize(("depth_unit", "pose_unit", "count"), [(1000, 1, 1), (1000, 1000, 0), (1, 1, 0)])
def test_depth_in_millimetres_with_poses_in_metres_is_reported(depth_unit, pose_unit, count, recwarn):
    stream, (shots, inputs, _) = Stream(CALIBRATION, MODEL), walk(1)
    for shot, depth in zip(shots[:2], inputs, strict=False):
        pose = shot.world_from_camera.copy()
        pose[:3, 3] *= pose_unit
        stream.complete(depth_unit * depth, world_from_camera=pose)
    assert sum("poses in metres" in str(each.message) for each in recwarn) == count


@pytest.mark.parametrize(("focal", "frames"), [(130.1, 3), (135, 1)])
def test_a_camera_may_focus_but_not_zoom(focal, frames):
    stream, depth, image = started()
    stream.calibration = Calibration([[focal, 0, 79.55], [0, focal, 59.5], [0, 0, 1]], size=SIZE)
    stream.complete(depth, image, world_from_camera=np.eye(4))
    assert stream.frames == frames


def test_a_pose_needs_a_calibration():
    with pytest.raises(InputError, match="give the Stream a calibration"):
        Stream(None).complete(np.ones(SIZE), world_from_camera=np.eye(4))
    with pytest.raises(InputError, match="in pixels"):
        Stream(np.eye(3))


def test_without_kiss_icp_it_says_so_once_and_goes_on(monkeypatch):
    monkeypatch.setitem(sys.modules, "kiss_icp.voxelization", None)
    stream, scan = Stream(CALIBRATION, MODEL), np.random.default_rng(0).uniform((-1, -1, 2), (1, 1, 2), (300, 3))
    with pytest.warns(UserWarning, match="'motion' extra") as caught:
        stream.complete(scan), stream.complete(scan)
    assert (len(caught), stream.frames) == (1, 2)
