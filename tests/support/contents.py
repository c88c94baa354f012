"""Comparing models by what they hold, since tensors and nodes compare by identity."""

import dataclasses

import numpy as np

from delegate.graph import Node, Tensor


def contents(model):
    """All of a model as plain data, with each tensor and node defined once and then referred to by position."""
    places = {
        part: (type(part).__name__, subgraph, index)
        for subgraph, graph in enumerate(model.subgraphs)
        for parts in (graph.tensors, graph.nodes)
        for index, part in enumerate(parts)
    }

    def fields(record):
        names = [field.name for field in dataclasses.fields(record) if field.compare]
        return type(record), {name: plain(getattr(record, name)) for name in names}

    def plain(value):
        if isinstance(value, Tensor | Node):
            return places[value]
        if isinstance(value, np.ndarray):
            return value.dtype, value.shape, value.tobytes()
        if isinstance(value, list | tuple):
            return [plain(part) for part in value]
        if isinstance(value, dict):
            return {key: plain(part) for key, part in value.items()}
        return fields(value) if dataclasses.is_dataclass(value) else value

    return [fields(model), *map(fields, places)]
