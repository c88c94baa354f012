import pytest

from delegate.delegation import delegate


@pytest.fixture
def compilations(monkeypatch):
    """The input shapes of each graph that is compiled, or taken from the cache on disk, during the test."""
    shapes, build = [], delegate.DelegateSession.build

    def recording(application, graph, rearranges):
        shapes.append([tensor.shape for tensor in graph.inputs])
        return build(application, graph, rearranges)

    monkeypatch.setattr(delegate.DelegateSession, "build", recording)
    return shapes
