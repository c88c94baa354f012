"""Where buffers lie, and what the zoo's plans come to."""

import itertools

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from delegate import zoo
from delegate.alignment import ALIGNMENT
from delegate.compiler.codegen.nest import Axis
from delegate.compiler.ir.expressions import Literal
from delegate.compiler.ir.steps import Step, Store, phases_of
from delegate.compiler.ir.views import Buffer, View
from delegate.compiler.kernels.cpu.rows import Fill
from delegate.compiler.kernels.sharing import Job
from delegate.compiler.memory_planner import Lifetime, most_live, pack
from delegate.compiler.program.cpu.tasks import wave_of
from delegate.ops import Padding
from delegate.passes import optimize
from tests.compiler.compiling import CPU, GPU, checked, compiled, device_target
from tests.compiler.networks import Layers, networks

LAYERS = {"CONV_2D", "DEPTHWISE_CONV_2D", "FULLY_CONNECTED", "MEAN", "MAX_POOL_2D", "AVERAGE_POOL_2D"}


def assert_apart(spans):
    spans = sorted(span for span in spans if span[1] > span[0])
    assert all(end <= start for (_, end), (start, _) in itertools.pairwise(spans))


@given(st.lists(st.tuples(st.integers(0, 2000), st.integers(0, 9), st.integers(0, 4)), max_size=14))
def test_live_buffers_never_overlap(entries):
    lifetimes = {Buffer(np.dtype("u1"), size): Lifetime(first, first + length) for size, first, length in entries}
    offsets, end = pack(lifetimes, ALIGNMENT)
    assert end >= ALIGNMENT + most_live(lifetimes)
    assert all(at % ALIGNMENT == 0 and ALIGNMENT <= at <= end - buffer.nbytes for buffer, at in offsets.items())
    for time in range(14):
        live = [buffer for buffer, (first, last) in lifetimes.items() if first <= time <= last]
        assert_apart((offsets[buffer], offsets[buffer] + buffer.nbytes) for buffer in live)


def test_packing_tries_again_where_the_largest_first_leaves_a_gap():
    entries = [(5, 0, 0), (5, 3, 3), (4, 0, 1), (4, 2, 3), (3, 1, 2)]
    lifetimes = {Buffer(np.dtype("u1"), size * ALIGNMENT): Lifetime(*times) for size, *times in entries}
    assert pack(lifetimes, 0)[1] == most_live(lifetimes) == 9 * ALIGNMENT


@settings(max_examples=25)
@given(networks())
def test_on_a_gpu_no_step_overwrites_what_is_still_to_be_read(example):
    found = compiled(example.graph, GPU)
    touched = [{view.buffer for view in (*step.reads, *dict(step.stores))} for step in found.steps]
    touched = [set(found.fused.inputs), *touched, set(found.fused.outputs)]
    for time in range(len(touched)):
        earlier, later = set().union(*touched[:time]), set().union(*touched[time + 1 :])
        overwritten = {found.replaced.get(buffer) for buffer in touched[time] - earlier} & touched[time] - later
        live = (touched[time] | earlier & later) - overwritten
        starts = {buffer: found.memory.place(buffer).offset for buffer in live if buffer.data is None}
        assert_apart((start, start + buffer.nbytes) for buffer, start in starts.items())


def gated(side, also_read=False):
    add = Layers()
    x = add.convolve(add.input(1, side, side, 16), 16 if side % 2 == 0 else 19, (1, 1))
    result = add.convolve(add("MUL", x, add("MEAN", x, [1, 2], keep_dims=True)), 8, (3, 3), padding=Padding.VALID)
    return add.finish(result, *[add("ADD", add("SUM", result, [1, 2, 3]), x)] * also_read)


@pytest.mark.parametrize("family", ["cpu", "gpu"])
def test_a_result_takes_the_place_of_a_dead_operand(family):
    found = checked(gated(8), device_target(family))
    ((result, operand),) = found.replaced.items()
    assert found.memory.place(result) == found.memory.place(operand)


@pytest.mark.parametrize("family", ["cpu", "gpu"])
@pytest.mark.parametrize("graph", [gated(8, also_read=True), gated(7)], ids=["live", "overlapping-tiles"])
def test_an_operand_that_is_read_again_keeps_its_place(family, graph):
    assert not checked(graph, device_target(family)).replaced


def live_tensor_bytes(graph):
    """The most that are live at any node, if each node keeps its operands until it has made its results."""
    first = dict.fromkeys(graph.inputs, 0) | {x: time for time, node in enumerate(graph.nodes) for x in node.outputs}
    last = {x: time for time, node in enumerate(graph.nodes) for x in node.operands}
    live = np.zeros(len(graph.nodes), int)
    for x, time in first.items():
        live[time : last.get(x, len(live)) + 1] += x.size * x.type.dtype.itemsize
    return live.max()


@pytest.mark.parametrize(
    "name", ["mobilenet_v2_int8", "mobilenet_v3_small", "efficientnet_b0", "resnet50", "inception_v3", "bert"]
)
def test_a_zoo_network_has_a_tight_arena_and_no_phase_for_a_light_node(name):
    (graph,) = zoo.build(name).subgraphs
    bound = live_tensor_bytes(graph)
    optimize(graph)
    for target in (CPU, GPU):
        found = compiled(graph, target)
        assert found.plan.arena_bytes <= 1.2 * bound
        phases = [{node.op.name for step in phase for node in step.nodes} for phase in phases_of(found.steps)]
        # On a CPU, one pass over the image is faster than scaling each value again for each tile of columns.
        assert name == "bert" or all(ops & LAYERS or (ops == {"MUL"} and target is CPU) for ops in phases)
    assert name == "bert" or not any(launch.name.startswith("map") for launch in found.plan.launches)


def test_an_empty_margin_at_the_end_of_a_buffer_has_an_owner():
    margin = View.new(np.float32, (100, 1000)).part(0, 100, 0)
    step = Step(margin.shape, None, [Store(margin, Literal(margin.dtype, value=0))], [])
    kernel = Fill(step, CPU, Axis(1, {}), Axis(1, {}), 0)
    assert [task.owner for task in wave_of([Job(step, kernel, kernel.views)], CPU).tasks] == [CPU.workers - 1]
