"""`Size`, an integer that is known only at run time, and the `Scope` that records what has been assumed of it.

A comparison gives the answer that it has for the scope's example, and leaves a guard: a test that other inputs must
pass to get the same result. Anything that needs the number itself, such as `range(size)`, raises UnsupportedError. So
code that knows nothing of open sizes may narrow a plan or prevent one, but cannot make it wrong.

Equality is the exception. While shapes are inferred it is guarded too. Afterwards it says whether two sizes have the
same formula, and so code that tests it must be right, if slower, for sizes that are equal by chance.
"""

from __future__ import annotations

import contextlib
import math
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, NoReturn

import numpy as np

from delegate.errors import UnknownSizeError
from delegate.sizes import polynomials
from delegate.sizes.formulas import Formulas, Variable
from delegate.sizes.polynomials import Polynomial, scaled, total, value_of
from delegate.sizes.samples import EXAMPLE, TYPICAL, sampled

if TYPE_CHECKING:
    _Integer = int
else:
    _Integer = object  # C code would read the value of a real subclass of int, and leave no guard.

_HEADROOM = 8
TABLE = "sizes"
"""In a kernel, the array that holds the value of each variable."""


class Scope:
    """`open_axes` holds pairs of an input and an axis. The other axes must be as they are in the `example`."""

    tracer: Any = None
    """While a graph is lowered, what turns sizes into arrays on the device."""
    table: Any = None
    """Where the values of the variables lie on the device."""

    def __init__(self, example: Sequence[Sequence[int]], open_axes: Collection[tuple[int, int]]) -> None:
        self._example, self._open_axes = example, open_axes
        self._samples = sampled(example)
        self._is_admitted = np.ones(len(self._samples[0]), bool)
        """For each sample, whether it passes the guards."""
        self._derived: dict[Variable, int] = {}
        self._guards: dict[Polynomial, None] = {}
        self._sizes: dict[Polynomial, Size] = {}
        self._equals: dict[int, Polynomial] = {}
        """What shape rules have found some variables to be."""
        self._is_inferring = False
        for number, (place, axis) in enumerate(self._axes()):
            if (place, axis) in open_axes:
                self.assume(self._variable(number) - 1)
            else:
                self._samples[number][:] = example[place][axis]
                self._assume_zero(self._variable(number) - example[place][axis])

    def input_shapes(self) -> list[tuple[int, ...]]:
        shapes: list[list[int]] = [list(shape) for shape in self._example]
        for number, (place, axis) in enumerate(self._axes()):
            if (place, axis) in self._open_axes:
                shapes[place][axis] = self._variable(number)
        return list(map(tuple, shapes))

    @contextlib.contextmanager
    def inferring(self) -> Iterator[None]:
        """Guard equality too. Sizes from before must not be used again: they lack what has been learned since."""
        self._sizes, self._is_inferring = {}, True
        try:
            yield
        finally:
            self._is_inferring = False

    @property
    def equalities(self) -> int:
        """How many variables have been found to follow from others."""
        return len(self._equals)

    @property
    def variables(self) -> list[int]:
        return [Size(self, (((number,), 1),)) for number in range(len(self._samples))]

    def formulas(self, results: Iterable[int]) -> Formulas:
        ranks = list(map(len, self._example))
        return Formulas(ranks, list(self._derived), list(self._guards), list(map(_terms, results)))

    def assume(self, size: int) -> None:
        """Leave a guard that it is not negative."""
        if isinstance(size, Size) and size.terms not in self._guards:
            self._guards[size.terms] = None
            self._is_admitted &= self.samples(size) >= 0

    def samples(self, size: int) -> Any:
        return value_of(_terms(size), self._samples) + np.zeros(len(self._is_admitted), np.int64)

    def admitted(self, size: int) -> Any:
        """Its values in the samples that pass the guards."""
        return self.samples(size)[self._is_admitted]

    def of(self, terms: Polynomial) -> int:
        if not terms or not terms[-1][0]:
            return terms[0][1] if terms else 0
        if terms not in self._sizes:
            self._sizes[terms] = Size(self, terms)
        return self._sizes[terms]

    def derive(self, variable: Variable) -> int:
        return self._variable(self._number_of(variable))

    def place_of(self, size: Size) -> int:
        """The number of a variable that has its value."""
        return self._number_of(Variable("maximum", size.terms, size.terms))

    def _number_of(self, variable: Variable) -> int:
        if variable not in self._derived:
            x, y = (self.samples(self.of(terms)) for terms in (variable.first, variable.second))
            self._derived[variable] = len(self._samples)
            self._samples.append(np.maximum(x, y) if variable.kind == "maximum" else x // np.where(y == 0, 1, y))
        return self._derived[variable]

    def are_equal(self, first: Size, second: int) -> bool:
        if not self._is_inferring:
            return False
        difference = first - second
        if difference:
            return False
        if isinstance(difference, Size):
            self._learn(difference.terms)
        return True

    def is_nonzero(self, size: Size) -> bool:
        if not (example := self.samples(size)[EXAMPLE]):
            self._assume_zero(size)
        elif (self.admitted(size) * example >= 0).all():
            self.assume((size if example > 0 else -size) - 1)
        else:
            self.assume(self.derive(Variable("maximum", size.terms, scaled(size.terms, -1))) - 1)
        return bool(example)

    def _assume_zero(self, size: int) -> None:
        self.assume(size)
        self.assume(-size)

    def _learn(self, zero: Polynomial) -> None:
        """Solve for a variable, so that equal sizes have one formula when shapes are next inferred."""
        zero = _terms(self._restated(zero))
        divisor = math.gcd(*(coefficient for _, coefficient in zero))
        for monomial, coefficient in reversed(zero):
            rest = tuple((other, factor // divisor) for other, factor in zero if other != monomial)
            if len(monomial) == 1 and abs(coefficient) == divisor and all(monomial[0] not in x for x, _ in rest):
                self._equals[monomial[0]] = scaled(rest, -coefficient // divisor)
                return

    def _variable(self, number: int) -> int:
        return self._restated(self._equals[number]) if number in self._equals else self.of((((number,), 1),))

    def _restated(self, terms: Polynomial) -> int:
        return sum(coefficient * math.prod(map(self._variable, monomial)) for monomial, coefficient in terms)

    def _axes(self) -> list[tuple[int, int]]:
        return [(place, axis) for place, shape in enumerate(self._example) for axis in range(len(shape))]


class Size(_Integer):
    """A polynomial of a scope's variables, which is never a constant. Its `str` is an expression for a kernel."""

    scope: Scope
    terms: Polynomial

    def __new__(cls, scope: Scope, terms: Polynomial) -> Size:
        size: Size = object.__new__(cls)
        size.scope, size.terms = scope, terms
        return size

    def __add__(self, other: int) -> int:
        return self.scope.of(total(self.terms + _terms(other))) if _is_integer(other) else NotImplemented

    def __mul__(self, other: int) -> int:
        return self.scope.of(polynomials.product(self.terms, _terms(other))) if _is_integer(other) else NotImplemented

    __radd__, __rmul__ = __add__, __mul__

    def __neg__(self) -> int:
        return self.scope.of(scaled(self.terms, -1))

    def __sub__(self, other: int) -> int:
        return self + -other

    def __rsub__(self, other: int) -> int:
        return -self + other

    def __floordiv__(self, other: int) -> int:
        return _floor_quotient(self.scope, self, other)

    def __rfloordiv__(self, other: int) -> int:
        return _floor_quotient(self.scope, other, self)

    def __mod__(self, other: int) -> int:
        return self - self // other * other

    def __rmod__(self, other: int) -> int:
        return other - other // self * self

    def __divmod__(self, other: int) -> tuple[int, int]:
        return self // other, self % other

    def __abs__(self) -> int:
        return maximum(self, -self)

    def __ge__(self, other: int) -> bool:
        difference = self - other
        holds = bool(self.scope.samples(difference)[EXAMPLE] >= 0)
        self.scope.assume(difference if holds else -difference - 1)
        return holds

    def __gt__(self, other: int) -> bool:
        return self >= other + 1

    def __le__(self, other: int) -> bool:
        return not self > other

    def __lt__(self, other: int) -> bool:
        return not self >= other

    def __eq__(self, other: Any) -> bool:
        return other is self or (_is_integer(other) and self.scope.are_equal(self, other))

    def __ne__(self, other: object) -> bool:
        return not self == other

    def __hash__(self) -> int:
        return id(self)

    def __bool__(self) -> bool:
        return self.scope.is_nonzero(self)

    def _refuse(self, *unused: Any) -> NoReturn:
        raise UnknownSizeError("it needs to know a size that varies")

    __index__ = __int__ = __float__ = __truediv__ = __rtruediv__ = bit_length = _refuse

    def __repr__(self) -> str:
        def term(monomial: Sequence[int], coefficient: int) -> str:
            factors = [f"{TABLE}[{variable}]" for variable in monomial]
            return " * ".join(factors if coefficient == 1 and factors else [str(coefficient), *factors])

        text = " + ".join(term(*each) for each in reversed(self.terms))
        return f"({text})" if " " in text else text


def _is_integer(number: object) -> bool:
    return isinstance(number, int | Size | np.integer)


def _terms(number: int) -> Polynomial:
    return number.terms if isinstance(number, Size) else (((), int(number)),) if number else ()


def _floor_quotient(scope: Scope, dividend: int, divisor: int) -> int:
    """Whole multiples are taken out of the variable, so that sizes which differ by a margin share it."""
    if not divisor:
        raise ZeroDivisionError("integer division by zero")
    if (exact := exact_quotient(dividend, divisor)) is not None:
        return exact
    whole, rest, by = 0, _terms(dividend), _terms(divisor)
    if not isinstance(divisor, Size):
        whole = scope.of(total((monomial, coefficient // divisor) for monomial, coefficient in rest))
        rest = total((monomial, coefficient % divisor) for monomial, coefficient in rest)
        if not isinstance(remainder := scope.of(rest), Size):
            return whole + remainder // divisor
        common = math.gcd(divisor, *(factor for monomial, factor in rest if monomial)) if divisor > 0 else 1
        rest, by = total((monomial, factor // common) for monomial, factor in rest), _terms(divisor // common)
    return whole + scope.derive(Variable("quotient", rest, by))


def is_open(sizes: Iterable[object]) -> bool:
    return Size in map(type, sizes)


def scope_of(sizes: Iterable[object]) -> Scope | None:
    return next((size.scope for size in sizes if isinstance(size, Size)), None)


def is_zero(size: int) -> bool:
    """Whether it is so for every input. Unlike a test of its truth, this leaves no guard."""
    return not isinstance(size, Size) and size == 0


def estimate(size: int) -> int:
    """Its value for a typical input, for choices that bear only on speed."""
    return int(size.scope.samples(size)[TYPICAL]) if isinstance(size, Size) else size


def bound_of(size: int) -> int:
    """A number that it does not exceed, by a guard that leaves it room to grow."""
    if isinstance(size, Size):
        size.scope.assume((bound := _HEADROOM * max(estimate(size), 1)) - size)
        return bound
    return size


def known_factor(size: int) -> int:
    """The greatest number that is known to divide it."""
    return math.gcd(*(coefficient for _, coefficient in size.terms)) if isinstance(size, Size) else size


def exact_quotient(dividend: int, divisor: int) -> int | None:
    """None unless the division leaves no remainder for any input."""
    if (scope := scope_of((dividend, divisor))) is None:
        return None if dividend % divisor else dividend // divisor
    terms = polynomials.quotient(_terms(dividend), _terms(divisor))
    return None if terms is None else scope.of(terms)


def always_at_least(size: int, least: int) -> bool:
    """True, with a guard, if that is so in every sample. False promises nothing, and leaves no guard."""
    difference = size - least
    return difference >= 0 if not isinstance(difference, Size) else _never_negative(difference)


def _never_negative(size: Size) -> bool:
    return bool((size.scope.admitted(size) >= 0).all()) and size >= 0


def maximum(first: int, second: int) -> int:
    """Unlike `max`, it serves inputs for which either is the greater."""
    if always_at_least(first, second):
        return first
    if (scope := scope_of((first, second))) is None or always_at_least(second, first):
        return second
    return scope.derive(Variable("maximum", *sorted((_terms(first), _terms(second)))))


def minimum(first: int, second: int) -> int:
    return -maximum(-first, -second)
