"""Attention as one step gives the answer of the graph, for any mask."""

import numpy as np
import pytest

from delegate.compiler import target as targets
from delegate.compiler.ir.steps import Attention
from delegate.graph import TensorType
from tests.compiler.compiling import CPU, checked, compiled, device_target, execute
from tests.compiler.networks import Layers

HIDDEN = np.float32(-0.7 * np.finfo(np.float32).max)
FAMILIES = pytest.mark.parametrize("family", ["cpu", "gpu"])


@pytest.fixture(autouse=True)
def any_length_is_fused(monkeypatch):
    monkeypatch.setattr("delegate.compiler.patterns.attention._LEAST_NARROW_KEYS", 1)
    for family, traits in list(targets._TRAITS.items()):
        monkeypatch.setitem(targets._TRAITS, family, traits._replace(least_attention_keys=1))


def attention(heads, rows, keys, depth, channels, mask=None, layout="exported", groups=None, beta=1.0, hidden=None):
    add, groups = Layers(), groups or heads
    queries = add.input(2, heads, rows, depth)
    if layout == "exported":
        first, second = add.input(2, groups, keys, depth), add.input(2, groups, channels, keys)
    else:
        first, second = add.input(2, groups, depth, keys), add.input(2, groups, keys, channels)
    scores = add("BATCH_MATMUL", queries, first, adj_y=layout == "exported")
    scores = add("DIV", scores, np.float32([1.7])) if layout != "exported" else scores
    if hidden is not None:
        is_seen = add.builder.input(mask, TensorType.BOOL)
        scores = add("SELECT_V2", is_seen, scores, np.float32([hidden]), type=TensorType.FLOAT32)
    elif mask:
        scores = add("ADD", add.input(*mask), scores)
    weights = add("SOFTMAX", scores, beta=beta)
    return add.finish(add("BATCH_MATMUL", weights, second, adj_y=layout == "exported"))


def operands(graph):
    random = np.random.default_rng(0)
    return [random.standard_normal(x.shape, np.float32) for x in graph.inputs[:3]]


def masks(rows, keys):
    """Which keys each row sees."""
    row, key = np.indices((rows, keys))
    late, holes = key <= row + keys - rows, np.random.default_rng(1).random((rows, keys)) < 0.03
    window = late & (key > row + keys - rows - 20)
    return [key <= row, late, window, holes, (key <= row + 40) & (row != rows // 2), key < 0, key >= 0, key == keys - 1]


def assert_fused(found):
    (step,) = (step for step in found.steps if isinstance(step.core, Attention))
    assert not found.contractions
    return step


@FAMILIES
@pytest.mark.parametrize("layout", ["exported", "plain"])
@pytest.mark.parametrize(
    "sizes", [(3, 1, 100, 16, 16), (1, 3, 256, 64, 64), (1, 4, 416, 16, 32), (2, 37, 131, 5, 70), (1, 50, 31, 8, 3)]
)
def test_any_mask(family, layout, sizes):
    _, rows, keys, *_ = sizes
    graph = attention(*sizes, mask=(1, 1, rows, keys), layout=layout)
    soft = np.random.default_rng(2).standard_normal((rows, keys))
    biases = [np.where(seen, 0, HIDDEN) for seen in masks(rows, keys)] + [np.where(masks(rows, keys)[4], soft, -np.inf)]
    biases += [np.where(masks(rows, keys)[2], soft, -1e4)]
    feeds = [[*operands(graph), bias[None, None].astype(np.float32)] for bias in biases]
    assert_fused(checked(graph, device_target(family, workers=5), *feeds))


@FAMILIES
@pytest.mark.parametrize("hidden", [-1e30, -1e9, -3.0])
def test_a_boolean_mask(family, hidden):
    graph = attention(2, 9, 100, 8, 8, mask=(9, 100), hidden=hidden)
    assert_fused(checked(graph, device_target(family), *([*operands(graph), seen] for seen in masks(9, 100))))


@FAMILIES
@pytest.mark.parametrize(
    "options", [{}, {"groups": 1}, {"beta": 0.3}, {"mask": (2, 1, 1, 70)}, {"mask": (3, 20, 1)}], ids=str
)
def test_other_forms(family, options):
    assert_fused(checked(attention(3, 20, 70, 12, 12, layout="plain", **options), device_target(family)))


@FAMILIES
def test_a_mask_that_adds_an_axis_of_one(family):
    add = Layers()
    queries, keys, values = (add.input(3, *shape) for shape in [(40, 12), (12, 70), (70, 12)])
    weights = add("SOFTMAX", add("ADD", add("BATCH_MATMUL", queries, keys), add.input(1, 1, 40, 70)), beta=1.0)
    assert_fused(checked(add.finish(add("BATCH_MATMUL", weights, values)), device_target(family)))


@pytest.mark.parametrize("lanes", [4, 8, 16])
@pytest.mark.parametrize("rows", [53, 101, 115])
def test_each_width_of_vector(lanes, rows):
    assert_fused(checked(attention(1, rows, 64, 9, 9), device_target(lanes=lanes, registers=16 if lanes == 8 else 32)))


@pytest.mark.parametrize(("rows", "is_copied"), [(70, True), (2, False)])
def test_interleaved_heads_are_copied_apart_for_many_rows(rows, is_copied):
    add = Layers()
    queries, keys, values = (add("TRANSPOSE", add.input(1, n, 3, 16), np.int32([0, 2, 1, 3])) for n in (rows, 70, 70))
    weights = add("SOFTMAX", add("BATCH_MATMUL", queries, keys, adj_y=True), beta=1.0)
    core = assert_fused(checked(add.finish(add("BATCH_MATMUL", weights, values)), device_target())).core
    assert core.keys.strides[-2] == core.values.strides[-2] == (16 if is_copied else 48)


@pytest.mark.parametrize("lanes", [4, 8, 16])
@pytest.mark.parametrize("options", [{}, {"mask": (3, 608)}, {"mask": (3, 608), "hidden": -1e30}], ids=str)
def test_one_token_over_a_cache(lanes, options):
    graph, target = attention(1, 3, 608, 32, 16, **options), device_target(lanes=lanes, workers=4)
    feeds = [[*operands(graph), seen if "hidden" in options else np.where(seen, 0, HIDDEN)] for seen in masks(3, 608)]
    found = checked(graph, target, *(feeds if options else [operands(graph)]))
    assert assert_fused(found).core.splits == 2
    assert "firsts[" in found.plan.source


@FAMILIES
def test_hidden_blocks_are_never_read(family):
    graph, bias = attention(2, 3, 256, 8, 8, mask=(3, 256)), np.where(np.arange(256) < 40, 0, HIDDEN)
    feed = [*operands(graph), np.tile(bias.astype(np.float32), (3, 1))]
    plan, spoiled = checked(graph, device_target(family), feed).plan, [x.copy() for x in feed]
    spoiled[1][:, :, 64:] = spoiled[2][..., 64:] = np.nan
    np.testing.assert_array_equal(*execute(graph, plan, feed, spoiled))


def test_memory_is_linear_in_the_length():
    short, long = (compiled(attention(2, size, size, 16, 16), CPU).plan.arena_bytes for size in (256, 2048))
    assert long <= 8 * short


def test_scores_that_are_also_an_output_keep_their_steps():
    graph = attention(2, 9, 70, 8, 8)
    graph.outputs.append(graph.nodes[-2].outputs[0])
    assert len(checked(graph, device_target()).contractions) == 2
