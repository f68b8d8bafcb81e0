import pytest
import torch
from torch import nn

from depthloom.nn.ranges import observing


def test_a_range_clips_outliers_but_holds_a_rare_flag_and_leaves_room_in_a_silent_channel():
    samples, layers = torch.ones(40, 4, 2, 2), nn.Sequential(nn.Conv2d(4, 1, 1))
    samples[0, 1], samples[0, 2], samples[:, 3] = 50, 1.9, 0
    with observing(layers) as ranges:
        for batch in samples.split(8):
            layers(batch)
    assert not ranges["0"].signed
    assert ranges["0"].limits == pytest.approx((1, 2, 1.9, 0.25))
    assert not layers[0]._forward_pre_hooks
