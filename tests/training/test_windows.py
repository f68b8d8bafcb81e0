import numpy as np
import pytest

from depthloom.training.samples.completion import composite


@pytest.mark.parametrize(("share", "gap"), [(0.1, 1), (0.5, 3), (0.85, 30)])
def test_a_pasted_layer_keeps_its_shape_and_colour_and_stands_in_front(share, gap):
    ramp = np.linspace(1, 9, 40 * 60, dtype=np.float32).reshape(40, 60)
    front = (np.ones((40, 60, 3), np.float32), ramp)
    back = (np.zeros((40, 60, 3), np.float32), np.random.default_rng(0).uniform(2, 4, (40, 60)).astype(np.float32))
    image, depth = composite(front, back, share, gap)
    pasted = image[..., 0] > 0.5
    assert pasted.mean() == pytest.approx(share, abs=0.01)
    np.testing.assert_array_equal(depth[~pasted], back[1][~pasted])
    assert back[1][pasted].min() / depth[pasted].max() == pytest.approx(gap)
    assert np.ptp(np.log(depth / ramp)[pasted]) < 1e-5
