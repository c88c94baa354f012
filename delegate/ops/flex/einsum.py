"""Einsum, as sums, transposes and one matrix product, so that a device can run it."""

from __future__ import annotations

import math
import re
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from delegate.errors import UnsupportedError
from delegate.graph import Array, Shape, Tensor
from delegate.ops.core.base import require
from delegate.ops.core.elementwise import Numeric, broadcast_shape
from delegate.ops.flex.base import COMPLEX, REALS, FlexOp
from delegate.ops.flex.nn import FlexBatchMatMulV2

_TERM = r"([a-zA-Z]*(?:\.\.\.[a-zA-Z]*)?)"
_EQUATION = re.compile(rf"{_TERM}(?:,{_TERM})?->{_TERM}")

_Labels: TypeAlias = list[str]
"""One for each axis: its letter, or for an axis under the ellipsis, its distance from the last of those."""


@dataclass(frozen=True)
class FlexEinsum(FlexOp, Numeric):
    name = "FlexEinsum"
    types = REALS | COMPLEX
    equation: str = ""

    def _labels(self, shapes: list[Shape]) -> tuple[list[_Labels], _Labels]:
        """Of the inputs and of the output."""
        if not (match := _EQUATION.fullmatch(self.equation)):
            raise ValueError(f"{self.equation!r} is not an equation")
        *terms, result = (term for term in match.groups() if term is not None)
        require(len(terms) == len(shapes), f"{self.equation!r} does not take {len(shapes)} inputs")
        unnamed = [len(shape) - len(term.replace("...", "")) for term, shape in zip(terms, shapes, strict=True)]
        inputs, output = list(map(_spelled_out, terms, unnamed)), _spelled_out(result, max(unnamed))
        fits = list(map(len, inputs)) == list(map(len, shapes)) and set(output) <= set().union(*inputs)
        require(fits, f"{self.equation!r} does not fit the shapes {[list(shape) for shape in shapes]}")
        if any(len(set(labels)) < len(labels) for labels in (*inputs, output)):
            raise UnsupportedError(f"the diagonal in {self.equation!r} is not implemented")
        return inputs, output

    def shape(self, first: Tensor, *others: Tensor) -> Shape:
        shapes = [tensor.shape for tensor in (first, *others)]
        inputs, output = self._labels(shapes)
        sizes: dict[str, int] = {}
        for labels, shape in zip(inputs, shapes, strict=True):
            for label, size in zip(labels, shape, strict=True):
                known = sizes.get(label, size)
                require(known == size or label.isdigit(), f"the axis {label} has the sizes {known} and {size}")
                (sizes[label],) = broadcast_shape((known,), (size,))
        return tuple(sizes[label] for label in output)

    def evaluate(self, *operands: Array) -> Any:
        inputs, output = self._labels([x.shape for x in operands])
        if len(operands) == 1:
            return _arranged(operands[0], inputs[0], output)
        (x, y), (left, right) = operands, inputs
        batch = [label for label in output if label in left and label in right]
        rows, columns = ([label for label in output if label not in other] for other in (right, left))
        depth = [label for label in left if label in right and label not in output]
        x, y = _arranged(x, left, batch + rows + depth), _arranged(y, right, batch + depth + columns)
        count, split = len(batch), len(batch) + len(depth)
        row_sizes, column_sizes = x.shape[count : count + len(rows)], y.shape[split:]
        inner = math.prod(y.shape[count:split])
        product = FlexBatchMatMulV2().evaluate(
            x.reshape((*x.shape[:count], math.prod(row_sizes), inner)),
            y.reshape((*y.shape[:count], inner, math.prod(column_sizes))),
        )
        product = product.reshape((*product.shape[:count], *row_sizes, *column_sizes))
        return _arranged(product, batch + rows + columns, output)


def _spelled_out(term: str, unnamed: int) -> _Labels:
    before, ellipsis, after = term.partition("...")
    return [*before, *map(str, reversed(range(unnamed if ellipsis else 0))), *after]


def _arranged(x: Any, labels: _Labels, wanted: _Labels) -> Any:
    """`x` with the `wanted` axes in their order, summed along the others."""
    if summed := tuple(axis for axis, label in enumerate(labels) if label not in wanted):
        x = np.add.reduce(x, summed, dtype=x.dtype)
    kept = [label for label in labels if label in wanted]
    return x.transpose([kept.index(label) for label in wanted])
