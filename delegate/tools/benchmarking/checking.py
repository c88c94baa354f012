"""Checking an answer against NumPy's, so that a wrong kernel is never timed."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping

import numpy as np

from delegate.delegation.options import Options
from delegate.flatbuffer import read_model, write_model
from delegate.graph import Array, TensorType
from delegate.tools.differences import Tolerance
from delegate.tools.engines import Engine
from delegate.tools.loading import LoadedModel
from delegate.tools.stepwise import StepwiseCheck, Trial

_HALF_MARGIN = 3
"""Half storage rounds the tensors between layers as well as the weights. On the built-in models, that makes the error
up to twice that of the weights alone."""


def check_answer(
    loaded: LoadedModel,
    options: Options,
    feed: Mapping[str, Array],
    answer: Mapping[str, Array],
    num_threads: int | None = None,
) -> float:
    """The largest relative error of an output. Raises RuntimeError if rounding cannot account for it."""
    expected = Engine(loaded, "numpy").bind(feed)()
    tolerance = rounding_tolerance(loaded, options.precision, feed, expected)
    differences = {name: tolerance.compare(answer[name], expected[name]) for name in expected}
    if wrong := [name for name, difference in differences.items() if not difference.holds]:
        check, trials = StepwiseCheck(loaded, options, "numpy", num_threads), [Trial(feed, answer, expected)]
        divergence = check.first_wrong_node(trials)
        if divergence or check.step_error(trials, tolerance) is None:
            cause = f"node {divergence.node} ({divergence.op}) is wrong" if divergence else "`delegate verify` says why"
            raise RuntimeError(f"output {wrong[0]!r} is not NumPy's ({differences[wrong[0]].detail}); {cause}")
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
