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
    if opencl:
        assert_fully_delegated(opencl)


def test_every_op_has_a_case():
    used = {node.op.name for case in CASES for graph in case.model().subgraphs for node in graph.nodes}
    assert sorted(set(REGISTRY) - used) == []


def test_case_names_are_unique():
    assert len({case.name for case in CASES}) == len(CASES)
