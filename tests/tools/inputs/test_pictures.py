import numpy as np
import pytest
from PIL import ExifTags, Image

from delegate.flatbuffer.metadata import InputDescription
from delegate.graph import TensorType
from delegate.tools.inputs.pictures import read_picture
from tests.support.small_models import identity

PIXELS = np.random.default_rng(0).integers(256, size=(4, 6, 3), dtype=np.uint8)
GREY = PIXELS[..., 0]
NOTHING = InputDescription()


@pytest.fixture
def read(tmp_path):
    def run(picture, shape=(1, 4, 6, 3), type=TensorType.UINT8, given=NOTHING, stated=NOTHING, saving=None, **fields):
        picture.save(tmp_path / "picture.png", **saving or {})
        (tensor,) = identity(shape, type, **fields).subgraphs[0].inputs
        values = read_picture(tmp_path / "picture.png", tensor, given, stated).values
        assert values.dtype == type.dtype
        return values

    return run


@pytest.mark.parametrize(
    "picture",
    [Image.fromarray(GREY).convert(mode) for mode in ("L", "LA", "P", "RGB", "RGBA")]
    + [Image.fromarray(GREY.astype(np.uint16) * 257)],
    ids=lambda picture: picture.mode,
)
def test_every_mode_gives_the_same_pixels(read, picture):
    np.testing.assert_array_equal(read(picture), np.dstack([GREY] * 3)[None])


def test_what_is_transparent_is_white(read):
    assert (read(Image.new("RGBA", (6, 4), (9, 80, 0, 0))) == 255).all()


def test_a_rotated_photograph_is_set_upright(read):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    np.testing.assert_array_equal(read(Image.fromarray(np.rot90(PIXELS)), saving={"exif": exif})[0], PIXELS)


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        (PIXELS, PIXELS),
        (PIXELS, np.stack([PIXELS] * 2)),
        (PIXELS, PIXELS.transpose(2, 0, 1)[None]),
        (GREY, GREY[None]),
        (GREY, GREY[None, :, :, None]),
        (GREY, GREY[None, None]),
    ],
)
def test_the_layout_follows_the_shape_of_the_input(read, source, expected):
    np.testing.assert_array_equal(read(Image.fromarray(source), expected.shape), expected, strict=True)


def test_open_sizes_are_those_of_the_picture(read):
    values = read(Image.fromarray(PIXELS), (1, 1, 1, 3), shape_signature=(-1, -1, -1, 3))
    np.testing.assert_array_equal(values, PIXELS[None], strict=True)


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({"type": TensorType.FLOAT32}, [-1, -0.6, 1]),
        ({"type": TensorType.INT8, "scale": 0.01}, [-128, -77, 127]),
        ({"type": TensorType.INT8, "scale": 0.01, "zero_point": 5, "given": InputDescription((0,))}, [5, 45, 127]),
        ({"scale": 0.5, "stated": InputDescription((0,), (3,))}, [0, 34, 170]),
        ({"stated": InputDescription((127.5,), (127.5,))}, [0, 51, 255]),
    ],
)
def test_scaling(read, fields, expected):
    np.testing.assert_allclose(read(Image.new("RGB", (6, 4), (0, 51, 255)), **fields)[0, 0, 0], expected, rtol=1e-6)


@pytest.mark.parametrize("shape", [(1, 24), (1, 4, 6, 5), (1, 1, 49)])
def test_an_input_that_is_no_picture_is_refused(read, shape):
    with pytest.raises(ValueError, match="no grey or RGB picture"):
        read(Image.fromarray(PIXELS), shape)
