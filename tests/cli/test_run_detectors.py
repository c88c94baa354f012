"""`delegate run` on detectors."""

import json

import numpy as np
import pytest
from PIL import Image

from delegate.graph import Model, TensorType
from delegate.ops import REGISTRY, GraphBuilder
from tests.support.engines import oracle, run
from tests.support.shared import shared_file
from tests.support.small_models import saved

CELLS = 4 * 8 + 2 * 4 + 1 * 2
"""Of a YOLO on 64x32 pixels."""
ULTRALYTICS = {"metadata.json": json.dumps({"author": "Ultralytics", "names": {0: "ant", 1: "bee"}}).encode()}


def giving(*outputs, files=None):
    """A model that takes a 64x32 picture, and gives these outputs."""
    builder = GraphBuilder()
    builder.input((1, 32, 64, 3), TensorType.FLOAT32, "x")
    results = [builder.add(REGISTRY["NEG"](), -np.float32(values)[None]) for values in outputs]
    return saved(Model([builder.finish(*results)], files=files or {}))


@pytest.fixture
def boxes(command):
    """Those on a picture of 200x100."""

    def find(model, *flags):
        Image.new("RGB", (200, 100)).save("in.png")
        found = json.loads(command("run", model, "in.png", "--json", *flags).out).get("boxes")
        return found and [(x["label"] or x["class"], round(x["score"], 2), x["box"]) for x in found]

    return find


def cells(*rows, count=CELLS):
    return np.pad(np.float32(rows), ((0, count - len(rows)), (0, 0)))


def test_the_boxes_of_an_ssd_are_those_of_litert(command):
    model, picture = shared_file("models/ssd_mobilenet_v1_coco_uint8.tflite"), shared_file("inputs/grace_hopper.bmp")
    real = np.asarray(Image.open(picture).resize((300, 300)))[None] / 127.5 - 1
    corners, _, scores, _ = run(oracle(model.read_bytes()), [np.rint(real * 128 + 128).clip(0, 255).astype(np.uint8)])
    rows = command("run", model, picture, "--top", 2, "--max-delegated-partitions", 0).rows[-2:]
    assert [row[-1] for row in rows] == ["person", "tie"]
    expected = corners[0, :2, [1, 0, 3, 2]].T.clip(0, 1) * [512, 600, 512, 600]
    np.testing.assert_allclose([list(map(float, row[:4])) for row in rows], expected, atol=0.5)
    assert [row[5] for row in rows] == [f"{score:.4f}" for score in scores[0, :2]]


@pytest.mark.parametrize("order", [(0, 1, 2, 3), (2, 0, 3, 1)])
def test_lists_are_read_in_any_order_and_up_to_their_count(boxes, order):
    lists = [[[0.1, 0.2, 0.5, 1.2], [0, 0, 1, 1], [0, 0, 1, 1]], [1, 0, 0], [0.9, 0.2, 0.8], 2]
    model = giving(*(lists[place] for place in order))
    assert boxes(model) == [(1, 0.9, [40, 10, 200, 50])]
    assert len(boxes(model, "--threshold", 0.1)) == 2
    assert boxes(model, "--threshold", 0.95) == []


@pytest.mark.parametrize("scale", [1, np.array([64, 32, 64, 32, 1, 1])])
def test_a_yolo_of_cells_keeps_the_best_of_overlapping_boxes_of_a_class(boxes, scale):
    table = cells([0.5, 0.5, 0.5, 0.5, 0.8, 0], [0.51, 0.5, 0.5, 0.5, 0.7, 0], [0.5, 0.5, 0.5, 0.5, 0, 0.9]) * scale
    middle = [50, 25, 150, 75]
    assert boxes(giving(table.T, files=ULTRALYTICS)) == [("bee", 0.9, middle), ("ant", 0.8, middle)]


def test_the_other_layouts_of_yolo(boxes):
    middle = [(1, 0.4, [50, 25, 150, 75])]
    assert boxes(giving([[0.25, 0.25, 0.75, 0.75, 0.4, 1], [0, 0, 1, 1, 0.1, 7]])) == middle
    assert boxes(giving(cells([0.5, 0.5, 0.5, 0.5, 0.5, 0.1, 0.8], count=3 * CELLS))) == middle
    yolox = np.zeros((CELLS, 7))
    yolox[32 + 4 + 3] = [-1, 0, np.log(2), 0, 0.5, 0.1, 0.8]  # Row 1 and column 3 of the grid of 16 pixels.
    assert boxes(giving(yolox)) == middle


def test_columns_after_the_stated_classes_are_no_scores(boxes):
    table = cells([0.5, 0.5, 0.5, 0.5, 0.8, 0, 5, -3])
    assert [found[:2] for found in boxes(giving(table.T, np.zeros((8, 16, 2)), files=ULTRALYTICS))] == [("ant", 0.8)]


@pytest.mark.parametrize("shape", [(6, CELLS), (CELLS, 7), (9, 6)])
def test_other_values_of_the_same_shape_are_no_boxes(boxes, shape):
    assert boxes(giving(np.random.default_rng(0).normal(size=shape))) is None


def test_ultralytics_metadata_scales_the_pixels(command):
    Image.new("RGB", (8, 8)).save("in.png")
    assert "mean 0 (metadata), std 255" in command("run", giving([1, 2], files=ULTRALYTICS), "in.png").out


def test_boxes_are_drawn_on_the_upright_picture(command, failure):
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.new("RGB", (200, 400)).save("in.png", exif=exif)
    model = giving([[0.25, 0.25, 0.75, 0.75, 0.9, 1]])
    command("run", model, "in.png", "-o", "out.png")
    drawn = np.asarray(Image.open("out.png")).any(axis=2)
    assert drawn.shape == (200, 400)
    assert np.flatnonzero(drawn[100]).tolist() == [100, 101, 299, 300]
    assert np.flatnonzero(drawn[:, 250]).tolist() == [50, 51, 149, 150]
    assert drawn[40:50, 100:130].any(), "the caption is missing"
    assert "none was given" in failure("run", model, "-o", "out.png")
