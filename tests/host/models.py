"""Small models, and a way to run them in the host with and without the delegate."""

import numpy as np

import delegate
from delegate.graph import Model, Signature, TensorType
from delegate.ops import REGISTRY, GraphBuilder
from tests.support.engines import assert_same, oracle, run, to_bytes
from tests.support.hosts import litert


def op(name, **options):
    return REGISTRY[name](**options)


def noise(*shape, seed=0):
    return np.random.default_rng(seed).uniform(-1, 1, shape).astype(np.float32)


def dense(builder, x, weights=None):
    return builder.add(op("FULLY_CONNECTED"), x, noise(8, 8, seed=1) if weights is None else weights, noise(8, seed=2))


def sandwich():
    """Two layers with a TANH between them, for any batch size. Excluding the TANH makes two partitions."""
    builder = GraphBuilder()
    x = builder.input((1, 8), shape_signature=(-1, 8))
    return to_bytes(builder.finish(dense(builder, builder.add(op("TANH"), dense(builder, x)))))


def loop():
    """Three turns of a layer, then a NEG."""
    main, condition, body = builders = [GraphBuilder(name) for name in ("main", "condition", "body")]
    (count, x), (tested, _), (turn, state) = (
        (builder.input((), TensorType.INT32), builder.input((1, 8), shape_signature=(-1, 8))) for builder in builders
    )
    node = main.add_node(op("WHILE", cond_subgraph_index=1, body_subgraph_index=2), count, x, outputs=2)
    node.outputs[1].type, node.outputs[1].shape = x.type, x.shape
    main.finish(main.add(op("NEG"), node.outputs[1]))
    condition.finish(condition.add(op("LESS"), tested, 3, type=TensorType.BOOL))
    body.finish(body.add(op("ADD"), turn, 1), dense(body, state))
    return to_bytes(Model([builder.graph for builder in builders]))


def two_signatures():
    model = Model([])
    for index, name in enumerate(("TANH", "LOGISTIC")):
        builder = GraphBuilder(name)
        x = builder.input((1, 8), shape_signature=(-1, 8))
        model.subgraphs.append(builder.finish(y := builder.add(op(name), dense(builder, x))))
        model.signatures[name] = Signature(index, {"x": x}, {"y": y})
    return to_bytes(model)


def opencl(**options):
    return delegate.OpenCLDelegate(**{"selection": "all", **options})


def host(content, *delegates, **arguments):
    """With its default resolver, so that XNNPACK takes what the delegates leave."""
    return litert.Interpreter(model_content=content, experimental_delegates=list(delegates), **arguments)


def resize_and_run(interpreter, *feed):
    for detail, value in zip(interpreter.get_input_details(), feed, strict=True):
        interpreter.resize_tensor_input(detail["index"], value.shape)
    return run(interpreter, feed)


def assert_right(interpreter, content, *feed):
    assert_same(resize_and_run(interpreter, *feed), resize_and_run(oracle(content), *feed))


def delegated_partitions(opencl):
    return [(part.subgraph, part.nodes) for part in opencl.report().partitions if part.delegated]
