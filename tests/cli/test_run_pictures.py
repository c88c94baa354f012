"""`delegate run -o` with the name of a picture."""

from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from delegate.graph import Model, TensorType
from delegate.ops import REGISTRY, GraphBuilder
from tests.support.engines import oracle, run
from tests.support.shared import shared_file
from tests.support.small_models import chain, identity, saved

RANDOM = np.random.default_rng(0)
PIXELS = RANDOM.integers(256, size=(6, 8, 3), dtype=np.uint8)


def scores(classes):
    return RANDOM.normal(0, 4, (1, 6, 8, classes)).astype(np.float32)


def passing(values, **fields):
    """The arguments that make `values` the output."""
    np.save("x.npy", values)
    return "run", saved(identity(values.shape, TensorType.of(values.dtype), **fields)), "x.npy"


@pytest.fixture
def draw(command):
    def run(values, *flags, name="out.png", **fields):
        command(*passing(values, **fields), "-o", name, *flags)
        with Image.open(name) as picture:
            return np.asarray(picture)

    return run


def test_the_mask_of_the_cat_is_that_of_litert(command):
    model, picture = shared_file("models/deeplabv3_257_f32.tflite"), shared_file("inputs/chelsea.png")
    pixels = np.asarray(Image.open(picture).convert("RGB").resize((257, 257)), np.float32)[None]
    (expected,) = run(oracle(model.read_bytes(), "AUTO"), [(pixels - 127.5) / 127.5])
    command("run", model, picture, "-o", "mask.png")
    np.testing.assert_array_equal(np.asarray(Image.open("mask.png")), expected[0].argmax(axis=-1))


@pytest.mark.parametrize(
    "values",
    [
        PIXELS[None],
        PIXELS,
        (PIXELS[None].astype(np.int16) - 128).astype(np.int8),
        np.float32(PIXELS[None]),
        np.float32(PIXELS[None] / 255),
        np.float32(PIXELS[None] / 127.5 - 1),
        np.float32(PIXELS.transpose(2, 0, 1)[None] / 255),
    ],
    ids=lambda values: f"{values.dtype} {values.shape} {values.min():.0f} {values.max():.0f}",
)
def test_an_image_of_any_usual_range_and_layout(draw, values):
    np.testing.assert_array_equal(draw(values), PIXELS)


def test_a_quantized_image_is_dequantized(draw):
    np.testing.assert_array_equal(draw(PIXELS[None] // 2, scale=2 / 255), PIXELS // 2 * 2)


def test_a_stated_range_wins_and_clips(draw):
    np.testing.assert_array_equal(draw(np.float32(PIXELS[None]), "--output-range", "100,355"), PIXELS.clip(100) - 100)


def test_a_bright_picture_from_tanh_keeps_its_range(command):
    builder = GraphBuilder()
    model = Model([builder.finish(builder.add(REGISTRY["TANH"](), builder.input((1, 6, 8, 3))))])
    np.save("x.npy", np.full((1, 6, 8, 3), np.arctanh(0.6)))
    command("run", saved(model), "x.npy", "-o", "out.png")
    assert (np.asarray(Image.open("out.png")) == 204).all()


def test_a_depth_map_is_stretched(draw):
    depths = np.linspace(2, 9, 48, dtype=np.float32).reshape(1, 6, 8)
    np.testing.assert_array_equal(draw(depths), np.rint(np.linspace(0, 255, 48)).reshape(6, 8))


@pytest.mark.parametrize("name", ["out.png", "OUT.BMP", "out.gif", "out.tif"])
@pytest.mark.parametrize("classes", [2, 21])
def test_a_mask_holds_the_best_class_of_each_pixel(draw, classes, name):
    np.testing.assert_array_equal(draw(values := scores(classes), name=name), values[0].argmax(axis=-1))


@pytest.mark.parametrize("dtype", [np.int64, np.int32, np.uint8])
def test_class_numbers_are_a_mask(draw, dtype):
    np.testing.assert_array_equal(draw((PIXELS[None, :, :, 0] % 9).astype(dtype)), PIXELS[..., 0] % 9)
    assert Image.open("out.png").getpalette()[:12] == [0, 0, 0, 128, 0, 0, 0, 128, 0, 128, 128, 0]


def test_more_classes_than_a_palette_holds_keep_their_own_colours(draw):
    assert len(np.unique(draw(np.arange(600, dtype=np.int32).reshape(1, 20, 30)).reshape(-1, 3), axis=0)) == 600


def test_three_classes_are_told_from_colours_or_asked_about(draw, failure):
    logits = scores(3)
    probabilities = np.exp(logits) / np.exp(logits).sum(axis=-1, keepdims=True)
    np.testing.assert_array_equal(draw(probabilities), logits[0].argmax(axis=-1))
    assert "pass --mask, or --output-range" in failure(*passing(logits), "-o", "out.png")
    np.testing.assert_array_equal(draw(logits, "--mask"), logits[0].argmax(axis=-1))


@pytest.mark.parametrize(("name", "format"), [("a.jpg", "JPEG"), ("a.webp", "WEBP"), ("a.tiff", "TIFF")])
@pytest.mark.parametrize("values", [PIXELS[None], scores(5)], ids=["image", "mask"])
def test_the_format_is_that_of_the_suffix(draw, values, name, format):
    assert draw(values, name=name).shape[:2] == (6, 8)
    assert Image.open(name).format == format


@pytest.mark.parametrize(
    ("values", "flags", "message"),
    [
        (PIXELS[None], ["-o", "out.csv"], "saved as .npz, .npy, .png"),
        (PIXELS[None], ["-o", "out.pdf"], "not as .pdf"),
        (np.zeros((1, 10), np.float32), ["-o", "out.png"], "no output is shaped like a picture ('y' [1, 10])"),
        (np.stack([PIXELS] * 2), ["-o", "out.png"], "a batch of 2 pictures"),
        (np.full((1, 6, 8, 3), np.nan, np.float32), ["-o", "out.png"], "holds NaN"),
        (np.full((1, 6, 8, 4), 99, np.uint8), ["-o", "out.jpg"], "would lose the output's alpha channel"),
        (scores(5), ["-o", "out.png", "--output-range", "0,1"], "has 5 channels"),
        (scores(1), ["-o", "out.png", "--mask"], "neither class numbers nor"),
    ],
)
def test_what_cannot_be_written_is_not(failure, values, flags, message):
    assert message in failure(*passing(values), *flags)
    assert not list(Path().glob("out*"))


def test_a_table_of_boxes_is_no_picture(failure):
    builder = GraphBuilder()
    model = Model([builder.finish(builder.add(REGISTRY["RESHAPE"](), builder.input((1, 8, 8, 3)), [1, 48, 4]))])
    assert "no output is shaped like a picture" in failure("run", saved(model), "-o", "out.png")


@pytest.mark.parametrize(
    "flags",
    [["--mask"], ["-o", "a.png", "--output-range", "1,1"], ["-o", "a.png", "--mask", "--output-range", "0,1"]],
)
def test_flags_that_make_no_sense(failure, flags):
    assert "--output-range" in failure("run", saved(chain()), *flags, status=2)
