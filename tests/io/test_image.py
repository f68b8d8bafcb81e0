import numpy as np
import pytest
from PIL import Image, ImageOps

from depthloom import InputError
from depthloom.io.image import read_image

PIXELS = np.random.default_rng(0).integers(0, 256, (4, 6, 3), np.uint8)


def tagged(tmp_path, orientation, name="photo.png"):
    exif = Image.Exif()
    exif[0x0112] = orientation
    Image.fromarray(PIXELS).save(tmp_path / name, exif=exif)
    return tmp_path / name


def test_a_quarter_turn_follows_the_depth(tmp_path):
    np.testing.assert_array_equal(read_image(tagged(tmp_path, 6), fits=(2, 3)), PIXELS)
    np.testing.assert_array_equal(read_image(tagged(tmp_path, 6), fits=(3, 2)), np.rot90(PIXELS, -1))


def test_a_half_turn_is_the_users_to_settle(tmp_path):
    path = tagged(tmp_path, 3)
    with pytest.raises(InputError, match="--exif"):
        read_image(path, fits=(4, 6))
    np.testing.assert_array_equal(read_image(path, exif="apply"), PIXELS[::-1, ::-1])
    np.testing.assert_array_equal(read_image(path, exif="ignore"), PIXELS)


@pytest.mark.parametrize("name", ["photo.png", "photo.tif"])
def test_every_orientation_is_applied_or_ignored(tmp_path, name):
    for orientation in range(1, 9):
        displayed = ImageOps.exif_transpose(Image.open(tagged(tmp_path, orientation)))
        path = tagged(tmp_path, orientation, name)
        np.testing.assert_array_equal(read_image(path, exif="apply"), displayed)
        np.testing.assert_array_equal(read_image(path, exif="ignore"), PIXELS)
    np.testing.assert_array_equal(read_image(path, fits=(4, 6)), PIXELS)


def test_ten_bit_infrared_is_not_black(tmp_path):
    Image.fromarray(np.array([[0, 341, 1023]], np.uint16)).save(tmp_path / "ir.png")
    assert read_image(tmp_path / "ir.png")[0, :, 0].tolist() == [0, 85, 255]
