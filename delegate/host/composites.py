"""Composite ops inside a host, which partitions take in as the nodes of their decompositions.

A subgraph's context tells neither the order of its inputs and outputs nor which of them go unused, so decompositions
are read from the file that the host has in memory.
"""

from __future__ import annotations

import contextlib
from collections import defaultdict
from collections.abc import Iterable

from delegate.delegation.runtime_context import RuntimeContext
from delegate.errors import ModelError, PreparationError
from delegate.flatbuffer.reader import read_model
from delegate.graph import Graph, Op
from delegate.graph.validation import validate
from delegate.host.context import Context
from delegate.host.reader import UNREAD_COMPOSITE
from delegate.host.structs import TfLiteStablehloCompositeParams
from delegate.ops.control.subgraphs import Composite, reached_from
from delegate.ops.core.base import Contextual


class Composites:
    """Serves all the subgraphs of one interpreter. The file is read only if one of them has a composite."""

    def __init__(self) -> None:
        self._subgraphs: list[Graph] = []
        self._is_read = False
        self._entries: set[int] = set()
        self._callers: defaultdict[int, set[tuple[int, int]]] = defaultdict(set)
        """By subgraph, the nodes that call it, each as the index of a subgraph and of a node in that."""
        self._taken: set[tuple[int, int]] = set()

    def read_ops(self, context: Context, graph: Graph) -> None:
        """Give the graph's composites their ops, if the file can be found and their decompositions are sound."""
        subgraph = context.subgraph_index()
        for index, node in enumerate(graph.nodes):
            if node.op is UNREAD_COMPOSITE:
                called = TfLiteStablehloCompositeParams.from_address(context.node(index)[0].builtin_data).subgraph_index
                if not self._is_read:
                    self._read(context, called)
                node.op = self._stored_op(subgraph, index, called) or node.op

    def runtime_context(self, graph: Graph) -> RuntimeContext:
        """A host may change any shape without asking again, so no branch or loop is decided by shapes."""
        if not any(isinstance(node.op, Composite) for node in graph.nodes):
            return RuntimeContext()
        return RuntimeContext(self._subgraphs, guessed=graph.tensors)

    def note_taken(self, subgraph: int, nodes: Iterable[int]) -> None:
        self._taken.update((subgraph, node) for node in nodes)

    def never_runs(self, subgraph: int) -> bool:
        """Whether partitions have taken in all the calls of it. A host offers us its subgraphs in order."""
        if subgraph in self._entries or subgraph not in self._callers or not self._callers[subgraph] <= self._taken:
            return False
        self.note_taken(subgraph, range(len(self._subgraphs[subgraph].nodes)))
        return True

    def _stored_op(self, subgraph: int, index: int, decomposition: int) -> Op | None:
        with contextlib.suppress(IndexError, PreparationError):
            op = self._subgraphs[subgraph].nodes[index].op
            if isinstance(op, Composite) and op.decomposition_subgraph_index == decomposition:
                for called in reached_from(self._subgraphs, decomposition):
                    validate(self._subgraphs[called])
                return op
        return None

    def _read(self, context: Context, decomposition: int) -> None:
        if (content := context.model_file() or context.model_file(decomposition)) is None:
            return
        self._is_read = True
        with contextlib.suppress(ModelError):
            model = read_model(content)
            self._subgraphs, self._entries = model.subgraphs, {0, *(x.subgraph for x in model.signatures.values())}
        for subgraph, graph in enumerate(self._subgraphs):
            for index, node in enumerate(graph.nodes):
                for called in node.op.subgraphs if isinstance(node.op, Contextual) else ():
                    self._callers[called].add((subgraph, index))
