"""Whether the delegate gives the right answer for a model and, if not, where it first goes wrong."""

from __future__ import annotations

import bisect
import dataclasses
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from delegate.delegation.options import Options
from delegate.delegation.report import Report
from delegate.graph import Array, TensorType
from delegate.tools.differences import Difference, Tolerance
from delegate.tools.engines import Arrays, Engine, Reference, on_reference
from delegate.tools.inputs.samples import sample_feed
from delegate.tools.loading import LoadedModel


@dataclass(frozen=True)
class Divergence:
    """The first node at which the delegate and the reference disagree."""

    subgraph: int
    node: int
    op: str
    tensor: str
    difference: Difference
    only_when_fused: bool = False
    """True if each node is right when run unfused. `tensor` is then the model output that goes wrong once this node
    is delegated."""


@dataclass(frozen=True)
class Verdict:
    """The result of `verify`."""

    reference: Reference
    report: Report
    outputs: dict[str, Difference]
    """For each output, its largest difference in any run."""
    divergence: Divergence | None

    @property
    def holds(self) -> bool:
        return all(difference.holds for difference in self.outputs.values())


def verify(
    loaded: LoadedModel,
    options: Options | None = None,
    *,
    feeds: Sequence[Mapping[str, Array]] = (),
    against: Reference | None = None,
    tolerance: float | None = None,
    num_threads: int | None = None,
) -> Verdict:
    """Run each of `feeds`, or else three sets of seeded noise, on the delegate and on a reference, and compare.

    By default every supported node is delegated, and the reference is LiteRT's reference kernels where they are
    installed and can run the model, or else NumPy.
    `tolerance` replaces the relative error allowed of every output.
    """
    options = options or Options(selection="all")
    limits = Tolerance.of(loaded.model, options.precision) if tolerance is None else Tolerance.given(tolerance)
    comparison = _Comparison(loaded, feeds or [sample_feed(loaded, seed) for seed in range(3)], limits, num_threads)
    # Ours goes first: it validates the file, and LiteRT may crash on a malformed one.
    engine = Engine(loaded, options, num_threads)
    answers = comparison.answers(engine)
    reference, expected = on_reference(against, lambda kind: comparison.answers(Engine(loaded, kind)))
    verdict = Verdict(reference, engine.report(), comparison.worst(answers, expected), None)
    if verdict.holds:
        return verdict
    divergence = comparison.first_wrong_tensor(options, reference) or comparison.bisect_delegated_nodes(
        options, expected
    )
    return dataclasses.replace(verdict, divergence=divergence)


@dataclass(frozen=True)
class _Comparison:
    """The inputs and the tolerance of one verification, for each of the engines that it runs."""

    loaded: LoadedModel
    feeds: Sequence[Mapping[str, Array]]
    tolerance: Tolerance
    num_threads: int | None

    def answers(self, engine: Engine) -> list[Arrays]:
        return [engine.bind(feed)() for feed in self.feeds]

    def worst(self, answers: list[Arrays], expected: list[Arrays]) -> dict[str, Difference]:
        pairs = list(zip(answers, expected, strict=True))
        return {
            name: max((self.tolerance.compare(got[name], want[name]) for got, want in pairs), key=lambda x: x.error)
            for name in self.loaded.outputs
        }

    def first_wrong_tensor(self, options: Options, reference: Reference) -> Divergence | None:
        """Runs both engines with every intermediate tensor kept, and compares those in the order of their nodes."""
        subgraph = self.loaded.subgraph
        graph = self.loaded.model.subgraphs[subgraph]
        indices = graph.tensor_indices()
        kinds: list[Options | Reference] = [options, reference]
        engines = [Engine(self.loaded, x, self.num_threads, experimental_preserve_all_tensors=True) for x in kinds]
        for feed in self.feeds:
            for engine in engines:
                engine.bind(feed)()
            for position, node in enumerate(graph.nodes):
                for tensor in node.outputs:
                    if tensor.size and (tensor.type.is_native or tensor.type is TensorType.STRING):
                        got, want = (engine.interpreter.get_tensor(indices[tensor], subgraph) for engine in engines)
                        if not (difference := self.tolerance.compare(got, want)).holds:
                            return Divergence(subgraph, position, node.op.name, tensor.name, difference)
        return None

    def bisect_delegated_nodes(self, options: Options, expected: list[Arrays]) -> Divergence | None:
        """Keeping every tensor undoes fusion, and can hide a fault. So bisect on how many nodes are delegated."""
        nodes = self.loaded.model.subgraphs[self.loaded.subgraph].nodes
        faults: dict[int, list[tuple[str, Difference]]] = {}

        def is_wrong(last: int) -> bool:
            engine = Engine(self.loaded, dataclasses.replace(options, last_delegate_node_index=last), self.num_threads)
            faults[last] = [pair for pair in self.worst(self.answers(engine), expected).items() if not pair[1].holds]
            return bool(faults[last])

        first = bisect.bisect_left(range(len(nodes)), True, key=is_wrong)
        if first == len(nodes):
            return None
        return Divergence(self.loaded.subgraph, first, nodes[first].op.name, *faults[first][0], only_when_fused=True)
