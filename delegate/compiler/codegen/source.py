"""Statements, blocks and integer indices."""

from __future__ import annotations

import contextlib
import math
from collections import ChainMap, Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from delegate.sizes import known_factor, minimum


class Variable(NamedTuple):
    name: str
    multiple: int = 1
    """A number that is known to divide it."""


@dataclass(frozen=True)
class Index:
    """A sum of multiples of variables, and a constant. Kept apart, the constant ends up inside the load instruction."""

    terms: tuple[tuple[Variable, int], ...] = ()
    constant: int = 0

    @staticmethod
    def named(name: str, multiple: int = 1) -> Index:
        return Index(((Variable(name, multiple), 1),))

    @property
    def multiple(self) -> int:
        return math.gcd(known_factor(self.constant), *(x.multiple * known_factor(factor) for x, factor in self.terms))

    def __add__(self, other: Index | int) -> Index:
        if isinstance(other, Index):
            return Index(self.terms + other.terms, self.constant + other.constant)
        return Index(self.terms, self.constant + other)

    def __mul__(self, number: int) -> Index:
        return Index(
            tuple((name, factor * number) for name, factor in self.terms if number != 0), self.constant * number
        )

    def __str__(self) -> str:
        parts = [variable.name if factor == 1 else f"{variable.name} * {factor}" for variable, factor in self.terms]
        return " + ".join([*parts, str(self.constant)] if self.constant != 0 or not parts else parts)


ZERO = Index()


def linearize(digits: Sequence[Index], counts: Sequence[int]) -> Index:
    """The inverse of `Source.delinearize`. Indices that are left out at the end are zero."""
    return sum((digit * math.prod(counts[place + 1 :]) for place, digit in enumerate(digits)), ZERO)


class Source:
    """Lines of a function's body. An expression is computed once in a scope, however often it is asked for."""

    def __init__(self) -> None:
        self.lines: list[str] = []
        self._known: ChainMap[tuple[str, str], str] = ChainMap()
        self._uses: Counter[str] = Counter()

    def line(self, text: str) -> None:
        self.lines.append("  " * len(self._known.maps) + text)

    def name(self, hint: str) -> str:
        self._uses[hint] += 1
        return f"{hint}{self._uses[hint] - 1}"

    def variable(self, kind: str, value: str, hint: str) -> str:
        name = self.name(hint)
        self.line(f"{kind} {name} = {value};")
        return name

    def let(self, kind: str, value: str, hint: str) -> str:
        """The name of a value that depends on nothing that changes within the scope."""
        if (kind, value) not in self._known:
            self._known[kind, value] = self.variable(kind, value, hint)
        return self._known[kind, value]

    def index(self, value: str, hint: str, multiple: int = 1) -> Index:
        return Index.named(self.let("int", value, hint), multiple)

    def at_most(self, index: Index, limit: int, hint: str) -> Index:
        if not index.terms:
            return ZERO + minimum(index.constant, limit)
        return self.index(f"min({index}, {limit})", hint, math.gcd(index.multiple, known_factor(limit)))

    def delinearize(self, index: Index, counts: list[int], hint: str) -> list[Index]:
        """The index along each axis of a block of these sizes, the outermost first."""
        found, total = [], math.prod(counts)
        for place, count in enumerate(counts):
            is_first, weight = math.prod(counts[:place]) == 1, math.prod(counts[place + 1 :])
            if count == 1 or count == total:
                found.append(ZERO if count == 1 else index)
                continue
            quotient = f"(uint)({index})" + (f" / {weight}" if weight != 1 else "")
            found.append(self.index(quotient if is_first else f"{quotient} % {count}", hint))
        return found

    @contextlib.contextmanager
    def block(self, header: str = "") -> Iterator[None]:
        self.line(f"{header} {{".lstrip())
        self._known = self._known.new_child()
        yield
        self._known = self._known.parents
        self.line("}")

    @contextlib.contextmanager
    def loop(
        self, stop: int | str, hint: str, start: Index | str = ZERO, step: int = 1, pragma: str = ""
    ) -> Iterator[Index]:
        if (start, stop) == (ZERO, 1):
            yield ZERO
            return
        name = self.name(hint)
        if pragma:
            self.line(f"#pragma {pragma}")
        with self.block(f"for (int {name} = {start}; {name} < {stop}; {name}{'++' if step == 1 else f' += {step}'})"):
            yield Index.named(name)

    @contextlib.contextmanager
    def loops(self, counts: list[int], hint: str, pragma: str = "") -> Iterator[list[Index]]:
        with contextlib.ExitStack() as stack:
            yield [stack.enter_context(self.loop(count, hint, pragma=pragma)) for count in counts]
