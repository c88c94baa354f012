"""Control edges in the file: a metadata entry that holds a run of varints.

They are a version, the number of subgraphs, and for each the number of its edges and their pairs of node indices.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Iterator, Sequence

from delegate.flatbuffer.tables import item
from delegate.graph import Graph, Node

CONTROL_EDGES_KEY = "model_control_dependencies"
_VERSION = 1


def read_control_edges(entry: bytes, subgraphs: Sequence[Graph]) -> None:
    """Give the subgraphs their edges. As in LiteRT, an entry that does not parse counts as absent."""
    for graph, ends in zip(subgraphs, _parse(entry, len(subgraphs)), strict=False):
        graph.control_edges = _edges(graph, ends)


def subgraph_control_edges(entry: bytes, subgraph: int, graph: Graph) -> list[tuple[Node, Node]] | None:
    """The edges of one subgraph, for a reader that does not see the others."""
    found = _parse(entry, next(itertools.islice(_decode(entry), 1, None), 0))
    return _edges(graph, found[subgraph]) if subgraph < len(found) else None


def _edges(graph: Graph, ends: Sequence[int]) -> list[tuple[Node, Node]]:
    # Indices are zigzag-coded: odd numbers are the negative ones.
    nodes = [item(graph.nodes, (end >> 1) ^ -(end & 1), "node") for end in ends]
    return list(zip(nodes[::2], nodes[1::2], strict=True))


def write_control_edges(subgraphs: Sequence[Graph]) -> dict[str, bytes]:
    """The metadata entry, if there is need of one."""
    if all(graph.control_edges is None for graph in subgraphs):
        return {}
    numbers = [_VERSION, len(subgraphs)]
    for graph in subgraphs:
        if graph.control_edges is None:
            raise ValueError("a file states the control edges of all its subgraphs or of none")
        indices = graph.node_indices()
        numbers += [len(graph.control_edges), *(2 * indices[node] for edge in graph.control_edges for node in edge)]
    return {CONTROL_EDGES_KEY: bytes(_encode(numbers))}


def _parse(entry: bytes, subgraph_count: int) -> list[list[int]]:
    numbers = _decode(entry)
    if list(itertools.islice(numbers, 2)) != [_VERSION, subgraph_count] or entry[-1] & 0x80:
        return []
    found = []
    for count in numbers:
        found.append(list(itertools.islice(numbers, 2 * count)))
        if len(found[-1]) != 2 * count:
            return []
    return found if len(found) == subgraph_count else []


def _decode(entry: bytes) -> Iterator[int]:
    number = shift = 0
    for byte in entry:
        number |= (byte & 0x7F) << min(shift, 32)
        shift += 7
        if not byte & 0x80:
            yield number & 0xFFFFFFFF
            number = shift = 0


def _encode(numbers: Iterable[int]) -> Iterator[int]:
    for number in numbers:
        while number > 0x7F:
            yield number & 0x7F | 0x80
            number >>= 7
        yield number
