"""Telling a wrong node from right nodes whose rounding the model amplifies.

Two right engines differ in the last bits of their sums. A node that rounds, compares or sorts floats can turn that
into a whole step, which moves many values in the next layer, so their answers may end far apart. No tolerance on the
outputs separates that from a fault. But given the same inputs, each node must still agree closely.
"""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from delegate.delegation.options import Options
from delegate.graph import Array, Tensor
from delegate.tools.differences import Difference, Tolerance, amplifies_rounding
from delegate.tools.engines import Arrays, Engine, Reference
from delegate.tools.loading import LoadedModel
from delegate.tools.probes import Probes, varying_tensors

_SPREAD = 2
"""How many times further from the reference one right run of a model may be than another. Which roundings flip is a
matter of chance, but a model that amplifies them averages over many."""


class Trial(NamedTuple):
    feed: Mapping[str, Array]
    answer: Mapping[str, Array]
    expected: Mapping[str, Array]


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
class StepwiseCheck:
    """`tolerance` is a user's own, and replaces the limits of every step."""

    loaded: LoadedModel
    options: Options
    reference: Reference
    num_threads: int | None = None
    tolerance: Tolerance | None = None

    def first_wrong_node(self, trials: Sequence[Trial]) -> Divergence | None:
        """Runs each of our nodes alone, on the inputs that it has in the reference."""
        graph = self.loaded.model.subgraphs[self.loaded.subgraph]
        producers, positions = varying_tensors(graph), graph.node_indices()
        ours = dataclasses.replace(self.options, selection="all")  # A node alone seldom repays a launch.
        probes = Probes(self.loaded, list(producers))
        for expected, got in self._run(probes, self.reference, ours, trials):
            for tensor, difference in self._differences(probes, got, expected):
                if not difference.holds:
                    node = producers[tensor]
                    return Divergence(self.loaded.subgraph, positions[node], node.op.name, tensor.name, difference)
        return None

    def step_error(self, trials: Sequence[Trial], limits: Tolerance) -> float | None:
        """The largest error of a step, if right steps account for the answers being past `limits`. Otherwise None.

        Nodes that are right alone may be wrong when fused. So the delegate runs the model whole, and shows only the
        tensors at which rounding can be amplified. The reference then redoes each run of nodes between those. If all
        agree, that answer is right however far it is from the reference's, and the real answer should be no further.
        """
        if (probes := self._probes_at_amplifiers()) is None:
            return None
        errors, answers = [], []
        for got, expected in self._run(probes, self.options, self.reference, trials):
            differences = [difference for _, difference in self._differences(probes, got, expected)]
            if not all(difference.holds for difference in differences):
                return None
            errors += [difference.error for difference in differences]
            answers.append({name: got[name] for name in self.loaded.outputs})
        is_explained = all(_is_like(name, trials, answers, limits) for name in self.loaded.outputs)
        return max(errors) if is_explained else None

    def _probes_at_amplifiers(self) -> Probes | None:
        model = self.loaded.model
        graph = model.subgraphs[self.loaded.subgraph]
        amplifiers = [node for node in graph.nodes if amplifies_rounding(model, graph, node)]
        wanted = {x for node in amplifiers for x in node.operands if x.type.dtype.kind == "f"} | set(graph.outputs)
        # A node that rounds many times within itself has a wider limit, which its readers must not inherit.
        wanted |= {x for node in amplifiers if not node.op.is_pure for x in node.outputs}
        return Probes(self.loaded, [x for x in varying_tensors(graph) if x in wanted]) if amplifiers else None

    def _run(
        self, probes: Probes, leader: Options | Reference, follower: Options | Reference, trials: Sequence[Trial]
    ) -> Iterator[tuple[Arrays, Arrays]]:
        """For each trial, the leader's values, and what the follower makes of them in each step."""
        tapped, forced = (
            Engine(probes.tapped, leader, self.num_threads),
            Engine(probes.forced, follower, self.num_threads),
        )
        for trial in trials:
            values = tapped.bind(trial.feed)()
            yield values, forced.bind(probes.forced_feed(trial.feed, values))()

    def _differences(self, probes: Probes, got: Arrays, expected: Arrays) -> Iterable[tuple[Tensor, Difference]]:
        model = self.loaded.model
        graph = model.subgraphs[self.loaded.subgraph]
        producers = graph.producers()
        for tensor, name in probes.names.items():
            limits = self.tolerance or Tolerance.of_node(model, graph, producers[tensor], self.options.precision)
            yield tensor, limits.compare(got[name], expected[name])


def _is_like(output: str, trials: Sequence[Trial], right_answers: Sequence[Arrays], limits: Tolerance) -> bool:
    """Whether each real answer is near one that is known to be right, or about as near to the reference as those."""
    pairs = [(trial, right[output]) for trial, right in zip(trials, right_answers, strict=True)]
    spread = _SPREAD * max(limits.compare(right, trial.expected[output]).error for trial, right in pairs)
    for trial, right in pairs:
        difference = limits.compare(trial.answer[output], trial.expected[output])
        is_near = difference.holds or difference.error <= spread < math.inf
        if not (is_near or limits.compare(trial.answer[output], right).holds):
            return False
    return True
