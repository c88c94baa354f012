"""Compiling a graph for a chosen target, with a record of what the compiler did on the way."""

import contextlib
from dataclasses import dataclass, replace
from unittest import mock

import numpy as np
import pytest

from delegate.cache import default_folder, name_of
from delegate.compiler import pipeline
from delegate.compiler.ir.steps import Computation, Contraction
from delegate.compiler.memory_planner import MemoryPlan
from delegate.compiler.plan import Plan, Weight
from delegate.compiler.program.backend import ScheduledProgram
from delegate.compiler.target import Target
from delegate.devices.discovery import find_device
from delegate.devices.interface import storage_in
from delegate.devices.native.device import NativeDevice
from delegate.devices.native.processors import usable_processors
from tests.support.engines import assert_same, oracle, run, to_bytes
from tests.support.rewriting import seeded_feed

CPU = Target(workers=2, shares_memory=True, lanes=16, registers=32, cache_bytes=2**21)
GPU = Target(family="gpu", workers=32, lanes=4)
"""For plans that are only read."""


@dataclass(frozen=True)
class Compiled:
    plan: Plan
    fused: Computation
    program: ScheduledProgram
    memory: MemoryPlan

    @property
    def steps(self):
        return self.fused.steps

    @property
    def replaced(self):
        """For a result, the operand that it is written over."""
        return self.program.needs.replaced

    @property
    def contractions(self):
        return [step.core for step in self.steps if isinstance(step.core, Contraction)]


class Unshared:
    """Takes the compiler's weights, and puts none into a cache."""

    def add(self, data):
        return Weight(name_of(data.tobytes()), data.view(np.uint8))


@contextlib.contextmanager
def results_of(owner, name):
    """Collects what a function returns."""
    function, results = getattr(owner, name), []

    def recording(*arguments, **keywords):
        results.append(function(*arguments, **keywords))
        return results[-1]

    with mock.patch.object(owner, name, recording):
        yield results


def compiled(graph, target, states=0):
    with (
        results_of(pipeline, "lower_and_fuse") as fused,
        results_of(type(pipeline.backend_for(target)), "schedule") as programs,
        results_of(pipeline, "MemoryPlan") as memories,
    ):
        plan = pipeline.compile_graph(graph, target, Unshared(), states)
    return Compiled(plan, fused[0], programs[0], memories[0])


def opencl_device():
    return find_device(schedules="gpu")


def device_target(family="cpu", **changes):
    """A device's target with some fields changed. It has no instructions for vectors wider than its own."""
    own = find_device(schedules=family).target(family)
    return replace(own, instructions=own.instructions if changes.get("lanes", 0) <= own.lanes else (), **changes)


def device_for(processor):
    return NativeDevice(storage_in(default_folder()), processor)


def processor_target(name):
    """That of a processor whose code this machine can run, though it may have a better one."""
    processor = next((each for each in usable_processors() if each.name == name), None)
    if processor is None:
        pytest.skip("this machine cannot run that processor's code")
    return device_for(processor).target()


def loaded(plan):
    """A plan whose kernels do not share our memory needs a driver."""
    return (opencl_device() if plan.address_table is None else find_device("cpu")).load(plan)


def execute(graph, plan, *feeds):
    program, results = loaded(plan), []
    for feed in feeds:
        outputs = [np.full(x.shape, 77, x.type.dtype) for x in graph.outputs]
        program.bind(feed, outputs)()
        results += outputs
    return results


def checked(graph, target, *feeds, resolver="BUILTIN_REF"):
    """What was compiled, once it has given LiteRT's answers. The second run shows what the first left behind."""
    feeds = feeds or [feed := seeded_feed(graph), [np.flip(x).copy() for x in feed]]
    found = compiled(graph, target)
    assert_same(execute(graph, found.plan, *feeds), run(oracle(to_bytes(graph), resolver), *feeds))
    return found
