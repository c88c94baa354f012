"""One graph on one engine against LiteRT's reference kernels."""

from tests.support.engines import assert_fully_delegated, assert_same, engine, oracle, run, to_bytes
from tests.support.rewriting import seeded_feed


def compare(graph, path, feeds=None, **options):
    """Returns the delegate's report. With no `options`, every node must be delegated."""
    content, feeds = to_bytes(graph), feeds or [seeded_feed(graph)]
    interpreter, opencl = engine(content, path, **options)
    assert_same(run(interpreter, *feeds), run(oracle(content), *feeds))
    if opencl and not options:
        assert_fully_delegated(opencl)
    return opencl and opencl.report()


def delegated_nodes(report):
    return [part.nodes for part in report.partitions if part.delegated]
