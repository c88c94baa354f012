"""Whether a driver's build of a plan's source gives right answers: found once, on seeded data, and cached."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import TYPE_CHECKING

from delegate.cache import key_of
from delegate.compiler.plan import Plan
from delegate.delegation.trial_data import TrialData
from delegate.devices.interface import Device, Program
from delegate.errors import WrongAnswerError
from delegate.graph import Graph
from delegate.source_digest import SOURCE_DIGEST

if TYPE_CHECKING:
    from delegate.compiler.checking.checkpoints import Checkpoint


class Verdict:
    """Drivers miscompile a function in one context and not in another, so it is given for a whole source."""

    def __init__(self, device: Device, plan: Plan) -> None:
        self._cache, self._key = device.cache, key_of("verdict", SOURCE_DIGEST, device.identity, plan.source)
        record = self._cache.get(self._key) if plan.launches else b""
        self._mismatch = None if record is None else str(record, "utf-8")
        """Empty if the kernels are right."""

    @property
    def is_known(self) -> bool:
        return self._mismatch is not None

    def reach(self, program: Program, checkpoints: Sequence[Checkpoint], graph: Graph, states: int) -> None:
        from delegate.compiler.checking.comparison import compare_launches  # A warm start does without the compiler.

        compare = functools.partial(compare_launches, program.plan, checkpoints)
        comparison = program.step_through(*TrialData.noise(graph, states), compare)
        if not comparison.is_conclusive:
            # Negative inputs make NaN of roots and logarithms, and so hide the kernels that follow.
            comparison = program.step_through(*TrialData.noise(graph, states, is_signed=False), compare)
        self._mismatch = comparison.mismatch or ""
        self._cache.put(self._key, self._mismatch.encode())

    def enforce(self) -> None:
        """Raises WrongAnswerError if the kernels are known to be wrong."""
        if self._mismatch:
            raise WrongAnswerError(f"the driver miscompiles a kernel: on seeded data, {self._mismatch}")
