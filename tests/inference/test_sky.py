import numpy as np
import pytest
import torch

from depthloom import complete, upsample
from depthloom.geometry.sky import widen_skyline
from depthloom.models.base import Network
from depthloom.models.checkpoint import build_model
from depthloom.models.forward import Prediction


class Overcast(Network):
    """Sees sky everywhere, even at a measurement."""

    architecture, job = "overcast", "complete"

    def __init__(self):
        super().__init__()
        self.chance = torch.nn.Parameter(torch.tensor(0.75))

    def forward(self, depth, image):
        return Prediction(torch.full_like(depth, 9), sky=self.chance * torch.ones_like(depth))


@pytest.mark.parametrize("kind", [np.asarray, torch.tensor])
@pytest.mark.parametrize("batch", [(), (2,), (2, 1)])
def test_sky_comes_in_the_form_of_the_depth(kind, batch):
    depth = np.broadcast_to(np.eye(12, 16), (*batch, 12, 16))
    result = complete(kind(depth), model=Overcast(), size=(24, 32))
    assert type(result.sky) is type(result.depth)
    assert (result.sky.shape, result.sky.dtype) == ((*batch, 24, 32), result.depth.dtype)
    assert (result.sky == 0.75).all()


def test_a_kept_measurement_is_not_sky():
    depth = np.eye(12, 16)
    np.testing.assert_array_equal(complete(depth, model=Overcast(), keep_measured=True).sky, 0.75 * (depth == 0))


def test_it_is_none_where_it_is_not_estimated():
    assert complete(np.eye(12, 16), model=build_model("dcga-lite", {"sky": False})).sky is None
    assert upsample(np.ones((6, 8)), scale=2).sky is None


@pytest.mark.parametrize("is_scan", [False, True])
def test_only_near_scattered_points_does_the_skys_rim_take_the_depth_beside_it(is_scan):
    sky = np.float32(np.arange(200) < 100)[:, None].repeat(600, 1)
    depth, sparse = np.where(sky, 30, 10).astype(np.float32), np.zeros_like(sky)
    sparse[110, : 100 : 2 if is_scan else 20] = 10
    widen_skyline(depth, sky, sparse)
    assert (depth[:94] == 30).all() and (depth[:100, 150:] == 30).all()
    assert (depth[94:100, :100] == (30 if is_scan else 10)).all()
    np.testing.assert_array_equal(sky > 0.5, depth == 30)
