"""Compiling a graph for a chosen target, with a record of what the compiler did on the way."""

import contextlib
from dataclasses import dataclass, replace
from unittest import mock

import numpy as np

from delegate.compiler import pipeline as compiler
from delegate.compiler.ir.steps import Contraction
from delegate.compiler.memory_planner import Memory
from delegate.compiler.plan import Plan
from delegate.compiler.program.cpu import task_table as task_queues
from delegate.compiler.program.gpu import launches
from delegate.compiler.target import Target
from delegate.devices.opencl import find_device
from tests.support.engines import assert_same, oracle, run, to_bytes
from tests.support.rewriting import seeded_feed

CPU = Target(workers=2, shares_memory=True, lanes=16, registers=32, cache_bytes=2**21)
GPU = Target(family="gpu", workers=32, lanes=4)
"""For plans that are only read."""


@dataclass(frozen=True)
class Compiled:
    plan: Plan
    lowered: object
    steps: list
    stages: list
    """Those of a CPU program."""
    memory: Memory
    replaced: dict
    """For a result, the operand that it is written over."""

    @property
    def contractions(self):
        return [step.core for step in self.steps if isinstance(step.core, Contraction)]


@contextlib.contextmanager
def results_of(module, name):
    """Collects what a function returns."""
    function, results = getattr(module, name), []

    def recording(*arguments, **keywords):
        results.append(function(*arguments, **keywords))
        return results[-1]

    with mock.patch.object(module, name, recording):
        yield results


def compiled(graph, target):
    with (
        results_of(compiler, "lower_graph") as lowered,
        results_of(compiler, "fuse") as fused,
        results_of(task_queues, "staged") as stages,
        results_of(compiler, "Memory") as memories,
        results_of(task_queues if target.family == "cpu" else launches, "Overwriting") as overwritings,
    ):
        plan = compiler.compile_graph(graph, target)
    return Compiled(plan, lowered[0], fused[0], stages, memories[0], overwritings[0].replaced if overwritings else {})


def device_target(family="cpu", **changes):
    """The device's target with some fields changed. It has no instructions for vectors wider than its own."""
    own = find_device().target(family)
    return replace(own, instructions=own.instructions if changes.get("lanes", 0) <= own.lanes else (), **changes)


def execute(graph, plan, *feeds):
    program, results = find_device().load(plan), []
    for feed in feeds:
        outputs = [np.full(x.shape, 77, x.type.dtype) for x in graph.outputs]
        program.bind(feed, outputs)()
        results += outputs
    return results


def checked(graph, target, *feeds):
    """What was compiled, once it has given LiteRT's answers. The second run shows what the first left behind."""
    feeds = feeds or [feed := seeded_feed(graph), [np.flip(x).copy() for x in feed]]
    found = compiled(graph, target)
    assert_same(execute(graph, found.plan, *feeds), run(oracle(to_bytes(graph)), *feeds))
    return found
