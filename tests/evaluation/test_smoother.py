import cv2
import numpy as np
import pytest

from depthloom.evaluation.methods import smoother_fill, smoother_resize


def scene(channels):
    rng = np.random.default_rng(0)
    right = np.indices((24, 36))[1] >= 18
    image = (60 + 120 * right[..., None] + rng.integers(0, 6, (24, 36, channels))).astype(np.uint8).squeeze()
    return image, (2 + 3 * right + rng.normal(0, 0.05, right.shape)).astype(np.float32), rng.random(right.shape) < 0.1


@pytest.mark.skipif(not hasattr(cv2, "ximgproc"), reason="needs OpenCV's contrib modules")
@pytest.mark.parametrize("channels", [None, 1, 3])
def test_ours_answers_as_opencv_does(channels, monkeypatch):
    image, depth, known = scene(channels or 1)
    image = image if channels else None

    def both():
        return smoother_fill(depth * known, image, depth.shape), smoother_resize(depth[::3, ::3], image, depth.shape)

    expected = both()
    monkeypatch.delattr(cv2, "ximgproc")
    np.testing.assert_allclose(both(), expected, rtol=1e-4)


@pytest.mark.parametrize("size", [(1, 1), (1, 3), (3, 1)])
def test_ours_keeps_a_flat_map_of_any_shape(size, monkeypatch):
    monkeypatch.delattr(cv2, "ximgproc", raising=False)
    np.testing.assert_allclose(smoother_fill(np.full(size, 2, np.float32), None, size), 2, rtol=1e-5)


def test_without_contrib_it_fills_up_to_the_images_edge(monkeypatch):
    monkeypatch.delattr(cv2, "ximgproc", raising=False)
    image, depth, known = scene(3)
    assert np.abs(smoother_fill(depth * known, image, depth.shape) - depth.round()).max() < 0.1
