"""One open plan gives LiteRT's answers at every size."""

import dataclasses
import os
import zlib

import numpy as np
import pytest
from hypothesis import assume, given, seed, settings
from hypothesis import strategies as st

from tests.cases import CASES
from tests.support.case import Operand
from tests.support.engines import DEVICE_PATHS, assert_same, engine, oracle, to_bytes
from tests.support.graphs import graphs
from tests.support.resizing import LENGTHS, run_resized, shapes_with, spoiled_arenas, tied_axes

EXAMPLES = int(os.environ.get("RANDOM_GRAPHS", "10"))
EVERY_NTH_CASE = int(os.environ.get("EVERY_NTH_OPEN_CASE", "16"))


def open_groups(graph, allowed=lambda place: True):
    """Up to three sets of axes that the graph lets vary, each in its own way."""
    chosen = []
    for group in tied_axes(graph):
        is_free = all(allowed(place) for place, _ in group) and set(group).isdisjoint(sum(chosen, ()))
        if is_free and len(chosen) < 3 and all(shapes_at(graph, [*chosen, group], turn) for turn in (0, 1)):
            chosen.append(group)
    return chosen


def shapes_at(graph, groups, turn):
    """Each group takes the lengths in another order."""
    places = [turn if turn < 2 else (turn * (2 * number + 1) + number) % len(LENGTHS) for number in range(len(groups))]
    lengths = [LENGTHS[place] + 2 * number * (turn < 2) for number, place in enumerate(places)]
    return shapes_with(graph, {axis: length for group, length in zip(groups, lengths, strict=True) for axis in group})


def plans_over_sizes(model, graph, path, groups, sample, resolver="BUILTIN_REF", reference=oracle):
    """Compares the answers at each size that the reference takes, and gives the kinds of plan that served them."""
    content, kinds = to_bytes(model), []
    interpreter, opencl = engine(content, path, resolver)
    with spoiled_arenas():
        for shapes in filter(None, (shapes_at(graph, groups, turn) for turn in range(len(LENGTHS)))):
            feed = sample(shapes)
            try:
                expected = run_resized(reference(content, resolver), feed)
            except RuntimeError:
                continue
            assert_same(run_resized(interpreter, feed), expected)
            kinds += [partition.plan for partition in opencl.report().varying]
    return kinds


@pytest.mark.parametrize("path", DEVICE_PATHS)
def test_random_graphs_at_random_sizes(path):
    kinds = []

    @settings(max_examples=EXAMPLES)
    @given(graphs(max_nodes=5, empty=False), st.integers(0, 255))
    def check(example, number):
        graph, random = example.graph, np.random.default_rng(number)
        assume(groups := open_groups(graph)[: 1 + number % 3])

        def sample(shapes):
            return [random.choice(x.ravel(), shape) for x, shape in zip(example.feeds[1], shapes, strict=True)]

        kinds.extend(plans_over_sizes(graph, graph, path, groups, sample))

    seed(DEVICE_PATHS.index(path))(check)()
    assert kinds.count("open") > len(kinds) / 2


def fed_operands(case):
    return [x for x in case.operands if isinstance(x, Operand) and not x.is_constant]


def groups_of(case):
    graph, fed = case.model().subgraphs[0], fed_operands(case)
    has_scale_per_channel = any(x.quantization and x.quantization.scales.size > 1 for x in graph.outputs)
    is_resizable = len(fed) == len(graph.inputs) and not has_scale_per_channel
    return is_resizable and open_groups(graph, lambda place: fed[place].values is None)


PICKED = [x for x in CASES if x.delegated and zlib.crc32(x.name.encode()) % EVERY_NTH_CASE == 0]


def on_numpy(content, resolver):
    return engine(content, "numpy")[0]


def plans_of_case(case, path, groups):
    """Where LiteRT has no right answer, as for Flex ops, the reference is NumPy, which the case itself checks."""
    model, random = case.model(), np.random.default_rng(0)

    def sample(shapes):
        pairs = zip(fed_operands(case), shapes, strict=True)
        return [dataclasses.replace(operand, shape=shape).sample(random) for operand, shape in pairs]

    reference = on_numpy if case.expected else oracle
    return plans_over_sizes(model, model.subgraphs[0], path, groups, sample, case.resolver, reference)


@pytest.mark.parametrize("path", ["cpu-schedules", "gpu-schedules"])
@pytest.mark.parametrize("case", [case for case in PICKED if groups_of(case)], ids=lambda case: case.name)
def test_op_at_other_sizes(case, path):
    assert plans_of_case(case, path, groups_of(case))


@pytest.mark.parametrize(
    ("name", "axes"),
    [
        ("TOPK_V2-rows", [0, 2]),
        ("GATHER-batch", [1]),
        ("Flex-copies", [2]),
        ("Flex-reducers", [0, 2]),
        ("Flex-shapes", [0, 1]),
        ("Flex-pools", [1, 2]),
        ("Flex-own-statistics", [0, 2]),
    ],
)
def test_an_op_that_computes_with_a_size_gets_an_open_plan(name, axes):
    case = next(case for case in CASES if case.name == name)
    groups = [group for group in groups_of(case) if group[0][1] in axes]
    assert len(groups) == len(axes)
    assert set(plans_of_case(case, "cpu-schedules", groups)) == {"open"}
