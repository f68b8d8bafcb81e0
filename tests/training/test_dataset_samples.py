from types import SimpleNamespace

import narrow
import numpy as np
import pytest
import torch
import trees

from depthloom import InputError
from depthloom.captures.frame import Frame
from depthloom.captures.inputs import Inputs
from depthloom.training.losses import LossOptions, dcga_loss
from depthloom.training.plan import Start, make_plan
from depthloom.training.samples.captured import CaptureSamples, FinetuneSamples, augmented

IMAGE, TRUTH = trees.scene(0)


@pytest.fixture(scope="module")
def finetune_sample(tmp_path_factory):
    """Of any frame, as for validation."""
    data = Inputs(trees.plain(tmp_path_factory.mktemp("frames")))
    return lambda rng, frame, size: FinetuneSamples(narrow.recipe("finetune", crop=size), data, True).sample(rng, frame)


def test_an_epoch_sees_each_training_frame_once_and_no_validation_frame(tmp_path):
    data, recipe = Inputs(trees.plain(tmp_path, frames=9)), narrow.recipe("finetune", batch=3)
    samples, held_out = CaptureSamples(recipe, data, False), CaptureSamples(recipe, data, True).capture
    samples.sample = lambda rng, frame: frame.truth.sum()
    first, second = ([samples(step, slot) for step in steps for slot in range(3)] for steps in ((0, 1), (2, 3)))
    assert len(set(first)) == 6 and sorted(first) == sorted(second) and first != second
    assert len({frame.truth.sum() for frame in held_out} - set(first)) == 3


def test_epochs_count_the_seeded_subset(tmp_path):
    recipe = narrow.recipe("dcga-kitti-64", steps=0, epochs=10, frames=3)
    assert make_plan(recipe, Inputs(trees.kitti(tmp_path)), Start()).recipe.steps == 15


@pytest.mark.parametrize("is_nyu", [False, True])
def test_augmentation_keeps_image_and_depth_together_and_divides_by_the_zoom(is_nyu):
    """A disc's area times its squared depth does not change as the camera nears it."""
    side = 400 if is_nyu else 200
    disc = np.hypot(*(np.indices((side, side)) - side / 2)) < side / 10
    frame = Frame(
        np.repeat(255 * disc[..., None], 3, 2).astype(np.uint8), truth=np.where(disc, 2, 9).astype(np.float32)
    )
    for seed in range(5):
        result = augmented(np.random.default_rng(seed), frame, narrow.recipe("dcga-nyu", crop=(190, 196)), is_nyu)
        seen = (result.truth > 0) & (result.truth < 0.6 * result.truth.max())
        assert np.mean(seen != (result.image[..., 0] > 127)) < 0.002
        assert seen.sum() * result.truth[seen].min() ** 2 == pytest.approx(np.pi * 20**2 * 2**2, rel=0.05)


def test_the_papers_loss_is_l1_plus_l2_under_the_cap():
    truth, depth = torch.tensor([[2.0, 0, 50], [4, 7, 13]]).view(2, 1, 1, 1, 3)
    losses = dcga_loss(
        lambda *_: SimpleNamespace(depth=depth), {"depth": 0, "image": 0, "truth": truth}, LossOptions(max_depth=10)
    )
    assert (losses["loss"].item(), losses["error"].item()) == pytest.approx(((2 + 4) / 2, ((4 + 37**2) / 2) ** 0.5))


def test_scans_lose_whole_lines_and_varied_shares(finetune_sample):
    rows = np.indices((48, 48))[0]
    frame = Frame(None, np.where(rows % 4 == 0, np.float32(5), 0) * (np.arange(48) % 2), lines=rows // 4)
    shares, whole_lines = [], 0
    for seed in range(40):
        sample = finetune_sample(np.random.default_rng(seed), frame, (48, 48))
        kept = (sample["depth"][0] > 0).sum(1)
        assert kept.any() and np.count_nonzero(sample["truth"]) == np.count_nonzero(frame.depth) > kept.sum()
        shares.append(kept.sum() / np.count_nonzero(frame.depth))
        whole_lines += set(kept) == {0, 24}
    assert 20 < whole_lines < 40 and min(shares) < 0.2 and max(shares) > 0.7


def test_a_depth_cameras_frame_is_padded_to_the_window(finetune_sample):
    sample = finetune_sample(np.random.default_rng(0), Frame(IMAGE, TRUTH), (60, 80))
    assert sample["image"].shape == (3, 60, 80) and sample["weight"].sum() == TRUTH.size
    assert 0 < np.count_nonzero(sample["depth"]) < TRUTH.size


def test_a_frame_of_one_point_cannot_be_learned_from(finetune_sample):
    with pytest.raises(InputError, match="too few measurements"):
        finetune_sample(np.random.default_rng(0), Frame(None, np.diag(np.float32([0, 1, 0]))), (8, 8))
