"""The checkpoints of an open plan, for one input."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from delegate.compiler.checking.checkpoints import Checkpoint
from delegate.compiler.ir.expressions import Expr, Load
from delegate.compiler.ir.steps import Reduction, Step
from delegate.compiler.ir.views import Buffer, View
from delegate.compiler.plan import Place
from delegate.sizes import Size
from delegate.sizes.polynomials import value_of


def filled(checkpoints: Sequence[Checkpoint], variables: Sequence[int]) -> list[Checkpoint]:
    """`variables` has the value of each of the scope's. Steps that then have nothing to do are left out."""

    def number(size: int) -> int:
        return int(value_of(size.terms, variables)) if isinstance(size, Size) else size

    @functools.cache
    def buffer(own: Buffer) -> Buffer:
        return replace(own, size=number(own.size))

    def view(own: View) -> View:
        axes = ((number(size), number(stride)) for size, stride in own.axes())
        return View(buffer(own.buffer), (), ()).restrided(axes, number(own.offset))

    def gather(expr: Expr) -> Expr:
        return replace(expr, stride=number(expr.stride)) if isinstance(expr, Load) else expr

    def step(own: Step) -> Step:
        moved = own.moved(view).rewritten(gather)
        if isinstance(moved.core, Reduction):
            return replace(moved, core=replace(moved.core, extent=tuple(map(number, moved.core.extent))))
        return moved

    return [
        Checkpoint(
            [each for each in map(step, checkpoint.steps) if np.prod(each.shape)],
            {buffer(own): Place(region, number(offset)) for own, (region, offset) in checkpoint.places.items()},
            checkpoint.code,
        )
        for checkpoint in checkpoints
    ]
