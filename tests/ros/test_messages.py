import struct
from types import SimpleNamespace as Message

import cv2
import numpy as np
import pytest

from depthloom import open_capture
from depthloom.ros import messages
from depthloom.ros.rvl import decode_rvl


def image(pixels, encoding, big_endian=False):
    rows = pixels.astype(pixels.dtype.newbyteorder(">" if big_endian else "<")).reshape(len(pixels), -1).view(np.uint8)
    padded = np.pad(rows, ((0, 0), (0, 3)))
    height, width = pixels.shape[:2]
    return Message(
        height=height,
        width=width,
        encoding=encoding,
        is_bigendian=big_endian,
        step=padded.shape[1],
        data=padded.ravel(),
    )


def compressed(content, name):
    return Message(format=name, data=np.frombuffer(content, np.uint8))


def test_cloud_with_reordered_fields_and_padded_big_endian_rows():
    points = np.arange(18.0).reshape(2, 3, 3)
    layout = {"names": ["z", "x", "y"], "formats": [">f8", ">f4", ">f4"], "offsets": [1, 10, 16], "itemsize": 22}
    records = np.zeros((2, 4), layout)
    for index, axis in enumerate("xyz"):
        records[axis][:, :3] = points[..., index]
    fields = [Message(name=n, offset=o, datatype=d) for n, o, d in (("z", 1, 8), ("x", 10, 7), ("y", 16, 7))]
    cloud = Message(
        fields=fields, height=2, width=3, point_step=22, row_step=88, is_bigendian=True, data=records.tobytes()
    )
    np.testing.assert_array_equal(messages.to_scan(cloud).points, points.reshape(-1, 3))


@pytest.mark.parametrize("big_endian", [False, True])
def test_depth_images(big_endian):
    assert messages.to_depth(image(np.array([[1, 300]] * 2, "u2"), "16UC1", big_endian)).values[1].tolist() == [1, 300]
    assert messages.to_depth(image(np.array([[np.nan, 2.5]], "f4"), "32FC1", big_endian)).values.tolist() == [[0, 2.5]]


def test_colour_encodings_give_rgb():
    rgb = np.full((4, 4, 3), (200, 100, 30), np.uint8)
    mosaic = np.tile(np.array([[100, 200], [30, 100]], np.uint8), (2, 2))
    png = cv2.imencode(".png", rgb[..., ::-1])[1].tobytes()
    for message in (
        image(rgb, "rgb8"),
        image(np.dstack([rgb[..., ::-1], mosaic]), "bgra8"),
        image(rgb.astype("u2") * 257, "rgb16"),
        image(mosaic, "bayer_grbg8"),
        compressed(png, "rgb8; png compressed bgr8"),
    ):
        np.testing.assert_array_equal(messages.to_image(message), rgb)


@pytest.mark.parametrize(("encoding", "step"), [("nv12", 4), ("NV12", 8), ("nv21", 4), ("nv24", 4), ("nv24", 12)])
def test_planar_yuv(encoding, step):
    """BT.601's red above its blue. A step of 12 counts both planes, and one of 8 is padded."""
    y, u, v = np.uint8([[81, 90, 240]] * 2 + [[41, 240, 110]] * 2).T[..., None].repeat(4, axis=2)
    chroma = np.dstack([v, u] if encoding == "nv21" else [u, v])
    chroma = chroma.reshape(4, 8) if encoding == "nv24" else chroma[::2, ::2].reshape(2, 4)
    planes = [np.pad(plane, ((0, 0), (0, 4 * (step == 8)))).ravel() for plane in (y, chroma)]
    message = Message(height=4, width=4, encoding=encoding, is_bigendian=0, step=step, data=np.concatenate(planes))
    np.testing.assert_allclose(messages.to_image(message), [[(255, 0, 0)] * 4] * 2 + [[(0, 0, 255)] * 4] * 2, atol=2)


def test_compressed_float_depth_is_quantised_inverse_depth():
    png = cv2.imencode(".png", np.array([[0, 4041, 1]], np.uint16))[1].tobytes()
    message = compressed(struct.pack("<iff", 0, 10100, -1009) + png, "32FC1; compressedDepth png")
    assert messages.to_depth(message).values.tolist() == [[0, 2, 10]]


def test_rvl():
    # 2 zeros; 2 values, +500 (zigzag 1000: nibbles 8 D F 1) and -3 (5); 1 zero; 1 value, +1 (2).
    content = struct.pack("<4I", 3, 2, 0x228DF151, 0x12000000)
    assert decode_rvl(content).tolist() == [[0, 0, 500], [497, 0, 498]]


def test_real_compressed_depth_matches_its_raw_twin(real_data):
    raw, decoded = (
        next(iter(open_capture(real_data / "formats/bags" / name, image_topic="none"))).depth
        for name in ("raw.bag", "compressedDepth.bag")
    )
    np.testing.assert_array_equal(decoded, np.where(raw > 10.0005, 0, raw))  # the codec drops what is past 10 m
