import numpy as np
import pytest
from PIL import Image

from depthloom import InputError
from depthloom.io.depth import read_mask

LEVELS = np.random.default_rng(0).integers(0, 3, (9, 11), np.uint8)


def test_arrays_are_read_as_stored(tmp_path):
    for stored, expected in ((LEVELS > 1, LEVELS > 1), (np.where(LEVELS, -0.5, np.nan), np.where(LEVELS, -0.5, 0))):
        np.save(tmp_path / "m.npy", stored)
        found = read_mask(tmp_path / "m.npy")
        np.testing.assert_array_equal(found, expected)
        assert found.dtype == np.float32


@pytest.mark.parametrize("suffix", [".png", ".bmp", ".tif"])
def test_pictures_are_read_as_stored(tmp_path, suffix):
    path = tmp_path / f"m{suffix}"
    for stored in (LEVELS, LEVELS > 1):
        Image.fromarray(stored).save(path)
        np.testing.assert_array_equal(read_mask(path), stored)


@pytest.mark.parametrize(
    ("palette", "values"),
    [([0, 0, 0, 128, 0, 0, 0, 128, 0], [0, 1, 2]), ([255, 255, 255, 0, 0, 0, 9, 9, 9], [255, 0, 9])],
    ids=["labels", "shuffled greys"],
)
def test_palettes(tmp_path, palette, values):
    picture = Image.fromarray(LEVELS)
    picture.putpalette(palette)
    picture.save(tmp_path / "m.png")
    np.testing.assert_array_equal(read_mask(tmp_path / "m.png"), np.array(values)[LEVELS])


def test_what_is_no_mask_is_refused(tmp_path):
    blank = 0 * LEVELS
    for name, channels, cause in (
        ("m.jpg", [LEVELS] * 3, "lossless"),
        ("m.png", [LEVELS, blank, blank], "one grey channel"),
        ("m.png", [blank, blank, blank, LEVELS], "transparency"),
    ):
        Image.fromarray(np.dstack(channels)).save(tmp_path / name)
        with pytest.raises(InputError, match=cause):
            read_mask(tmp_path / name)
