import numpy as np
import pytest

from depthloom import InputError
from depthloom.io.depth import Encoding
from depthloom.io.units import parse_unit

MILLIMETRES = Encoding(np.dtype(np.uint16), 0.001)


def test_every_sixteen_bit_value_survives_a_trip_through_metres():
    steps = np.arange(65536, dtype=np.float32)
    for name in ("mm", "KITTI", "tum", "0.00025"):
        unit = parse_unit(name)
        np.testing.assert_array_equal(Encoding(np.dtype(np.uint16), unit).encode(steps * np.float32(unit)), steps)


def test_a_tiny_depth_does_not_become_a_hole():
    assert MILLIMETRES.encode(np.array([0, 0.0001, 2])).tolist() == [0, 1, 2000]


def test_nothing_is_capped_in_silence():
    with pytest.raises(InputError, match="--out-unit"):
        MILLIMETRES.encode(np.array([65.6]))
    with pytest.warns(UserWarning, match="capped"):
        assert Encoding(np.dtype(np.uint8), saturates=True).encode(np.array([257.0])) == 255


@pytest.mark.parametrize("text", ["feet", "0", "-1", "nan", "inf", "0,001"])
def test_bad_units(text):
    with pytest.raises(InputError, match="mm, kitti, tum"):
        parse_unit(text)
