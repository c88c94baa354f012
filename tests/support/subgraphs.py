"""Building the subgraphs that control flow calls."""

from delegate.ops import GraphBuilder


def subgraph(like, body):
    """`body` takes a builder and inputs like the tensors in `like`, and returns an output or a list of them."""
    builder = GraphBuilder()
    outputs = body(builder, *(builder.input(tensor.shape, tensor.type) for tensor in like))
    return builder.finish(*(outputs if isinstance(outputs, list) else [outputs]))


def call(builder, op, inputs, like):
    """The outputs of a new node, stored with the types and shapes of the tensors in `like`."""
    outputs = builder.add_node(op, *inputs, outputs=len(like)).outputs
    for tensor, model in zip(outputs, like, strict=True):
        tensor.type, tensor.shape = model.type, model.shape
    return outputs
