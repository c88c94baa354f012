"""Chains of products that share a launch, such as the two 1x1 convolutions between MobileNet v2's depthwise layers.

If each row of a product needs only the same row of the one before, a work-group can take a block of rows through all
the columns of both. That leaves fewer work-groups, each of which reads all the weights, so a cost model decides.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

from delegate.compiler.ir.steps import Contraction, Step
from delegate.compiler.kernels.gpu.gemm_schedules import RowBlock, gemm_rounds, rounds_by_block
from delegate.compiler.program.backend import Group
from delegate.compiler.program.gpu.slices import are_apart, fits_one_launch, passed_buffers
from delegate.compiler.target import Target


def longest_chain(candidates: Sequence[Step], target: Target) -> list[Group]:
    """The groups that replace some of the first steps, or none if no chain begins there.

    Steps that read nothing, such as the filling of a border, may lie between the products. They move to the front.
    """
    chain, fills, best = list[Step](), list[Step](), list[Group]()
    for step in candidates:
        if chain and not step.reads and not step.stands_alone and not step.writes[0].buffer.base:
            fills.append(step)
            continue
        if not _can_follow(chain, step) or (chain and not _pays(chain, step, target)):
            break
        chain.append(step)
        if len(chain) > 1:
            best = [*(Group([fill]) for fill in fills), _by_rows(chain)]
    return best


def best_block(chain: Sequence[Step], target: Target) -> tuple[float, RowBlock]:
    """The rounds that the chain takes, and the block with which it does."""
    each = [rounds_by_block(step, target) for step in chain]
    shared = (block for block in each[0] if all(block in rounds for rounds in each))
    return min(((sum(rounds[block] for rounds in each), block) for block in shared), default=(math.inf, RowBlock(0, 0)))


def _can_follow(chain: list[Step], step: Step) -> bool:
    if not isinstance(step.core, Contraction) or step.shape[0] != 1 or step.stands_alone:
        return False
    if not chain:
        return True
    written = {view.buffer for view in chain[-1].writes}
    if _rows(step) != _rows(chain[0]) or all(view.buffer not in written for view in step.core.lefts):
        return False
    steps = [*chain, step]
    return fits_one_launch(steps) and are_apart(_by_rows(steps), passed_buffers(steps))


def _pays(chain: list[Step], step: Step, target: Target) -> bool:
    before = best_block(chain, target)[0] if len(chain) > 1 else gemm_rounds(chain[0], target)
    return best_block([*chain, step], target)[0] < before + target.launch_rounds + gemm_rounds(step, target)


def _by_rows(chain: list[Step]) -> Group:
    return Group(list(chain), [tuple(range(len(step.shape) - 1)) for step in chain])


def _rows(step: Step) -> int:
    return math.prod(step.shape[:-1])
