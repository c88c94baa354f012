"""Running a plan launch by launch, and comparing what each writes with what its steps make of what it read.

Every launch is judged on the inputs that the device itself gave it. So errors do not add up along a model, and indices
and divisors are as valid as in any run.
"""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Hashable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from delegate.compiler.checking.checkpoints import Checkpoint
from delegate.compiler.checking.estimates import Estimate
from delegate.compiler.checking.evaluation import Grid, Written, evaluate, whole_grid
from delegate.compiler.ir.steps import Contraction, Step
from delegate.compiler.ir.views import Buffer
from delegate.compiler.plan import Plan, Stepper
from delegate.graph import Array

_MOST_REPEATS = 2
"""How many launches of the same code are compared. An unrolled loop has thousands."""
_MOST_RESULTS = 2**14
"""Of one step, that are compared: enough for some sixteen rows and columns of an image, by 64 channels."""
_LEAST_RESULTS = 2**9
_MOST_TERMS = 2**18
"""Values that are evaluated at once."""
_GEMM_SHARING = 32
"""About how many results of a matrix product share each factor that is read."""


class Comparison(NamedTuple):
    mismatch: str | None
    """The first wrong value, in words."""
    is_conclusive: bool
    """False if most results of some step could have been anything, as after the logarithm of a negative number."""


def compare_launches(plan: Plan, checkpoints: Sequence[Checkpoint], stepper: Stepper) -> Comparison:
    """Runs the launches, up to the first that is wrong."""
    seen, is_conclusive = Counter[Hashable](), True
    for number, (launch, checkpoint) in enumerate(zip(plan.profile_launches, checkpoints, strict=True)):
        seen[code := (launch.kernel, checkpoint.code)] += 1
        if seen[code] > _MOST_REPEATS:
            stepper.launch(number)
            continue
        with np.errstate(all="ignore"):
            for found, expected in _results(number, checkpoint, stepper):
                if len(wrong := np.flatnonzero(~expected.admits(found))):
                    values = f"{found.flat[wrong[0]]!s} instead of {expected.value.flat[wrong[0]]!s}"
                    return Comparison(f"{launch.name} ({', '.join(launch.ops) or 'a copy'}) gives {values}", True)
                is_conclusive &= bool(np.isinf(expected.error).mean() < 0.5)
    return Comparison(None, is_conclusive)


def _results(number: int, checkpoint: Checkpoint, stepper: Stepper) -> Iterator[tuple[Array, Estimate]]:
    """Runs one launch. Yields samples of the device's values, each with what they should be."""

    def read(buffer: Buffer) -> Estimate:
        if buffer not in checkpoint.places:
            return Estimate(np.zeros(buffer.size, buffer.dtype))
        return Estimate(stepper.read(checkpoint.places[buffer], buffer.nbytes).view(buffer.dtype))

    operands = {view.buffer for step in checkpoint.steps for view in step.reads if not view.is_constant}
    memory = {buffer: read(buffer) for buffer in operands}
    stepper.launch(number)
    after = {buffer: read(buffer) for buffer in checkpoint.lasting()}
    for step in checkpoint.steps:
        # A result that later steps need, and that the device has not kept, must be worked out in full.
        lost = {view.buffer for view in step.writes if view.buffer in operands and view.buffer not in after}
        for grid in _blocks(whole_grid(step.shape) if lost else _sample(step), _terms(step)):
            for written in evaluate(step, grid, memory):
                if written.buffer in after:
                    yield after[written.buffer].value.take(written.positions, mode="clip"), written.estimate
                elif written.buffer in lost:
                    _keep(written, memory)
        memory.update((view.buffer, after[view.buffer]) for view in step.writes if view.buffer in after)


def _keep(written: Written, memory: dict[Buffer, Estimate]) -> None:
    value, error = memory[written.buffer]
    if not error.ndim:
        value, error = value.astype(written.estimate.value.dtype), np.zeros(value.shape, np.float32)
        memory[written.buffer] = Estimate(value, error)
    value[written.positions], error[written.positions] = written.estimate


def _terms(step: Step) -> int:
    """About how many values are read for each result."""
    return max(step.depth // _GEMM_SHARING if isinstance(step.core, Contraction) else step.depth, 1)


def _sample(step: Step) -> Grid:
    """Along each axis: the first tiles, the last ones, which are the likeliest to be special, and some between."""
    counts, most = list(step.shape), min(max(_MOST_TERMS // _terms(step), _LEAST_RESULTS), _MOST_RESULTS)
    while math.prod(counts) > most:
        counts[int(np.argmax(counts))] = -(-max(counts) * 3 // 4) if max(counts) > 3 else max(counts) - 1
    grid, random = whole_grid(step.shape), np.random.default_rng(0)
    for axis, (indices, count) in enumerate(zip(grid, counts, strict=True)):
        if count < len(indices):
            first, last = count // 3, len(indices) - count // 3
            between = random.choice(indices[first:last], count - 2 * first, replace=False)
            grid[axis] = np.concatenate([indices[:first], between, indices[last:]])
    return grid


def _blocks(grid: Grid, terms: int) -> Iterator[Grid]:
    """The grid in parts that take little memory. Outer axes are cut first, so a product's rows are read once."""
    if (results := math.prod(map(len, grid))) <= 1 or results * terms <= _MOST_TERMS:
        yield from [grid] if results else []
        return
    axis = next(axis for axis, indices in enumerate(grid) if len(indices) > 1)
    for half in np.array_split(grid[axis], 2):
        yield from _blocks([*grid[:axis], half, *grid[axis + 1 :]], terms)
