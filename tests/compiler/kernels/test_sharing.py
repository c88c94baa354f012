"""Steps that differ only in scalars share a kernel, and no others do."""

import numpy as np
import pytest

from delegate.compiler.ir.expressions import Accumulator, Literal, Load
from delegate.compiler.ir.steps import Reduction, Step, Store
from delegate.compiler.ir.views import View
from delegate.compiler.kernels.sharing import share_kernels, structure
from delegate.compiler.pipeline import backend_for, lower_and_fuse
from delegate.graph import Quantization, TensorType
from delegate.ops import REGISTRY, Activation
from tests.compiler.compiling import compiled, device_target, execute
from tests.support.case import fed
from tests.support.engines import oracle, run, to_bytes
from tests.support.rewriting import Sketch

pytestmark = pytest.mark.parametrize("family", ["cpu", "gpu"])

FLOATS = [0.0, -0.0, 1.5, -3.0, np.inf, -np.inf, 3e38, 1e-30]
FLOAT_DATA = np.float32([0.0, -0.0, 1, -1, 2.5, -7, 100, np.inf, -np.inf, 1e-3, 6, 0.5] * 3)


def side_by_side(layer, variants, data, **fields):
    """A graph with an input and an output for each variant, so that nothing fuses, and its feed."""
    add = Sketch()
    inputs = [fed(*data.shape, dtype=data.dtype, **fields).add_to(add.builder, None) for _ in variants]
    return add.finish(*(layer(add, x, variant) for x, variant in zip(inputs, variants, strict=True))), [data] * len(
        inputs
    )


def kernels_of(family, graph, feed):
    """How many kernels the graph takes, once it has given LiteRT's values and signs."""
    target = device_target(family)
    results = execute(graph, compiled(graph, target).plan, feed), run(oracle(to_bytes(graph)), feed)
    for got, want in zip(*results, strict=True):
        np.testing.assert_array_equal(got, want)
        if {node.op.name for node in graph.nodes} <= {"ADD", "SUB", "MUL"}:
            np.testing.assert_array_equal(np.signbit(got[want == 0]), np.signbit(want[want == 0]))
    jobs = share_kernels(lower_and_fuse(graph, target).steps, target, backend_for(target).kernel)
    return len({job.kernel for job in jobs})


def with_scalar(name, type=None):
    return lambda add, x, value: add.builder.add(REGISTRY[name](), x, x.type.dtype.type(value), type=type)


@pytest.mark.parametrize("name", ["ADD", "SUB", "MUL", "MAXIMUM", "MINIMUM", "LESS", "EQUAL"])
def test_float_scalars(family, name):
    layer = with_scalar(name, TensorType.BOOL if name in ("LESS", "EQUAL") else None)
    assert kernels_of(family, *side_by_side(layer, FLOATS, FLOAT_DATA)) <= 2


@pytest.mark.parametrize("name", ["ADD", "MUL"])
def test_zeros_that_differ_only_in_sign(family, name):
    assert kernels_of(family, *side_by_side(with_scalar(name), [0.0, -0.0], FLOAT_DATA)) <= 2


@pytest.mark.parametrize(
    ("name", "dtype"),
    [
        *[(name, np.int32) for name in ("ADD", "MUL", "MAXIMUM", "BITWISE_XOR")],
        *[("BITWISE_XOR", dtype) for dtype in (np.int8, np.uint8, np.int16, np.uint16, np.uint32)],
        *[("MINIMUM", dtype) for dtype in (np.int8, np.uint8, np.int16)],
    ],
)
def test_integer_scalars(family, name, dtype):
    limits = np.iinfo(dtype)
    scalars = [2, 3, 100, *((-5, 7) if name in ("ADD", "MUL") else (limits.min + 1, limits.max - 1))]
    data = np.linspace(max(limits.min, -(2**20)), min(limits.max, 2**20), 37).astype(dtype)
    assert kernels_of(family, *side_by_side(with_scalar(name), scalars, data)) == 1


@pytest.mark.parametrize("dtype", [np.int8, np.uint8, np.int16, np.int32, np.uint32])
def test_shifts(family, dtype):
    limits = np.iinfo(dtype)
    data = np.linspace(limits.min, limits.max, 37).astype(dtype)
    assert kernels_of(family, *side_by_side(with_scalar("RIGHT_SHIFT"), [1, 3, limits.bits - 1], data)) == 1


def test_a_clamp_that_is_idle_for_one_step_acts_for_another(family):
    def layer(add, x, bounds):
        low, high = np.float32(bounds)
        return add("RELU6", add("MINIMUM", add("MAXIMUM", x, low), high))

    assert kernels_of(family, *side_by_side(layer, [(1, 5), (-2, 5), (1, 9), (-9, -1)], FLOAT_DATA)) == 1


def test_activations(family):
    def layer(add, x, activation):
        return add("ADD", x, x, fused_activation_function=activation)

    assert kernels_of(family, *side_by_side(layer, [Activation.RELU6, Activation.RELU_N1_TO_1], FLOAT_DATA)) == 1


@pytest.mark.parametrize("name", ["QUANTIZE", "MUL", "ADD", "FULLY_CONNECTED", "CONV_2D"])
def test_quantized_layers_keep_their_own_multipliers_and_zero_points(family, name):
    def layer(add, x, variant):
        if name in ("FULLY_CONNECTED", "CONV_2D"):
            weights = add.constant(16, *[1, 1] * (name == "CONV_2D"), 16, dtype=np.int8, low=-127, scale=0.002)
            result = add(name, x, weights, add.constant(16, dtype=np.int32, scale=0.0001))
        else:
            result = add(name, *[x] * (1 if name == "QUANTIZE" else 2), type=TensorType.INT8)
        result.quantization = Quantization(np.float32(variant[:1]), np.int64(variant[1:]))
        return result

    data = np.random.default_rng(0).permutation(256).astype(np.int8).reshape(1, 4, 4, 16)
    variants = [(0.11, 3), (0.13, -7), (0.37, 100), (1.9, -5)]
    # Multipliers have 64 bits, and so are written into the kernel. One more kernel may recode the inputs.
    assert kernels_of(family, *side_by_side(layer, 2 * variants, data, scale=0.05, zero_point=-9)) <= len(variants) + 1


@pytest.mark.parametrize(
    ("layer", "variants"),
    [
        (lambda add, x, name: add(name, x, np.float32(2)), ["ADD", "MUL", "MAXIMUM"]),
        (lambda add, x, order: add("SUB", *[x, np.float32(2)][::order]), [1, -1]),
        (lambda add, x, axis: add("REVERSE_V2", x, [axis]), [1, 2]),
        (lambda add, x, axis: add("REDUCE_MAX", x, [axis]), [1, 2]),
        (lambda add, x, name: add(name, x, [1]), ["REDUCE_MAX", "REDUCE_MIN"]),
        (lambda add, x, type: add("CAST", add("RELU6", x), type=type), [TensorType.INT32, TensorType.INT16]),
        (lambda add, x, value: add("MUL", x, np.float32(value)), [2, np.nan]),
    ],
    ids=["function", "order", "strides", "axis", "combination", "type", "nan"],
)
def test_steps_that_differ_otherwise_do_not_share(family, layer, variants):
    assert kernels_of(family, *side_by_side(layer, variants, FLOAT_DATA.reshape(1, 6, 6, 1))) == len(variants)


def test_reductions_that_start_from_different_values_do_not_share(family):
    def step(initial):
        dtype = np.dtype(np.float32)
        core = Reduction("maximum", Literal(dtype, value=initial), (4,), Load(dtype, view=View.new(dtype, (8, 4))))
        return Step((8,), core, [Store(View.new(dtype, (8,)), Accumulator(dtype))], [])

    target = device_target(family)
    assert structure(step(0.0), target) == structure(step(0.0), target) != structure(step(-np.inf), target)
