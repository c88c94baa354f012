"""Random graphs, cut at random, give LiteRT's answer."""

import os

import pytest
from hypothesis import given, seed, settings
from hypothesis import strategies as st

from delegate.delegation.selection import choosing
from tests.support.comparing import compare
from tests.support.engines import DEVICE_PATHS
from tests.support.graphs import graphs

EXAMPLES = int(os.environ.get("RANDOM_GRAPHS", "15"))


@pytest.mark.parametrize("path", DEVICE_PATHS)
def test_random_subsets(path):
    @settings(max_examples=EXAMPLES)
    @given(graphs(), st.sets(st.integers(0, 7), max_size=3))
    def check(example, left):
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(choosing, "_exclusion", lambda node, index, options: "left" if index in left else None)
            report = compare(example.graph, path, example.feeds, selection="all")
        refused = {refusal.node: refusal.reason for refusal in report.refused}
        assert refused == {index: "left" for index in left if index < report.nodes}

    # Each path meets other graphs, which triples what a run covers.
    seed(DEVICE_PATHS.index(path))(check)()


@settings(max_examples=10 * EXAMPLES)
@given(graphs())
def test_on_numpy(example):
    compare(example.graph, "numpy", example.feeds)
