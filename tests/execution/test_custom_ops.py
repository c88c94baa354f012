import numpy as np
import pytest
from tflite import BuiltinOperator

import delegate
from delegate.graph import Node, Tensor, TensorType
from delegate.ops import REGISTRY, GraphBuilder, Opaque
from tests.support.engines import assert_same, run, to_bytes

VALUES = np.float32([1, -2, 3])


def between_builtins():
    builder = GraphBuilder()
    negated = builder.add(REGISTRY["NEG"](), builder.input((3,)))
    kept, count = Tensor("kept", TensorType.FLOAT32, (3,)), Tensor("count", TensorType.INT32, ())
    builder.graph.tensors += [kept, count]
    op = Opaque("Above", BuiltinOperator.CUSTOM, custom_options=b"-2")
    builder.graph.nodes.append(Node(op, [negated], [kept, count]))
    return to_bytes(builder.finish(builder.add(REGISTRY["MUL"](), kept, kept), count))


def above(x, options):
    kept = x[x > float(options)]
    return kept, len(kept)


def with_function(function, **arguments):
    arguments["experimental_op_resolver_type"] = delegate.OpResolverType.BUILTIN_REF
    return delegate.Interpreter(model_content=between_builtins(), custom_ops={"Above": function}, **arguments)


@pytest.mark.parametrize("delegated", [False, True])
def test_a_function_gets_the_options_and_decides_the_shapes(delegated):
    delegates = [delegate.OpenCLDelegate(selection="all")] if delegated else []
    interpreter = with_function(above, experimental_delegates=delegates)
    results = run(interpreter, [VALUES], [VALUES + 2])
    assert_same(results, [np.float32([1, 4]), np.int32(2), np.float32([0]), np.int32(1)])
    assert not delegated or interpreter.report().delegated_nodes == 2


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda x, options: x, "gives 1 results, but the node has 2 outputs"),
        (lambda x, options: x.fill(0), "read-only"),
        (lambda x, options: {}["key"], "KeyError"),
        (lambda x: x, "options"),
    ],
)
def test_a_faulty_function_fails_the_invoke_and_is_named(function, message):
    with pytest.raises(RuntimeError, match=f"Above.*{message}"):
        run(with_function(function), [VALUES])


@pytest.mark.parametrize("custom_ops", [{"ADD": above}, {"Above": "above"}])
def test_bad_registration(custom_ops):
    with pytest.raises(ValueError, match="custom_ops"):
        delegate.Interpreter(model_content=between_builtins(), custom_ops=custom_ops)
