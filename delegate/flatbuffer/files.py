"""Loading a model to edit it, and saving it."""

from __future__ import annotations

import dataclasses
import os
from pathlib import Path
from typing import Any

from delegate.errors import ModelError
from delegate.files import NEW_FILE_MODE, replacing
from delegate.flatbuffer.reader import Content, read_model
from delegate.flatbuffer.writer import stream_model
from delegate.graph import Graph, Model, Node
from delegate.graph.ports import label
from delegate.ops import Opaque
from delegate.ops.core.applying import require_arity
from delegate.passes.fold_padding import ExplicitPadding

_OWNER = 0o600


def load(source: str | os.PathLike[Any] | Content) -> Model:
    """Read a model from a path or from the content of a file. Raises ModelError if it is not a sound one.

    Constants are read-only views of the content or of the mapped file, which must not change while they are in use.
    """
    model = read_model(source, with_extras=True)
    if isinstance(source, str | os.PathLike):
        # A copy of a private model is private too, and a copy of a read-only one is its owner's to change.
        mode = Path(source).stat().st_mode & NEW_FILE_MODE | _OWNER
        differences = {**model.extras.differences, "file mode": (None, mode)}
        model.extras = dataclasses.replace(model.extras, differences=differences)
    return model


def save(model: Model | Graph, path: str | os.PathLike[str]) -> None:
    """Write a .tflite file, which may be the one that the model came from. A reader sees all of it or none.

    Raises ValueError, and leaves `path` as it was, if it cannot be written or no file can hold all of the model.
    """
    model = Model([model]) if isinstance(model, Graph) else model
    for graph in model.subgraphs:
        for node in graph.nodes:
            _require_writable(node)
    with replacing(Path(path), model.extras.restore("file mode", None, NEW_FILE_MODE)) as file:
        stream_model(model, file)


def _require_writable(node: Node) -> None:
    if isinstance(node.op, ExplicitPadding):
        raise ModelError(
            f"{label(node)} has explicit padding that no file can hold: leave fold_padding out of the passes"
        )
    try:
        if not isinstance(node.op, Opaque):
            require_arity(node.op, node.inputs)
    except ValueError as error:
        raise ModelError(f"{label(node)}: {error}") from error
