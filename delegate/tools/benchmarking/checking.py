"""Checking an answer against NumPy's, so that a wrong kernel is never timed."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping

import numpy as np

from delegate.flatbuffer import read_model, write_model
from delegate.graph import Array, TensorType
from delegate.tools.differences import Tolerance
from delegate.tools.engines import Engine
from delegate.tools.loading import LoadedModel

_HALF_MARGIN = 3
"""Half storage rounds the tensors between layers as well as the weights. On the built-in models, that makes the error
up to twice that of the weights alone."""


def check_answer(loaded: LoadedModel, precision: str, feed: Mapping[str, Array], answer: Mapping[str, Array]) -> float:
    """The largest relative error of an output. Raises RuntimeError if rounding cannot account for it."""
    expected = Engine(loaded, "numpy").bind(feed)()
    tolerance = rounding_tolerance(loaded, precision, feed, expected)
    differences = {name: tolerance.compare(answer[name], expected[name]) for name in expected}
    for name, difference in differences.items():
        if not difference.holds:
            raise RuntimeError(
                f"output {name!r} is not NumPy's ({difference.detail}); `delegate verify` finds the node"
            )
    return max((difference.error for difference in differences.values()), default=0.0)


def rounding_tolerance(
    loaded: LoadedModel, precision: str, feed: Mapping[str, Array], expected: Mapping[str, Array]
) -> Tolerance:
    """How far right kernels may be from NumPy's `expected` answer.

    In float16 that depends on the model, since a deep one amplifies each rounding. So this measures how far the answer
    moves on NumPy when the weights are rounded to halves.
    """
    usual = Tolerance.of(loaded.model, precision)
    if precision != "float16":
        return usual
    rounded = Engine(_with_half_weights(loaded), "numpy").bind(feed)()
    errors = (usual.compare(rounded[name], expected[name]).error for name in expected)
    moved = max((error for error in errors if np.isfinite(error)), default=0.0)
    return dataclasses.replace(usual, floats=max(usual.floats, _HALF_MARGIN * moved))


def _with_half_weights(loaded: LoadedModel) -> LoadedModel:
    model = read_model(write_model(loaded.model))  # A copy.
    for tensor in (tensor for graph in model.subgraphs for tensor in graph.tensors):
        is_weight = tensor.type is TensorType.FLOAT32 and tensor.rank > 1
        if is_weight and tensor.data is not None and np.abs(tensor.data).max(initial=0) <= np.finfo(np.float16).max:
            tensor.data = tensor.data.astype(np.float16).astype(np.float32)
    return dataclasses.replace(loaded, model=model, source={"model_content": write_model(model)})
