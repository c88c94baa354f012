"""Under `precision="float16"` a CPU multiplies in 16-bit integers, and is about as precise as halves would be."""

import numpy as np
import pytest

from delegate.compiler.instructions import DOT_SHORTS
from tests.compiler.compiling import compiled, device_target, execute
from tests.compiler.networks import Layers
from tests.support.engines import oracle, run, to_bytes
from tests.support.rewriting import seeded_feed

RANDOM = np.random.default_rng(0)
INPUTS, WEIGHTS = RANDOM.standard_normal((20, 301), np.float32), RANDOM.standard_normal((100, 301), np.float32)


def results(graph, feed=None, precision="float16"):
    """Ours, LiteRT's, and the types in which the products were summed."""
    target, feed = device_target(precision=precision), feed or seeded_feed(graph)
    if not target.has(DOT_SHORTS):
        pytest.skip("the processor has no dot product of shorts")
    found = compiled(graph, target)
    (ours,), (theirs,) = execute(graph, found.plan, feed), run(oracle(to_bytes(graph), "BUILTIN_REF"), feed)
    return ours, theirs, {core.dtype.name for core in found.contractions}


def dense(inputs, weights, **options):
    add = Layers()
    graph = add.finish(add("FULLY_CONNECTED", add.input(*inputs.shape), np.float32(weights)))
    return results(graph, [np.float32(inputs)], **options)


def assert_rows_are_close(ours, theirs):
    assert (np.abs(ours - theirs).max(-1) <= 1e-3 * np.abs(theirs).max(-1)).all()


@pytest.mark.parametrize(
    ("taps", "options"), [((1, 1), {}), ((3, 3), {}), ((3, 3), {"stride_h": 2}), ((1, 5), {"dilation_w_factor": 2})]
)
def test_convolutions(taps, options):
    add = Layers()
    ours, theirs, sums = results(add.finish(add.convolve(add.input(2, 13, 15, 67), 104, taps, **options)))
    assert sums == {"int32"}
    assert_rows_are_close(ours, theirs)


SPREAD = np.logspace(-4, 4, 301)
CASES = {
    "rows of any size": (INPUTS * np.logspace(-12, 12, 20)[:, None], WEIGHTS),
    "large inputs with small weights": (INPUTS * SPREAD, WEIGHTS / SPREAD),
    "rows that are columns": (WEIGHTS[:20] * (-1) ** np.arange(20)[:, None], WEIGHTS),
    "equal values": (np.ones_like(INPUTS), np.ones_like(WEIGHTS)),
    "one value in each row": (np.eye(20, 301), WEIGHTS),
    "zeros": (INPUTS * (np.arange(20) % 2)[:, None], WEIGHTS * (np.arange(100) % 3)[:, None] * (np.arange(301) % 5)),
}


@pytest.mark.parametrize(("inputs", "weights"), CASES.values(), ids=CASES)
def test_no_sum_overflows_and_no_row_loses_its_digits(inputs, weights):
    ours, theirs, sums = dense(inputs, weights)
    assert sums == {"int32"}
    assert_rows_are_close(ours, theirs)


@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_what_is_not_finite_spoils_only_its_own_row(value):
    inputs = INPUTS.copy()
    inputs[0, 7] = value
    ours, theirs, _ = dense(inputs, WEIGHTS)
    assert not (np.abs(ours[0]) < 1e30).any()
    assert_rows_are_close(ours[1:], theirs[1:])


def test_a_bank_of_filters_stays_in_floats():
    bank = np.maximum(3 - np.abs(np.arange(301) - 3 * np.arange(100)[:, None]), 0)
    ours, theirs, sums = dense(np.abs(INPUTS) * SPREAD, bank)
    assert sums == {"float32"}
    np.testing.assert_allclose(ours, theirs, rtol=1e-5)


def test_float32_stays_in_floats():
    assert dense(INPUTS, WEIGHTS, precision="float32")[2] == {"float32"}
