import struct

import numpy as np
import pytest
from PIL import Image

from delegate.tools.inputs.picture_files import open_picture

GREY = np.random.default_rng(0).integers(256, size=(4, 6), dtype=np.uint8)
WIDE = GREY.astype(np.int64)


def tiff(path, values, photometric=1):
    """Pillow writes few of the types that other programs do."""
    height, width, channels = np.atleast_3d(values).shape
    order, start = values.dtype.byteorder.replace("=", "<"), 8 + 2 + 10 * 12 + 4
    fields = {256: width, 257: height, 258: 8 * values.itemsize, 259: 1, 262: photometric, 273: start, 277: channels}
    fields |= {278: height, 279: values.nbytes, 339: "uif".index(values.dtype.kind) + 1}
    entries = b"".join(struct.pack(f"{order}HHIH2x", tag, 3, 1, value) for tag, value in fields.items())
    head = (b"II" if order == "<" else b"MM") + struct.pack(f"{order}HIH", 42, 8, len(fields))
    path.write_bytes(head + entries + bytes(4) + values.tobytes())
    return path


def assert_grey(path, expected=GREY):
    np.testing.assert_array_equal(np.asarray(open_picture(path)[0]), np.dstack([expected] * 3))


@pytest.mark.parametrize(
    ("dtype", "white"),
    [
        *(("<f4", 1), (">f4", 1), ("<f4", 255), ("<f4", 65535)),
        *(("<u2", 65535), (">u2", 65535), ("<u2", 255), ("<i2", 32767), ("<i2", 255)),
        *(("<i4", 255), ("<i4", 65535), ("<i4", 2**31 - 1), ("<u4", 255), ("<u4", 2**32 - 1)),
    ],
)
def test_every_depth_and_scale_gives_the_same_pixels(tmp_path, dtype, white):
    path = tiff(tmp_path / "deep.tif", (WIDE * white / 255).astype(dtype))
    assert_grey(path)
    assert f"0 to {white})" in open_picture(path)[1]


def test_colours_of_sixteen_bits(tmp_path):
    assert_grey(tiff(tmp_path / "deep.tif", np.dstack([WIDE * 257] * 3).astype("<u2"), photometric=2))


def test_zero_may_be_white(tmp_path):
    assert_grey(tiff(tmp_path / "scan.tif", (WIDE * 257).astype("<u2"), photometric=0), 255 - GREY)


def test_a_transparent_value_of_sixteen_bits_is_white(tmp_path):
    Image.fromarray(np.uint16([[0, 257, 65535 - 257]])).save(tmp_path / "deep.png", transparency=0)
    assert_grey(tmp_path / "deep.png", [[255, 1, 254]])


@pytest.mark.parametrize("mode", ["1", "L", "LA", "P", "PA", "RGBA", "CMYK", "YCbCr", "LAB", "I", "F"])
def test_black_and_white_survive_every_mode(tmp_path, mode):
    pixels = np.where(GREY > 127, 255, 0).astype(np.uint8)
    picture = Image.fromarray(pixels)
    (picture.convert("RGB") if mode == "LAB" else picture).convert(mode).save(tmp_path / "picture.tif")
    opened = np.asarray(open_picture(tmp_path / "picture.tif")[0])
    np.testing.assert_allclose(opened, np.dstack([pixels] * 3), atol=mode == "LAB")


@pytest.mark.parametrize(
    "values",
    [
        np.float32([[0, 3.5]]),
        np.float32([[-1, 1]]),
        np.float32([[0, np.nan]]),
        np.uint16([[0, 1023]]),
        np.int32([[0, 1e6]]),
    ],
    ids=str,
)
def test_values_of_an_unknown_scale_are_refused(tmp_path, values):
    with pytest.raises(ValueError, match="unclear which are black and white"):
        open_picture(tiff(tmp_path / "deep.tif", values))


def test_a_tiff_that_pillow_cannot_read_is_called_one(tmp_path):
    with pytest.raises(ValueError, match="floats or 32 bits in colour"):
        open_picture(tiff(tmp_path / "deep.tif", np.zeros((2, 2, 3), "<f4"), photometric=2))
