"""One step on its own, run under several schedules to compare their answers and their times."""

from __future__ import annotations

import logging
import statistics
from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from delegate.alignment import aligned_zeros
from delegate.compiler.ir.expressions import Accumulator, Call, Expr, Load, walk
from delegate.compiler.ir.steps import Computation, Contraction, Reduction, Step, Store
from delegate.compiler.ir.views import Buffer, View
from delegate.compiler.kernels.tuned import digest
from delegate.compiler.pipeline import compile_fused
from delegate.compiler.target import Config, Target
from delegate.devices.interface import Device, Program
from delegate.errors import DeviceError
from delegate.graph import Array

_ROUNDS = 15
_CLEARLY_FASTER = 0.93
_STEADILY_FASTER = 0.8
"""The share of rounds that a candidate must win."""
_TOLERANCES = {2: 2e-3, 4: 1e-4}
"""Of the largest result, by the size of a float. Schedules differ in the order of their sums."""

_logger = logging.getLogger(__name__)


def can_be_tried(step: Step) -> bool:
    return isinstance(step.core, Contraction) or (
        isinstance(step.core, Reduction) and _takes_noise(walk([step.core.operand]))
    )


class Trial:
    """Runs on seeded noise, with the step's own constants."""

    def __init__(self, step: Step, device: Device, target: Target) -> None:
        self._step = step = step if _takes_noise(step.epilogue) else _without_epilogue(step)
        self._device, self._target, random = device, target, np.random.default_rng(0)
        inputs = list(dict.fromkeys(view.buffer for view in step.reads if not view.is_constant))
        self._computation = Computation([step], inputs, list(dict.fromkeys(view.buffer for view, _ in step.stores)), 0)
        self._inputs = [_noise(buffer, random) for buffer in inputs]
        self._outputs = list(map(_array, self._computation.outputs))

    def fastest(self, candidates: Sequence[Config]) -> tuple[Config, float, float]:
        """The schedule to keep, the time of the first, and its own. Raises DeviceError if the first fails."""
        usual, *others = candidates
        programs = {usual: self._load(usual)}
        expected = self._answer(programs[usual])
        programs |= {config: program for config in others if (program := self._checked(config, expected))}
        best, usual_seconds, seconds = self._race(programs)
        # The best of many is partly luck, so it must win a second time.
        return self._race({x: programs[x] for x in (usual, best)}) if best != usual else (best, usual_seconds, seconds)

    def _race(self, programs: dict[Config, Program]) -> tuple[Config, float, float]:
        """Programs take turns, so that a change of load or of clock rate meets them all."""
        rounds = np.array([list(map(self._seconds, programs.values())) for _ in range(_ROUNDS)])
        medians = [statistics.median(times) for times in rounds.T.tolist()]
        best = int(np.argmin(medians))
        is_steady = np.mean(rounds[:, best] < rounds[:, 0]) >= _STEADILY_FASTER
        kept = best if is_steady and medians[best] < _CLEARLY_FASTER * medians[0] else 0
        return list(programs)[kept], medians[0], medians[kept]

    def _seconds(self, program: Program) -> float:
        return sum(time.seconds for time in program.profile(self._inputs, self._outputs))

    def _load(self, config: Config) -> Program:
        target = replace(self._target, tuned={digest(self._step): config})
        return self._device.load(compile_fused(self._computation, target, self._device.weights))

    def _checked(self, config: Config, expected: list[Array]) -> Program | None:
        try:
            program = self._load(config)
            if all(map(_agree, self._answer(program), expected)):
                return program
            _logger.info("Schedule %s is dropped: its answer differs.", config)
        except DeviceError as error:
            _logger.info("Schedule %s is dropped: %s", config, error)
        return None

    def _answer(self, program: Program) -> list[Array]:
        for array in self._outputs:
            array.fill(0)
        program.bind(self._inputs, self._outputs)()
        filled = {x: replace(x, data=array) for x, array in zip(self._computation.outputs, self._outputs, strict=True)}
        return [view._replace(buffer=filled[view.buffer]).array().copy() for view, _ in self._step.stores]


def _takes_noise(exprs: Iterable[Expr]) -> bool:
    """Indices and divisors are made safe by earlier steps, which a trial does not run."""
    return not any(
        (isinstance(expr, Load) and expr.operands) or (isinstance(expr, Call) and expr.function == "quotient")
        for expr in exprs
    )


def _without_epilogue(step: Step) -> Step:
    assert step.core is not None
    dtype = step.core.dtype
    bare = Store(View.new(dtype, step.shape, step.stores[0].view.order), Accumulator(dtype))
    return replace(step, stores=[bare])


def _array(buffer: Buffer) -> Array:
    return aligned_zeros((buffer.size,), buffer.dtype)


def _noise(buffer: Buffer, random: np.random.Generator) -> Array:
    array = _array(buffer)
    if buffer.dtype.kind == "f":
        array[:] = random.uniform(-1, 1, buffer.size)
    else:
        array[:] = (
            random.integers(-128, 128, buffer.size) if buffer.dtype.kind != "b" else random.random(buffer.size) < 0.5
        )
    return array


def _agree(found: Array, expected: Array) -> bool:
    if expected.dtype.kind != "f":
        return np.array_equal(found, expected)
    scale = float(np.abs(expected[np.isfinite(expected)]).max(initial=0))
    return np.allclose(found, expected, 0, _TOLERANCES[expected.dtype.itemsize] * scale, equal_nan=True)
