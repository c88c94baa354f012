"""Getting a partition onto one device: the first schedule that it builds, launches and computes rightly."""

from __future__ import annotations

import logging
from dataclasses import replace
from typing import TYPE_CHECKING

from delegate.compiler.plan import Plan
from delegate.compiler.target import Target
from delegate.delegation.caching.plan_cache import PlanCache, optimized
from delegate.delegation.options import Options
from delegate.delegation.report_builder import ReportBuilder
from delegate.delegation.trial_data import TrialData
from delegate.delegation.tuning.record import TuningRecord
from delegate.delegation.verdicts import Verdict
from delegate.devices.interface import Device, Program
from delegate.errors import DeviceError, KernelRefusedError, WrongAnswerError

if TYPE_CHECKING:
    from delegate.compiler.checking.checkpoints import Checkpoint

_logger = logging.getLogger(__name__)


class Loader:
    def __init__(self, device: Device, plans: PlanCache, options: Options, report: ReportBuilder) -> None:
        self._device, self._plans, self._options, self._report = device, plans, options, report
        self._refusals: dict[str, KernelRefusedError] = {}
        """By source, which a smaller target may leave as it was."""

    def load(self, target: Target) -> Program:
        """Raises DeviceError if no schedule will do. Under `strict`, a wrong answer is not passed over."""
        device, target = self._device, self._tuned(target)
        for candidate in (target, *device.alternatives(target)):
            try:
                program = self._from_driver(candidate) if device.has_driver else self._from_own_compiler(candidate)
            except KernelRefusedError as error:
                if self._options.strict and isinstance(error, WrongAnswerError):
                    raise
                _logger.info("A plan for groups of up to %d work-items is refused: %s", candidate.group_size, error)
                continue
            if program is not None:
                if wrong := self._wrong_answer():
                    self._report.warn_once(f"A partition takes a smaller schedule on {device.name}, since {wrong}")
                return program
        if self._refusals:
            raise self._wrong_answer() or list(self._refusals.values())[-1]
        raise DeviceError(f"no compiler is installed, and {device.cache.folder} has no code for it")

    def _wrong_answer(self) -> WrongAnswerError | None:
        return next((error for error in self._refusals.values() if isinstance(error, WrongAnswerError)), None)

    def _from_own_compiler(self, target: Target) -> Program | None:
        plan = self._plans.find(target) or (self._plans.compile(target) if self._device.can_build else None)
        return None if plan is None else self._device.load(plan)

    def _from_driver(self, target: Target) -> Program:
        checkpoints: list[Checkpoint] = []
        # A plan in the cache has no IR, so one that is still to be checked is compiled again.
        if (plan := self._plans.find(target)) is None or not (verdict := Verdict(self._device, plan)).is_known:
            plan = self._plans.compile(target, checkpoints)
            verdict = Verdict(self._device, plan)
        if plan.source in self._refusals:
            raise self._refusals[plan.source]
        try:
            return self._tried(plan, verdict, checkpoints)
        except KernelRefusedError as error:
            # A traceback would keep the refused program, and its memory on the device.
            self._refusals[plan.source] = type(error)(*error.args)
            raise

    def _tried(self, plan: Plan, verdict: Verdict, checkpoints: list[Checkpoint]) -> Program:
        """A driver may refuse as late as the first launch, so that is made here, where there is still a way out."""
        graph, states = self._plans.graph, self._plans.states
        verdict.enforce()
        program = self._device.load(plan)
        if verdict.is_known:
            program.bind_trial(*TrialData.zeros(graph, states))()
            return program
        try:
            verdict.reach(program, checkpoints, graph, states)
        except Exception as error:
            if self._options.strict or isinstance(error, DeviceError):
                raise
            raise DeviceError(f"its kernels cannot be checked: {error}") from error
        verdict.enforce()
        return program

    def _tuned(self, target: Target) -> Target:
        """The target with the configs on record. Under `tune`, the graph's kernels that have none are timed first."""
        record = TuningRecord(self._device, target)
        if self._options.tune and self._device.can_build:
            from delegate.delegation.tuning.search import search

            search(optimized(self._plans.graph), self._plans.states, self._device, target, record)
        return replace(target, tuned={name: config for name, config in sorted(record.configs.items()) if config})
