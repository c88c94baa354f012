"""Ops that change how values are stored."""

from __future__ import annotations

import functools

import numpy as np

from delegate.graph import Array, Evaluator, Node, Shape, Sparsity, Tensor, TensorType
from delegate.ops.base import FLOAT, KnownOp, require, require_types
from delegate.ops.elementwise import Unary


class Dequantize(Unary):
    name = "DEQUANTIZE"

    def prepare(self, node: Node) -> Evaluator:
        require_types(node.operands, frozenset({TensorType.FLOAT16}))
        require_types(node.outputs, FLOAT)
        return lambda x: x.astype(np.float32)


class Densify(KnownOp):
    name = "DENSIFY"

    def shape(self, x: Tensor) -> Shape:
        return x.shape

    def prepare(self, node: Node) -> Evaluator:
        (x,) = node.operands
        if x.sparsity is None or not x.is_constant:
            raise ValueError("the input must be a sparse constant")
        return functools.partial(densify, sparsity=x.sparsity, shape=x.shape)


def densify(values: Array, sparsity: Sparsity, shape: Shape) -> Array:
    """The dense form of a sparse tensor's stored values."""
    along = dict(zip(sparsity.traversal_order, _stored_coordinates(sparsity), strict=True))
    sizes = dict(zip(sparsity.traversal_order, sparsity.dimensions, strict=True))
    for block_axis, axis in enumerate(sparsity.block_map, start=len(shape)):
        along[axis] = along[axis] * sizes[block_axis].dense_size + along[block_axis]
    dense = np.zeros(shape, values.dtype)
    dense[tuple(along[axis] for axis in range(len(shape)))] = values
    return dense


def _stored_coordinates(sparsity: Sparsity) -> list[Array]:
    """For each level of the traversal, the coordinate there of every stored value."""
    coordinates: list[Array] = []
    count = 1
    for level in sparsity.dimensions:
        if level.segments is None or level.indices is None:
            children, indices = np.full(count, level.dense_size), np.tile(np.arange(level.dense_size), count)
        else:
            children, indices = np.diff(level.segments.astype(np.intp)), level.indices.astype(np.intp)
        require(len(children) == count and children.sum() == len(indices), "the sparse index is inconsistent")
        coordinates = [*(np.repeat(earlier, children) for earlier in coordinates), indices]
        count = len(indices)
    return coordinates
