import struct
import zlib

import cv2
import h5py
import numpy as np
import OpenEXR
import pytest
from PIL import Image

from depthloom import InputError
from depthloom.io.depth import DEPTH_SUFFIXES, FLOAT_SUFFIXES, INTEGER_SUFFIXES, read_depth, write_depth

STEPS = np.random.default_rng(0).integers(1, 60000, (12, 17)).astype(np.uint16)
METRES = (STEPS / 1000).astype(np.float32)


def sample_for(suffix):
    return STEPS if suffix in INTEGER_SUFFIXES else METRES


@pytest.mark.parametrize("suffix", DEPTH_SUFFIXES)
def test_round_trip_under_an_accented_upper_case_name(tmp_path, suffix):
    path = tmp_path / f"Tiefe é{suffix.upper()}"
    for stored in [STEPS] * (suffix not in FLOAT_SUFFIXES) + [METRES] * (suffix not in INTEGER_SUFFIXES):
        write_depth(path, stored)
        found = read_depth(path)
        np.testing.assert_array_equal(found.values, stored)
        assert found.encoding == stored.dtype
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize("suffix", DEPTH_SUFFIXES)
def test_a_truncated_file_is_refused(tmp_path, suffix):
    path = tmp_path / f"depth{suffix}"
    write_depth(path, sample_for(suffix))
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 2 // 3])
    with pytest.raises(InputError, match="truncated"):
        read_depth(path)


def test_pfm_rows_run_from_the_bottom_in_either_byte_order(tmp_path):
    for scale, order in ((b"-1.0", "<f4"), (b"1.0", ">f4")):
        (tmp_path / "d.pfm").write_bytes(b"Pf\n2 2\n" + scale + b"\n" + np.array([1, 2, 3, np.inf], order).tobytes())
        assert read_depth(tmp_path / "d.pfm").values.tolist() == [[3, 0], [1, 2]]


def test_a_three_channel_pfm_is_depth_unless_it_is_in_colour(tmp_path):
    def saved(*channels):
        (tmp_path / "d.pfm").write_bytes(b"PF\r\n17 12\r\n-0.5\r\n" + np.dstack(channels)[::-1].tobytes())
        return tmp_path / "d.pfm"

    for others in (METRES, 0 * METRES):
        np.testing.assert_array_equal(read_depth(saved(METRES, others, others)).values, METRES)
    with pytest.raises(InputError, match="in colour"):
        read_depth(saved(METRES, 2 * METRES, METRES))


@pytest.mark.parametrize(("left", "top"), [(13, 22), (8, 17), (25, 19), (90, 90)])
def test_an_exr_gives_its_display_window(tmp_path, left, top):
    windows = {"dataWindow": ((left, top), (left + 16, top + 11)), "displayWindow": ((10, 20), (39, 34))}
    header = {name: tuple(np.array(window, np.int32)) for name, window in windows.items()}
    OpenEXR.File(header, {"Z": METRES}).write(str(tmp_path / "d.exr"))
    plane = np.zeros((120, 120), np.float32)
    plane[top : top + 12, left : left + 17] = METRES
    np.testing.assert_array_equal(read_depth(tmp_path / "d.exr").values, plane[20:35, 10:40])


def test_depth_is_found_in_any_part_of_an_exr(tmp_path):
    parts = [OpenEXR.Part({}, {name: pixels}, name) for name, pixels in (("Y", 2 * METRES), ("Z", METRES))]
    OpenEXR.File(parts).write(str(tmp_path / "d.exr"))
    np.testing.assert_array_equal(read_depth(tmp_path / "d.exr").values, METRES)


def test_a_half_float_tiff(tmp_path):
    halves = METRES.astype(np.float16)
    Image.fromarray(halves.view(np.uint16)).save(tmp_path / "d.tif", tiffinfo={339: 3})
    np.testing.assert_array_equal(read_depth(tmp_path / "d.tif").values, halves)
    planes = np.hstack([halves.view(np.uint16) >> 8, halves.view(np.uint16) & 255]).astype(np.uint8)
    steps = np.diff(planes, prepend=np.uint8(0))  # the floating-point predictor
    Image.fromarray(steps.view(np.uint16)).save(tmp_path / "d.tif", tiffinfo={339: 3, 317: 3})
    np.testing.assert_array_equal(read_depth(tmp_path / "d.tif").values, halves)


def test_a_turned_tiff_follows_the_exif_choice(tmp_path):
    Image.fromarray(STEPS).save(tmp_path / "d.tif", tiffinfo={274: 6})
    np.testing.assert_array_equal(read_depth(tmp_path / "d.tif", exif="ignore").values, STEPS)
    with pytest.warns(UserWarning, match="--exif ignore"):
        np.testing.assert_array_equal(read_depth(tmp_path / "d.tif").values, np.rot90(STEPS, -1))


def test_several_arrays_need_a_key(tmp_path):
    np.savez(tmp_path / "d.npz", near=METRES, far=2 * METRES)
    with h5py.File(tmp_path / "d.h5", "w") as file:
        file["near"], file["far"] = METRES, 2 * METRES
    for name in ("d.npz", "d.h5"):
        np.testing.assert_array_equal(read_depth(tmp_path / name, "far").values, 2 * METRES)
        with pytest.raises(InputError, match=r"near \(12×17\).*--key"):
            read_depth(tmp_path / name)


def test_pictures_of_depth_are_refused_but_equal_channels_are_depth(tmp_path):
    grey = (STEPS >> 8).astype(np.uint8)
    Image.fromarray(np.dstack([grey] * 3)).save(tmp_path / "equal.png")
    np.testing.assert_array_equal(read_depth(tmp_path / "equal.png").values, grey)
    Image.fromarray(cv2.applyColorMap(grey, cv2.COLORMAP_JET)).save(tmp_path / "jet.png")
    with pytest.raises(InputError, match="colour-mapped"):
        read_depth(tmp_path / "jet.png")
    Image.fromarray(grey).save(tmp_path / "renamed.png", "JPEG")
    with pytest.raises(InputError, match="JPEG"):
        read_depth(tmp_path / "renamed.png")


def test_an_absurd_header_is_refused_before_the_pixels(tmp_path):
    write_depth(tmp_path / "d.png", STEPS)
    png = (tmp_path / "d.png").read_bytes()
    chunk = b"IHDR" + struct.pack(">II", 90000, 90000) + png[24:29]
    (tmp_path / "d.png").write_bytes(png[:12] + chunk + struct.pack(">I", zlib.crc32(chunk)) + png[33:])
    (tmp_path / "d.pgm").write_bytes(b"P5\n9000 9000\n65535\n\0\0")
    (tmp_path / "d.pfm").write_bytes(b"Pf\n90000 90000\n-1\n\0\0\0\0")
    with (tmp_path / "d.npy").open("wb") as stream:
        np.lib.format.write_array_header_1_0(stream, {"descr": "<f4", "fortran_order": False, "shape": (10**6, 10**6)})
    with h5py.File(tmp_path / "d.h5", "w") as file:
        file.create_dataset("depth", (10**6, 10**6), "f4")
    for path in tmp_path.iterdir():
        with pytest.raises(InputError, match="64 megapixels"):
            read_depth(path)


def test_real_specimens(real_data):
    shapes = {path.suffix: read_depth(path).values.shape for path in (real_data / "formats/depth").iterdir()}
    assert shapes == {
        ".pfm": (497, 741),
        ".mat": (200, 200),
        ".npy": (480, 640),
        ".exr": (720, 1280),
        ".pgm": (480, 640),
    }


def test_a_tiff_stack_is_not_cut_to_one_page_in_silence(tmp_path):
    first, second = (Image.fromarray(np.full((3, 4), value, np.uint16)) for value in (1000, 2000))
    first.save(tmp_path / "stack.tif", save_all=True, append_images=[second])
    with pytest.warns(UserWarning, match="several pages"):
        assert read_depth(tmp_path / "stack.tif").values.max() == 1000
