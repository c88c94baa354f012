"""Loading a model to edit it, and saving it."""

from __future__ import annotations

import os
from pathlib import Path

from delegate.errors import ModelError
from delegate.files import write_atomically
from delegate.flatbuffer.reader import read_model as load
from delegate.flatbuffer.writer import write_model
from delegate.graph import Graph, Model, Node
from delegate.graph.ports import label
from delegate.ops import Opaque
from delegate.ops.applying import require_arity
from delegate.passes.margins import ExplicitMargins

__all__ = ["load", "save"]


def save(model: Model | Graph, path: str | os.PathLike[str]) -> None:
    """Write a .tflite file, which may be the one that the model came from. A reader sees all of it or none.

    Raises ValueError, and leaves `path` as it was, if it cannot be written or no file can hold the model.
    """
    model = Model([model]) if isinstance(model, Graph) else model
    for graph in model.subgraphs:
        for node in graph.nodes:
            _require_writable(node)
    write_atomically(Path(path), write_model(model))


def _require_writable(node: Node) -> None:
    if isinstance(node.op, ExplicitMargins):
        raise ModelError(f"{label(node)} has margins that no file can hold: leave fold_padding out of the passes")
    try:
        if not isinstance(node.op, Opaque):
            require_arity(node.op, node.inputs)
    except ValueError as error:
        raise ModelError(f"{label(node)}: {error}") from error
