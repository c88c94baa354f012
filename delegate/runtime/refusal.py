"""Refusing, before any work is done, a subgraph that cannot run."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Sequence

from delegate.errors import UnsupportedError
from delegate.flatbuffer.operators import CUSTOM
from delegate.graph import Graph, Op
from delegate.graph.validation import validate
from delegate.ops import Opaque
from delegate.ops.control.subgraphs import reached_from

_OWN_FUNCTION = "give each a Python function with Interpreter(..., custom_ops={name: function})"


def require_runnable(subgraphs: Sequence[Graph], entry: int, custom_ops: Collection[str]) -> None:
    """Check a subgraph and all that it calls. One error names every op that we lack."""
    reached = [subgraphs[index] for index in sorted(reached_from(subgraphs, entry))]
    _require_implemented((node.op for graph in reached for node in graph.nodes), custom_ops)
    for graph in reached:
        validate(graph)


def _require_implemented(ops: Iterable[Op], custom_ops: Collection[str]) -> None:
    missing = {_label(op): op for op in ops if isinstance(op, Opaque) and op.name not in custom_ops}
    by_advice: dict[str, list[str]] = {}
    for name, op in sorted(missing.items()):
        by_advice.setdefault(_advice(op), []).append(name)
    if missing:
        sentences = (f"{', '.join(names)}: {advice}." for advice, names in by_advice.items())
        raise UnsupportedError(" ".join(["The model uses ops that are not implemented.", *sentences]))


def _label(op: Opaque) -> str:
    return f"{op.name!r} with {op.unread}" if op.unread else repr(op.name)


def _advice(op: Opaque) -> str:
    if op.code != CUSTOM:
        return "run the model in LiteRT, giving it experimental_delegates=[delegate.OpenCLDelegate()]"
    if op.name.startswith("Flex"):
        return (
            "run the model with tf.lite.Interpreter in TensorFlow 2.19, the last that has kernels for SELECT_TF_OPS "
            f"(pip install 'tensorflow==2.19.*'), or {_OWN_FUNCTION}"
        )
    if op.name == "edgetpu-custom-op":
        return "use the model as it was before it was compiled for the Edge TPU"
    return _OWN_FUNCTION
