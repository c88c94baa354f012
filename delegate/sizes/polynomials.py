"""Polynomials with integer coefficients, in variables that are numbered. Equal ones compare equal."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any, TypeAlias

Monomial: TypeAlias = tuple[int, ...]
"""The variables of a product, in order. It is empty for the constant term."""
Polynomial: TypeAlias = tuple[tuple[Monomial, int], ...]
"""Terms with their coefficients, from the lowest degree to the highest."""


def total(terms: Iterable[tuple[Monomial, int]]) -> Polynomial:
    sums: dict[Monomial, int] = {}
    for monomial, coefficient in terms:
        sums[monomial] = sums.get(monomial, 0) + coefficient
    return tuple(sorted((term for term in sums.items() if term[1]), key=lambda term: (len(term[0]), term[0])))


def product(first: Polynomial, second: Polynomial) -> Polynomial:
    return total((tuple(sorted(x + y)), a * b) for x, a in first for y, b in second)


def scaled(polynomial: Polynomial, factor: int) -> Polynomial:
    return tuple((monomial, coefficient * factor) for monomial, coefficient in polynomial if factor)


def quotient(dividend: Polynomial, divisor: Polynomial) -> Polynomial | None:
    """By long division. None if it leaves a remainder."""
    (leading, scale), terms = divisor[-1], []
    while dividend:
        monomial, coefficient = dividend[-1]
        if coefficient % scale or Counter(leading) - Counter(monomial):
            return None
        terms.append((tuple(sorted((Counter(monomial) - Counter(leading)).elements())), coefficient // scale))
        dividend = total(dividend + scaled(product((terms[-1],), divisor), -1))
    return total(terms)


def value_of(polynomial: Polynomial, variables: Sequence[Any]) -> Any:
    """The variables may be numbers, or anything else that can be added and multiplied."""
    result: Any = 0
    for monomial, coefficient in polynomial:
        term: Any = coefficient
        for variable in monomial:
            term = term * variables[variable]
        result = result + term
    return result
