"""Running `.tflite` bytes on each engine, and comparing the answers with LiteRT's reference kernels."""

import numpy as np

import delegate
from delegate.flatbuffer import write_model
from delegate.graph import Graph, Model
from tests.support.hosts import litert

DEVICE_PATHS = ["cpu-schedules", "gpu-schedules", "host"]
PATHS = ["numpy", *DEVICE_PATHS]


def to_bytes(model):
    return write_model(Model([model]) if isinstance(model, Graph) else model)


def oracle(content, resolver="BUILTIN_REF", delegates=None):
    resolver = litert.OpResolverType[resolver]
    return litert.Interpreter(
        model_content=content, experimental_op_resolver_type=resolver, experimental_delegates=delegates
    )


def engine(content, path, resolver="BUILTIN_REF", **options):
    """The interpreter for a path, and its delegate if it has one. `resolver` is the host's."""
    if path == "numpy":
        plain = delegate.OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES
        return delegate.Interpreter(model_content=content, experimental_op_resolver_type=plain), None
    schedules = "gpu" if path == "gpu-schedules" else "cpu"
    opencl = delegate.OpenCLDelegate(**{"selection": "all", "schedules": schedules, **options})
    if path == "host":
        return oracle(content, resolver, [opencl]), opencl
    return delegate.Interpreter(model_content=content, experimental_delegates=[opencl]), opencl


def run(interpreter, *feeds):
    """The outputs of one invoke for each feed, which is a list of arrays."""
    interpreter.allocate_tensors()
    results = []
    for feed in feeds:
        for detail, value in zip(interpreter.get_input_details(), feed, strict=True):
            interpreter.set_tensor(detail["index"], value)
        interpreter.invoke()
        results += [interpreter.get_tensor(detail["index"]) for detail in interpreter.get_output_details()]
    return results


def assert_same(results, expected):
    """Floats may differ by the order of their sums. Everything else is exact."""
    for got, want in zip(results, expected, strict=True):
        assert (got.shape, got.dtype) == (want.shape, want.dtype)
        if want.dtype.kind in "fc":
            # What stands for an overflow must not widen the tolerance of the other values.
            scale = np.abs(want[np.abs(want) < np.float32(1e29)]).max(initial=0)
            np.testing.assert_allclose(got, want, rtol=2e-5, atol=5e-6 * scale)
        else:
            np.testing.assert_array_equal(got, want)


def assert_fully_delegated(opencl):
    report = opencl.report()
    assert (report.refused, report.delegated_nodes) == ([], report.nodes)
