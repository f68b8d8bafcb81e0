import numpy as np
import pytest

from depthloom.synthetic import sensors
from depthloom.synthetic.builder import Builder, rotation
from depthloom.synthetic.indoors import blocks, clutter, room
from depthloom.synthetic.raycast import BOX, CYLINDER, ELLIPSOID, Pinhole, cast, render
from depthloom.synthetic.sensors import RESAMPLERS, add_noise, as_a_phone_sees, shrink
from depthloom.synthetic.streets import street
from depthloom.synthetic.textures import make_textures

CAMERA = Pinhole(48, 64, 80, 31.5, 23.5)
TEXTURES = make_textures(np.random.default_rng(0))


def scene_of(*solids):
    world = Builder(np.random.default_rng(0), len(TEXTURES))
    for kind, centre, half, *rest in solids:
        world.add(kind, centre, half, world.material(0.1), *rest)
    return world.finish()


@pytest.mark.parametrize(
    ("kind", "taper", "gauge"),
    [
        (BOX, 0, lambda x, y, z: np.abs([x, y, z]).max(0)),
        (ELLIPSOID, 0, lambda x, y, z: np.sqrt(x * x + y * y + z * z)),
        (CYLINDER, 0, lambda x, y, z: np.maximum(np.hypot(x, z), np.abs(y))),
        (CYLINDER, 1, lambda x, y, z: np.maximum(np.hypot(x, z) + (1 - y) / 2, np.abs(y))),
    ],
)
@pytest.mark.parametrize("angles", [(0.4, 0.9, -0.3), (1.4, 0, 0.2), (-1.4, 0.1, 0)])
def test_rays_stop_where_marching_first_enters_the_solid(kind, taper, gauge, angles):
    centre, half, turn = np.array((0.3, -0.2, 5)), np.array((1.2, 0.9, 0.6)), rotation(angles)
    depth, _ = cast(scene_of((kind, centre, half, turn, taper)), np.zeros(3), CAMERA.rays())
    steps = np.linspace(3.5, 6.5, 601)
    inside = gauge(*np.moveaxis((steps[:, None, None, None] * CAMERA.rays() - centre) @ turn / half, -1, 0)) <= 1
    marched = steps[inside.argmax(0)] * inside.any(0)
    assert inside.any(0).sum() > 100
    assert (np.abs(depth - marched) > 0.006).sum() <= 0.03 * inside.any(0).sum()  # marching can step over a corner


@pytest.mark.parametrize("make", [room, clutter, blocks, street])
def test_scenes_follow_their_seed_and_culling_loses_nothing(make):
    scenes = [make(np.random.default_rng(seed), len(TEXTURES)) for seed in (1, 1, 2)]
    (image, depth), again, other = (render(scene, CAMERA, TEXTURES) for scene in scenes)
    assert np.array_equal(image, again[0])
    assert not np.array_equal(depth, other[1])
    assert 0 <= image.min() < image.max() <= 1
    rays = CAMERA.rays()[::5, ::5].reshape(-1, 1, 1, 3)
    alone = [cast(scenes[0], np.zeros(3), ray)[0].item() for ray in rays]
    np.testing.assert_array_equal(alone, depth[::5, ::5].ravel())


def test_lidar_sees_past_a_near_thing_only_from_a_shifted_origin():
    scene = scene_of((BOX, (0, 0, 20), (30, 30, 0.1)), (BOX, (0, 0.5, 3), (0.3, 0.3, 0.01)))
    camera = Pinhole(120, 160, 300, 80, 10)
    covered = render(scene, camera, TEXTURES)[1] < 10

    def shown_through(baseline):
        scans = [sensors.lidar_scan(np.random.default_rng(seed), scene, camera, 64, baseline) for seed in range(6)]
        return np.mean([(scan[covered] > 10).sum() / (scan[covered] > 0).sum() for scan in scans])

    assert shown_through(0) < 0.03
    assert shown_through(0.5) > 0.15


def test_sensors_keep_true_values():
    rng = np.random.default_rng(3)
    image, truth = render(room(rng, len(TEXTURES)), CAMERA, TEXTURES)
    for depth in (
        sensors.points(rng, truth, image, 1e-4, corner_share=0),
        sensors.points(rng, truth, image, 0.02, corner_share=1),
        sensors.grid_points(rng, truth),
        sensors.camera_holes(rng, truth, image),
    ):
        assert 0 < (depth > 0).mean() < 1
        np.testing.assert_array_equal(depth[depth > 0], truth[depth > 0])


@pytest.mark.parametrize("resampler", RESAMPLERS)
def test_resamplers_keep_pixel_centres(resampler):
    ramp = np.broadcast_to(np.arange(60, dtype=np.float32), (30, 60)).copy()
    np.testing.assert_allclose(shrink(ramp, (10, 20), resampler)[5, 4:-4], 3 * np.arange(4, 16) + 1, atol=1e-3)


def test_the_papers_noise():
    noisy = add_noise(np.random.default_rng(0), np.full((100, 100), 93, np.float32), "inverse")
    assert noisy.std() == pytest.approx(651 / 93, rel=0.03)


def test_a_phone_misplaces_an_edge_by_a_pixel_or_two_and_keeps_the_planes():
    truth = np.where(np.arange(256) < 128, 50, 100).astype(np.float32) * np.ones((256, 1), np.float32)
    seen = np.stack([as_a_phone_sees(np.random.default_rng(seed), truth, (32, 32)) for seed in range(20)])
    astray = np.abs((seen > 75).sum(2) - 16)
    assert 0.1 < astray.mean() < 1 and astray.max() <= 3
    np.testing.assert_allclose(seen[..., :8], 50, rtol=0.02)
