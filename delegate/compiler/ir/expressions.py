"""Expressions: the formula for one element of a result."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from delegate.compiler.ir.views import View

SCATTER = "scatter"
"""The function at the root of a store whose place is known only at run time. Its operands are the value, and how many
elements further on than its view says the value goes. That number is the same for the whole step."""


@dataclass(frozen=True, eq=False)
class Expr:
    """Expressions form a DAG, and all the views in one have the same shape."""

    dtype: np.dtype[Any]
    operands: tuple[Expr, ...] = ()

    def with_operands(self, operands: tuple[Expr, ...]) -> Expr:
        return replace(self, operands=operands)


@dataclass(frozen=True, eq=False, kw_only=True)
class Literal(Expr):
    value: float


@dataclass(frozen=True, eq=False, kw_only=True)
class Scalar(Expr):
    """A literal that differs between the steps that share a kernel, and so is data. `view` holds them, 32 bits each."""

    view: View
    position: int
    least: float
    greatest: float


@dataclass(frozen=True, eq=False, kw_only=True)
class Load(Expr):
    """An element of `view`. If it has an operand, the one that many times `stride` further on: a gather."""

    view: View
    stride: int = 0

    def of(self, view: View) -> Load:
        """The same load from another view."""
        return type(self)(self.dtype, self.operands, view=view, stride=self.stride)


class LookUp(Load):
    """A gather from 256 constant bytes, by a byte. The table is as `look_up_table` makes it."""


@dataclass(frozen=True, eq=False, kw_only=True)
class Call(Expr):
    function: str
    """The name of a NumPy ufunc, or "cast", "where", "quotient", "multiply_add", "scatter", "place_byte",
    "dot_bytes" or "dot_shorts". The last two add up the products of the factors that are packed in two ints.
    """

    def with_operands(self, operands: tuple[Expr, ...]) -> Expr:
        return Call(self.dtype, operands, function=self.function)


class Accumulator(Expr):
    """What the step's reduction or contraction computed."""


def load_as(view: View, dtype: np.dtype[Any]) -> Expr:
    return cast(Load(view.dtype, view=view), dtype)


def cast(expr: Expr, dtype: np.dtype[Any]) -> Expr:
    return expr if expr.dtype == dtype else Call(dtype, (expr,), function="cast")


def is_call(expr: Expr, function: str) -> bool:
    return isinstance(expr, Call) and expr.function == function


def walk(roots: Iterable[Expr]) -> list[Expr]:
    """Each expression once, after its operands."""
    found: dict[Expr, None] = {}
    for root in roots:
        _visit(root, found)
    return list(found)


def _visit(expr: Expr, found: dict[Expr, None]) -> None:
    for operand in expr.operands:
        if operand not in found:
            _visit(operand, found)
    found[expr] = None


def views_of(exprs: Iterable[Expr]) -> list[View]:
    return list(dict.fromkeys([expr.view for expr in exprs if isinstance(expr, Load)]))


def rewrite(roots: list[Expr], replacement: Callable[[Expr], Expr]) -> list[Expr]:
    """The same formulas with each expression replaced, operands first. What they share stays shared."""
    new: dict[Expr, Expr] = {}
    for expr in walk(roots):
        operands = tuple([new[operand] for operand in expr.operands])
        new[expr] = replacement(expr if operands == expr.operands else expr.with_operands(operands))
    return [new[root] for root in roots]


def replace_loads(roots: list[Expr], replacement: Callable[[Load], Expr]) -> list[Expr]:
    return rewrite(roots, lambda expr: replacement(expr) if isinstance(expr, Load) else expr)


def move_loads(root: Expr, moved: Callable[[View], View]) -> Expr:
    """The same formula over other views."""
    return replace_loads([root], lambda load: load.of(moved(load.view)))[0]
