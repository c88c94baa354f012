"""Open sizes as plain data, which a process evaluates for each new input without tracing anything."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from delegate.sizes.polynomials import Monomial, Polynomial, value_of

_SAFE = 2**62
"""Sums below this cannot overflow int64."""


class Variable(NamedTuple):
    """What polynomials are made of. Its operands are polynomials of earlier variables."""

    kind: Literal["quotient", "maximum"]
    first: Polynomial
    second: Polynomial


@dataclass(frozen=True)
class Formulas:
    """The first variables are the extents: the lengths of all the axes of all the inputs. `derived` follow them."""

    ranks: Sequence[int]
    derived: Sequence[Variable]
    guards: Sequence[Polynomial]
    """The results hold if none of these is negative."""
    results: Sequence[Polynomial]

    @property
    def variables(self) -> int:
        return sum(self.ranks) + len(self.derived)

    def at(self, shapes: Sequence[Sequence[int]]) -> NDArray[np.int64] | None:
        """The results for inputs of these shapes, or None if they fail a guard."""
        if list(map(len, shapes)) != list(self.ranks):
            return None
        variables = [size for shape in shapes for size in shape]
        for kind, first, second in self.derived:
            x, y = value_of(first, variables), value_of(second, variables)
            variables.append(max(x, y) if kind == "maximum" else x // y if y else 0)
        monomials, coefficients, greatest_sum = self._matrix
        products = [math.prod([variables[variable] for variable in monomial]) for monomial in monomials]
        if max(map(abs, products)) * greatest_sum >= _SAFE:
            return None
        values: NDArray[np.int64] = coefficients @ np.array(products, np.int64)
        return values[len(self.guards) :] if values[: len(self.guards)].min(initial=0) >= 0 else None

    def as_json(self) -> list[Any]:
        return [self.ranks, self.derived, self.guards, self.results]

    @classmethod
    def from_json(cls, record: list[Any]) -> Formulas:
        ranks, derived, guards, results = record
        return cls(ranks, [Variable(*each) for each in derived], guards, results)

    @functools.cached_property
    def _matrix(self) -> tuple[list[Monomial], NDArray[np.int64], int]:
        """A plan has thousands of polynomials but few distinct products, so one multiplication gives them all."""
        rows = [*self.guards, *self.results]
        monomials = list(dict.fromkeys([(), *(tuple(monomial) for row in rows for monomial, _ in row)]))
        columns = {monomial: column for column, monomial in enumerate(monomials)}
        coefficients = np.zeros((len(rows), len(monomials)), np.int64)
        for number, row in enumerate(rows):
            for monomial, coefficient in row:
                coefficients[number, columns[tuple(monomial)]] = coefficient
        return monomials, coefficients, int(np.abs(coefficients[:, 1:]).sum(axis=1).max(initial=0))
