"""From a partition's graph to a plan: lower, fuse, generate routines, place buffers, assemble."""

from __future__ import annotations

import functools
import math
from dataclasses import replace
from typing import NamedTuple

from delegate.compiler import kernels
from delegate.compiler.codegen.prelude import with_prelude
from delegate.compiler.fusion.half_storage import roundable, store_halves
from delegate.compiler.fusion.merging import fuse
from delegate.compiler.ir.steps import phases_of
from delegate.compiler.kernels.gpu.gemm import prologue_pays
from delegate.compiler.lowering import Lowered, lower_graph
from delegate.compiler.memory_planner import Memory
from delegate.compiler.plan import Frame, Plan
from delegate.compiler.program.cpu.task_table import TaskQueues
from delegate.compiler.program.gpu.input_padding import framed
from delegate.compiler.program.gpu.launches import Launches
from delegate.compiler.target import Target
from delegate.graph import Graph, Node


class Cost(NamedTuple):
    multiply_adds: int
    bytes_moved: int


def lowered_cost(node: Node) -> Cost:
    """Raises UnsupportedError, with the reason, if the device cannot run the node. Its shapes must be inferred."""
    fed = list(dict.fromkeys(tensor for tensor in node.operands if not tensor.is_constant))
    steps = lower_graph(Graph([], [node], fed, node.outputs), Target()).steps
    moved = sum(tensor.size * tensor.type.dtype.itemsize for tensor in (*node.operands, *node.outputs))
    return Cost(sum(math.prod(step.shape) * step.depth for step in steps), moved)


def fused_steps(graph: Graph, target: Target) -> Lowered:
    lowered = lower_graph(graph, target)
    halves = roundable(lowered.steps, lowered.inputs, set(lowered.outputs)) if target.precision == "float16" else None
    pays = functools.partial(prologue_pays, target) if target.family == "gpu" else None
    steps = fuse(lowered.steps, lowered.outputs, pays)
    if halves:
        store_halves(steps, halves)
    return replace(lowered, steps=steps)


def compile_graph(graph: Graph, target: Target) -> Plan:
    return compile_steps(fused_steps(graph, target), target)


def compile_steps(lowered: Lowered, target: Target) -> Plan:
    steps, inputs, frames = lowered.steps, lowered.inputs, list[Frame]()
    if target.family == "gpu" and not target.shares_memory:
        steps, inputs, frames = framed(steps, inputs, lowered.outputs)
    phases = [[kernels.generate(step, target) for step in phase] for phase in phases_of(steps)]
    crossing = inputs + lowered.outputs
    program = (TaskQueues if target.family == "cpu" and phases else Launches)(phases, crossing, target)
    memory = Memory(program, inputs, lowered.outputs, target.shares_memory and bool(phases))
    source, sequence, stages = program.assemble(memory)
    return Plan(
        source=with_prelude(source, target.instructions),
        sequence=sequence,
        stages=stages,
        constants=memory.constants(),
        arena_bytes=memory.arena_bytes,
        header_bytes=program.header_bytes,
        inputs=[memory.place(buffer) for buffer in inputs],
        frames=frames,
        outputs=[memory.place(buffer) for buffer in lowered.outputs],
        checks=lowered.checks,
        has_alarm=lowered.has_alarm,
    )
