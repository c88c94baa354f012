"""Split-K: cutting the depth of a product across work-groups, where its results alone are too few to fill a GPU."""

from __future__ import annotations

import math

from delegate.compiler.ir.expressions import Call
from delegate.compiler.ir.steps import Contraction, Reduction, Step
from delegate.compiler.ir.transforms import depth_runs, split_sums
from delegate.compiler.kernels.gpu.map_reduce import group_size
from delegate.compiler.target import Target

_GEMM_TEAM = 4
"""Work-items for each result that a GEMM's schedule makes good use of."""
_GEMM_WORDS = 64
"""Of the depth, that a GEMM with few results gets through in a round."""


def split_long_products(steps: list[Step], target: Target) -> list[Step]:
    """For steps that are not fused yet, so that an epilogue goes to the step that adds up the parts."""
    split = []
    for step in steps:
        split += split_sums(step, parts) if (parts := _parts(step, target)) > 1 else [step]
    return split


def _parts(step: Step, target: Target) -> int:
    """Enough to fill the device, if that is worth a launch to add them up."""
    if step.scope:
        return 1
    if isinstance(step.core, Contraction) and step.shape[0] == 1 and not step.core.blocks:
        team, per_round = _GEMM_TEAM, _GEMM_WORDS
    elif isinstance(step.core, Reduction) and isinstance(step.core.operand, Call):
        team, per_round = group_size(target), group_size(target) * target.lanes
    else:
        return 1
    rounds = step.depth // per_round
    if (most := min(target.resident_items // (math.prod(step.shape) * team), rounds // 2)) < 2:
        return 1
    outermost = depth_runs(step)[0]
    parts = max(count for count in range(1, most + 1) if outermost % count == 0)
    return parts if rounds - rounds // parts > target.launch_rounds + 1 else 1
