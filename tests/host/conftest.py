import pytest

from delegate.delegation.builder import ProgramBuilder


@pytest.fixture
def compilations(monkeypatch):
    """The input shapes of each graph that is compiled, or taken from the cache on disk, during the test."""
    shapes, build = [], ProgramBuilder.build

    def recording(builder, graph, *rest):
        shapes.append([tensor.shape for tensor in graph.inputs])
        return build(builder, graph, *rest)

    monkeypatch.setattr(ProgramBuilder, "build", recording)
    return shapes
