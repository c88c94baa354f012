"""A plan for open sizes, as plain data. Filling it in for one input takes no compiler, and well under a millisecond."""

from __future__ import annotations

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from delegate.alignment import aligned_empty
from delegate.compiler.plan import Launch, Place, Plan
from delegate.graph import Shape
from delegate.sizes.formulas import Formulas


class Sized(NamedTuple):
    plan: Plan
    output_shapes: list[Shape]


@dataclass(frozen=True)
class Blanks:
    """Where the open sizes are. Here and in the plan, a negative number `~n` stands for result `n` of the formulas."""

    formulas: Formulas
    """The first results are the scope's variables, and then the open words."""
    table_offset: int
    """Where the variables go among the constants, as ints."""
    open_words: Sequence[int]
    """The positions of those longs among the constants."""
    output_shapes: Sequence[Sequence[int]]

    def to_json(self) -> bytes:
        return json.dumps([self.formulas.as_json(), self.table_offset, self.open_words, self.output_shapes]).encode()

    @classmethod
    def from_json(cls, text: bytes) -> Blanks:
        formulas, *others = json.loads(text)
        return cls(Formulas.from_json(formulas), *others)


@dataclass(frozen=True)
class OpenPlan:
    plan: Plan
    blanks: Blanks

    def at(self, input_shapes: Sequence[Shape]) -> Sized | None:
        """None if it does not serve these shapes."""
        blanks = self.blanks
        if (results := blanks.formulas.at(input_shapes)) is None:
            return None
        variables, values = blanks.formulas.variables, results.tolist()
        constants = aligned_empty(self.plan.constants.shape, self.plan.constants.dtype)
        constants[...] = self.plan.constants
        constants[blanks.table_offset :].view(np.int32)[:variables] = results[:variables]
        constants.view(np.int64)[list(blanks.open_words)] = results[variables:][: len(blanks.open_words)]

        def filled(number: int) -> int:
            return number if number >= 0 else int(values[~number])

        shapes = [tuple(map(filled, shape)) for shape in blanks.output_shapes]
        return Sized(replace(with_numbers(self.plan, filled), constants=constants), shapes)


def with_numbers(plan: Plan, change: Callable[[Any], int]) -> Plan:
    """The plan with a change to each number that may be open, outside its constants."""

    def places(listed: list[Place]) -> list[Place]:
        return [Place(region, change(offset)) for region, offset in listed]

    def launches(listed: list[Launch]) -> list[Launch]:
        if plan.code.scheduler:  # A CPU's sizes are all in its task table.
            return listed
        return [replace(x, groups=change(x.groups), numbers=tuple(map(change, x.numbers))) for x in listed]

    return replace(
        plan,
        launches=launches(plan.launches),
        profile_launches=launches(plan.profile_launches),
        arena_bytes=change(plan.arena_bytes),
        inputs=places(plan.inputs),
        outputs=places(plan.outputs),
    )
