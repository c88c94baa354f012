"""SVDF: a layer over a sliding window of inputs, factored into filters along the features and along time."""

from __future__ import annotations

import functools
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from delegate.errors import UnsupportedError
from delegate.graph import Evaluator, Node, Shape, Tensor, TensorType
from delegate.ops.core.base import FLOAT, KnownOp, require, require_rank
from delegate.ops.core.options import Activation
from delegate.ops.core.primitives import matmul
from delegate.ops.core.recurrent.weights import (
    Function,
    Operands,
    activate,
    from_weights,
    present,
    product,
    real_values,
    require_real_weights,
    require_shape,
    require_type,
)
from delegate.ops.core.storage import as_type, plain_values
from delegate.ops.quantized.fixed_point import quantize_multiplier, rescale, saturate, scale_and_zero_point


class _Filters(NamedTuple):
    features: Function
    """From the input to the newest entry of each filter's memory."""
    time: Any
    finish: Function


@dataclass(frozen=True)
class Svdf(KnownOp):
    """Each unit sums `rank` filters. The state holds the latest values of each filter, oldest first."""

    name = "SVDF"
    options_table = "SVDFOptions"
    is_pure = False
    rank: int = 1
    fused_activation_function: Activation = Activation.NONE
    asymmetric_quantize_inputs: bool = False

    def shape(self, x: Tensor, *others: Tensor | None) -> Shape:
        features, time, bias, state = _roles([x, *others])[1:]
        require_rank(x, 2, "input")
        require_rank(time, 2, "time weights")
        filters, memory = time.shape
        require(self.rank > 0 and filters % self.rank == 0, f"a rank of {self.rank} does not fit {filters} filters")
        require(memory > 0, "its filters have no memory")
        require_shape(features, (filters, x.shape[1]), "feature weights")
        require_shape(bias, (filters // self.rank,), "bias")
        require_shape(state, (x.shape[0], filters * memory), "state")
        return x.shape[0], filters // self.rank

    def prepare(self, node: Node) -> Evaluator:
        self._check_types(node)
        is_integer = node.outputs[0].type is TensorType.INT8
        build = functools.partial(_integer_filters, node) if is_integer else self._real_filters
        filters_of = from_weights(node.inputs[1:3], build)

        def evaluate(x: Any, features: Any, time: Any, bias: Any, state: Any) -> Any:
            filters = filters_of([features, time])
            count, length = filters.time.shape
            older = state.reshape(len(x), count, length)[:, :, 1:]
            memory = np.concatenate([older, filters.features(x)[:, :, np.newaxis]], 2)
            state[...] = memory.reshape(state.shape)
            terms = as_type(memory, filters.time.dtype) * filters.time
            sums = terms.reshape(len(x), count // self.rank, self.rank * length).sum(axis=2, dtype=terms.dtype)
            return filters.finish(sums if bias is None else sums + bias)

        return evaluate

    def _check_types(self, node: Node) -> None:
        x, features, time, bias, state = _roles(node.inputs)
        if x.type is not TensorType.INT8:
            require_type([x, bias, state, *node.outputs], FLOAT)
            require_real_weights([features, time])
            return
        require_type([features, *node.outputs], {TensorType.INT8})
        require_type([time, state], {TensorType.INT16})
        require_type([bias], {TensorType.INT32})
        if self.fused_activation_function is not Activation.RELU:
            raise UnsupportedError("on integers it is implemented only with RELU, as in LiteRT")

    def _real_filters(self, weights: Operands) -> _Filters:
        features, time = filter(None, weights)
        finish = functools.partial(activate, self.fused_activation_function)
        return _Filters(product([features], self.asymmetric_quantize_inputs), real_values(time), finish)


def _roles(inputs: Operands) -> tuple[Tensor, Tensor, Tensor, Tensor | None, Tensor]:
    require(len(inputs) == 5, f"it takes 5 inputs, not {len(inputs)}")
    x, features, time, bias, state = inputs
    state = present(state, "state")
    require(state.is_variable, f"its state {state.name!r} must be a variable tensor")
    return present(x, "input"), present(features, "feature weights"), present(time, "time weights"), bias, state


def _integer_filters(node: Node, weights: Operands) -> _Filters:
    """As in LiteRT, the output's range stands in for the RELU."""
    (features, time), (x, *_, state) = filter(None, weights), _roles(node.inputs)
    input_scale, input_zero_point = scale_and_zero_point(x)
    output_scale, output_zero_point = scale_and_zero_point(node.outputs[0])
    feature_scale, time_scale, state_scale = (scale_and_zero_point(tensor)[0] for tensor in (features, time, state))
    to_state = quantize_multiplier(input_scale * feature_scale / state_scale)
    to_output = quantize_multiplier(state_scale * time_scale / output_scale)
    transposed = plain_values(features).T
    return _Filters(
        lambda rows: saturate(rescale(matmul(rows, transposed, input_zero_point, np.int32), to_state), np.int16),
        plain_values(time).astype(np.int32),
        lambda sums: saturate(rescale(sums, to_output) + output_zero_point, np.int8),
    )
