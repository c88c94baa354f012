import pytest

from delegate.ops import REGISTRY
from tests.cases import CASES
from tests.support.engines import PATHS, assert_fully_delegated, assert_same, engine, oracle, run, to_bytes

RUNS = [
    pytest.param(case, path, id=f"{case.name}-{path}")
    for case in CASES
    for path in (PATHS if case.delegated else ["numpy"])
]


@pytest.mark.parametrize(("case", "path"), RUNS)
def test_case_gives_litert_answer(case, path):
    content, feeds = to_bytes(case.model()), case.feeds()
    if case.expected:
        expected = [output for feed in feeds for output in case.expected(*feed)]
    else:
        expected = run(oracle(content, case.resolver), *feeds)
    interpreter, opencl = engine(content, path, case.resolver)
    assert_same(run(interpreter, *feeds), expected)
    if path == "host" and case.left_to_host:
        assert opencl.report().refused
    elif opencl:
        assert_fully_delegated(opencl)


@pytest.mark.parametrize("case", [case for case in CASES if not case.delegated], ids=lambda case: case.name)
def test_case_marked_as_not_delegated_is_refused(case):
    """Otherwise the device would run it for users, and no test would compare its answer."""
    interpreter, opencl = engine(to_bytes(case.model()), "cpu-schedules")
    interpreter.allocate_tensors()
    assert opencl.report().refused


def test_every_op_has_a_case():
    used = {node.op.name for case in CASES for graph in case.model().subgraphs for node in graph.nodes}
    assert sorted(set(REGISTRY) - used) == []


def test_case_names_are_unique():
    assert len({case.name for case in CASES}) == len(CASES)
