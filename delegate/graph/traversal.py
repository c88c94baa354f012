"""Orders in which to visit nodes or partitions. None recurses, and each takes linear time."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Protocol, TypeVar

from delegate.errors import ModelError
from delegate.graph.tensor import Tensor


class Vertex(Protocol):
    """What reads and writes tensors: a node or a partition."""

    @property
    def inputs(self) -> Sequence[Tensor | None]: ...

    @property
    def outputs(self) -> Sequence[Tensor]: ...


_Vertex = TypeVar("_Vertex", bound=Vertex)


def topological_order(vertices: Sequence[_Vertex], edges: Iterable[tuple[_Vertex, _Vertex]] = ()) -> list[_Vertex]:
    """The stored order, except that whatever is needed earlier moves up to just before its first reader.

    `edges` are further (earlier, later) pairs, such as control edges. Raises ModelError if there is a cycle.
    """
    return list(post_order(vertices, vertices, edges))


def post_order(
    vertices: Sequence[_Vertex], roots: Iterable[_Vertex], edges: Iterable[tuple[_Vertex, _Vertex]] = ()
) -> Iterator[_Vertex]:
    """Depth first from each root towards the inputs: a vertex comes after all that it needs, and only once."""
    needs = _needs(vertices, edges)
    finished: set[int] = set()
    for root in roots:
        path = {} if id(root) in finished else {id(root): None}
        stack = [(root, iter(needs(root)))] if path else []
        while stack:
            vertex, pending = stack[-1]
            needed = next((other for other in pending if id(other) not in finished), None)
            if needed is None:
                finished.add(path.popitem()[0])
                yield stack.pop()[0]
            elif id(needed) in path:
                raise ModelError(f"the graph has a cycle through {[tensor.name for tensor in vertex.outputs]}")
            else:
                path[id(needed)] = None
                stack.append((needed, iter(needs(needed))))


def levels(vertices: Sequence[_Vertex], edges: Sequence[tuple[_Vertex, _Vertex]] = ()) -> list[list[_Vertex]]:
    """Breadth first from the inputs: each vertex is one level below the deepest that it needs."""
    needs = _needs(vertices, edges)
    depths: dict[int, int] = {}
    for vertex in topological_order(vertices, edges):
        depths[id(vertex)] = max((depths[id(other)] + 1 for other in needs(vertex)), default=0)
    found: list[list[_Vertex]] = [[] for _ in set(depths.values())]
    for vertex in vertices:
        found[depths[id(vertex)]].append(vertex)
    return found


def _needs(vertices: Sequence[_Vertex], edges: Iterable[tuple[_Vertex, _Vertex]]) -> Callable[[_Vertex], list[_Vertex]]:
    # Vertices are known by identity, since a partition compares by value and has no hash.
    producers = {tensor: vertex for vertex in vertices for tensor in vertex.outputs}
    before: dict[int, list[_Vertex]] = {}
    for earlier, later in edges:
        before.setdefault(id(later), []).append(earlier)
    return lambda vertex: [producers[x] for x in vertex.inputs if x in producers] + before.get(id(vertex), [])
