import numpy as np
import pytest

from depthloom.preview import ColourScale, Panel, depth_scale, draw_panels, error_scale, shaded_normals


def count(picture, colour):
    return (np.asarray(picture) == colour).all(axis=2).sum()


def test_a_lone_point_of_a_large_frame_shows_on_its_backdrop():
    depth = np.zeros((600, 3000), np.float32)
    backdrop = np.full((*depth.shape, 3), (1, 2, 3), np.uint8)
    panel = Panel("points", depth, depth_scale(np.array([1.0, 9.0])), backdrop)
    empty = count(draw_panels([panel]), (1, 2, 3))
    depth[301, 1501] = 4
    assert 4 <= empty - count(draw_panels([panel]), (1, 2, 3)) <= 25


def test_the_worst_of_crowded_residuals_shows_with_its_sign():
    residual, scale = np.full((600, 3000), np.nan), ColourScale(-2, 2, "residual")
    residual[300, 1500:1502] = 1, -2
    picture = draw_panels([Panel("residual", residual, scale)])
    empty = draw_panels([Panel("residual", residual * np.nan, scale)])
    blue, red = scale.colours(np.array([[-2.0, 1]]))[0]
    assert (
        blue.argmax() == 2
        and count(picture, blue) - count(empty, blue) == 25
        and count(picture, red) == count(empty, red)
    )


def test_near_is_red_and_far_is_blue_despite_an_outlier():
    depth = np.linspace(1, 4, 1000)[None]
    depth[0, 500] = 65
    near, far = depth_scale(depth).colours(depth)[0, [0, -1]].astype(int)
    assert near.argmax() == 0
    assert far.argmax() == 2


@pytest.mark.parametrize("shape", [(1, 1), (1, 900), (900, 1)])
def test_any_constant_frame_is_painted(shape):
    depth = np.ones(shape, np.float32)
    scale = depth_scale(depth)
    picture = draw_panels([Panel("é × $x$", depth, scale), Panel("error", 0 * depth, error_scale(0 * depth))])
    assert count(picture, scale.colours(depth)[0, 0]) >= 64 * 64


def test_a_plane_has_its_own_normal_everywhere():
    y, x = np.indices((40, 60))
    normal = np.array([0.36, -0.48, -0.8])  # it faces right, up and the camera
    depth = -2 / (np.dstack(((x - 20) / 50, (y - 25) / 70, np.ones_like(x))) @ normal)
    depth[:5] = 0
    colours = shaded_normals(depth.astype(np.float32), np.array([[50, 0, 20], [0, 70, 25], [0, 0, 1]]))
    assert abs(colours[7:-1, 1:-1] - 127.5 * (1 + abs(normal))).max() <= 1.5 and colours[:5].max() < 50


def test_an_enlarged_image_keeps_its_pixels_sharp():
    colours = np.array([(200, 10, 10), (10, 10, 200)], np.uint8)
    picture = draw_panels([Panel("normals", colours[np.indices((48, 48)).sum(0) % 2])])
    assert [count(picture, colour) for colour in colours] == [480**2 / 2] * 2
