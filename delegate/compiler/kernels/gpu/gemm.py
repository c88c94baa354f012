"""Contractions on a GPU: a work-group takes a tile of the result, and each work-item keeps some of its sums."""

from __future__ import annotations

import math

from delegate.compiler.codegen.nest import widest
from delegate.compiler.codegen.writer import Routine, Writer
from delegate.compiler.ir.steps import Contraction, Step
from delegate.compiler.kernels.gemm import Product
from delegate.compiler.kernels.gpu.gemm_schedules import factor_cost, least_cost, ranked
from delegate.compiler.kernels.gpu.item_tiles import DirectTile
from delegate.compiler.kernels.gpu.staging import StagedTile
from delegate.compiler.kernels.tuned import picked
from delegate.compiler.target import LAUNCH_ROUNDS, Choice, Target


def candidates(step: Step, core: Contraction, target: Target) -> list[Choice]:
    return [tuple(schedule) for schedule in ranked(_product(step, core, target), target)]


def generate(step: Step, core: Contraction, target: Target, choice: Choice | None) -> Routine:
    product, writer = _product(step, core, target), Writer(step, target)
    schedule = picked(ranked(product, target), choice)
    (StagedTile if schedule.words else DirectTile)(writer, product, schedule).write()
    description = ", ".join(f"{name} {value}" for name, value in schedule._asdict().items())
    return writer.for_groups("contraction", description, math.prod(schedule.tiles(product)), schedule.items)


def rounds(step: Step, target: Target) -> float:
    """A rough time for a contraction under its default schedule."""
    assert isinstance(step.core, Contraction)
    return least_cost(_product(step, step.core, target), target)


def prologue_pays(target: Target, plain: Step, fused: Step) -> bool:
    """Whether a launch and a round trip through memory cost more than to compute the factor for each tile."""
    assert isinstance(fused.core, Contraction)
    apart = factor_cost(_product(fused, fused.core, target), target) + LAUNCH_ROUNDS + rounds(plain, target)
    return rounds(fused, target) < apart


def _product(step: Step, core: Contraction, target: Target) -> Product:
    product = Product(step, core, target)
    product.columns.lanes = widest(product.columns.size, target.lanes)
    return product
