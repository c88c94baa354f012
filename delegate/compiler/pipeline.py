"""From a partition's graph to a plan. Each stage runs once, in this order:

1. lower: trace each node, or each pattern of nodes, into steps of the IR.
2. fuse: merge steps, so that values stay in registers.
3. group: find the steps that can run together.
4. schedule: give each distinct step a kernel, and share the work out among tasks or launches.
5. allocate: give each buffer a place.
6. render: write the source and the launches.
"""

from __future__ import annotations

import math
from dataclasses import replace

from delegate.compiler.checking.checkpoints import Checkpoint
from delegate.compiler.fusion.half_storage import left_factors, roundable, store_halves
from delegate.compiler.fusion.mutation import mutate_in_place
from delegate.compiler.ir.steps import Computation
from delegate.compiler.ir.views import MOST_VARIABLES
from delegate.compiler.lowering import lower_graph
from delegate.compiler.memory_planner import MemoryPlan
from delegate.compiler.open_plan import Blanks, OpenPlan, with_numbers
from delegate.compiler.patterns.attention import with_fused_attention
from delegate.compiler.patterns.byte_tables import with_byte_tables
from delegate.compiler.patterns.weight_only import with_quantized_weights
from delegate.compiler.plan import Cost, Plan, WeightSink
from delegate.compiler.program.backend import Backend
from delegate.compiler.program.cpu.backend import CpuBackend
from delegate.compiler.program.gpu.backend import GpuBackend
from delegate.compiler.target import Target
from delegate.errors import UnsupportedError
from delegate.graph import Graph, Node
from delegate.sizes import Size

_BACKENDS: dict[str, type[Backend]] = {"cpu": CpuBackend, "gpu": GpuBackend}


def backend_for(target: Target) -> Backend:
    return _BACKENDS[target.family](target)


def compile_graph(
    graph: Graph, target: Target, weights: WeightSink, states: int = 0, checkpoints: list[Checkpoint] | None = None
) -> Plan:
    """The last `states` inputs keep their values between runs, and the last `states` outputs are their new values.

    `checkpoints` is filled if it is given. They hold on to the IR and the unpacked weights, so a plan has none.
    """
    return compile_fused(lower_and_fuse(graph, target, states), target, weights, checkpoints)


def lower_and_fuse(graph: Graph, target: Target, states: int = 0) -> Computation:
    graph = with_fused_attention(with_byte_tables(with_quantized_weights(graph)), target.traits.least_attention_keys)
    lowered = lower_graph(graph, target, states)
    # What may be rounded is decided while each step still belongs to one node.
    halves = roundable(lowered) if target.precision == "float16" else set()
    fused = backend_for(target).fuse(lowered)
    if target.traits.broadcasts_left_factors:
        halves -= left_factors(fused.steps)
    return mutate_in_place(replace(fused, steps=store_halves(fused.steps, halves)) if halves else fused)


def compile_fused(
    fused: Computation, target: Target, weights: WeightSink, checkpoints: list[Checkpoint] | None = None
) -> Plan:
    return _plan_and_memory(fused, target, weights, checkpoints)[0]


def compile_open(
    graph: Graph, target: Target, weights: WeightSink, checkpoints: list[Checkpoint] | None = None
) -> OpenPlan:
    """For a graph whose inputs have open sizes. Raises UnsupportedError if it needs to know them."""
    # A driver's kernels are checked at one size, so there each step has only one.
    target = replace(target, spans_open_axes=target.is_native)
    fused = lower_and_fuse(graph, target)
    assert fused.scope is not None
    plan, memory = _plan_and_memory(fused, target, weights, checkpoints)
    assert memory.size_table is not None
    numbered: dict[Size, int] = {}
    variables, words = fused.scope.variables, memory.open_words
    if len(variables) > MOST_VARIABLES:
        raise UnsupportedError(f"its shapes follow from more than {MOST_VARIABLES} formulas")

    def blank(number: int) -> int:
        return (
            ~numbered.setdefault(number, len(variables) + len(words) + len(numbered))
            if isinstance(number, Size)
            else number
        )

    plan, shapes = with_numbers(plan, blank), [list(map(blank, tensor.shape)) for tensor in graph.outputs]
    formulas = fused.scope.formulas([*variables, *words.values(), *numbered])
    return OpenPlan(plan, Blanks(formulas, memory.size_table.offset, list(words), shapes))


def _plan_and_memory(
    fused: Computation, target: Target, weights: WeightSink, checkpoints: list[Checkpoint] | None
) -> tuple[Plan, MemoryPlan]:
    backend = backend_for(target)
    phases = backend.group(fused)
    program = backend.schedule(phases, fused)
    memory = MemoryPlan(program.needs, fused, weights)
    code, launches, profile_launches = program.render(memory)
    if checkpoints is not None:
        checkpoints += [Checkpoint.of(jobs, memory) for jobs in program.jobs_by_launch()]
    plan = Plan(
        code=code,
        launches=launches,
        profile_launches=profile_launches,
        constants=memory.constants(),
        weights=memory.weights,
        arena_bytes=memory.arena_bytes,
        header_bytes=memory.header_bytes,
        address_table=memory.address_table,
        inputs=list(map(memory.place, fused.inputs)),
        input_paddings=fused.input_paddings,
        outputs=list(map(memory.place, fused.outputs)),
        states=list(map(memory.place, fused.states)),
        checks=fused.checks,
    )
    return plan, memory


def lowered_cost(node: Node) -> Cost:
    """Raises UnsupportedError, with the reason, if the device cannot run the node. Its shapes must be inferred."""
    fed = list(dict.fromkeys(tensor for tensor in node.operands if not tensor.is_constant))
    steps = lower_graph(Graph([], [node], fed, node.outputs), Target()).steps
    moved = sum(tensor.size * tensor.type.dtype.itemsize for tensor in (*node.operands, *node.outputs))
    return Cost(sum(math.prod(step.shape) * step.depth for step in steps), moved)
