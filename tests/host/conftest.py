import pytest

from delegate.opencl import delegate


@pytest.fixture
def compilations(monkeypatch):
    """The input shapes of each graph that is compiled during the test."""
    shapes, compile_graph = [], delegate.compile_graph

    def recording(graph, *arguments, **keywords):
        shapes.append([tensor.shape for tensor in graph.inputs])
        return compile_graph(graph, *arguments, **keywords)

    monkeypatch.setattr(delegate, "compile_graph", recording)
    return shapes
