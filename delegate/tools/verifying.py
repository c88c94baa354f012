"""Whether the delegate gives the right answer for a model and, if not, where it first goes wrong."""

from __future__ import annotations

import bisect
import dataclasses
import logging
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from delegate.delegation.options import Options
from delegate.delegation.report import Report
from delegate.graph import Array
from delegate.tools.differences import Difference, Tolerance
from delegate.tools.engines import Arrays, Engine, Reference, on_reference
from delegate.tools.inputs.samples import sample_feed
from delegate.tools.loading import LoadedModel
from delegate.tools.stepwise import Divergence, StepwiseCheck, Trial

_logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Verdict:
    """The result of `verify`."""

    reference: Reference
    report: Report
    outputs: dict[str, Difference]
    """For each output, its largest difference in any run."""
    divergence: Divergence | None
    runs: int = 1
    step_error: float | None = None
    """Set if the outputs differ only because the model amplifies rounding. It is the largest error of a short run of
    nodes that both engines gave the same inputs."""
    has_own_tolerance: bool = False
    """Whether the user set the limit on the outputs, which then binds whatever the cause of a difference."""

    @property
    def holds(self) -> bool:
        is_excused = self.step_error is not None and not self.has_own_tolerance
        return is_excused or all(difference.holds for difference in self.outputs.values())


def verify(
    loaded: LoadedModel,
    options: Options | None = None,
    *,
    feeds: Iterable[Mapping[str, Array]] = (),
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
    given = None if tolerance is None else Tolerance.given(tolerance)
    comparison = _Comparison(loaded, options, given or Tolerance.of(loaded.model, options.precision), num_threads)
    verdict, suspects = comparison.run(feeds or [sample_feed(loaded, seed) for seed in range(3)], against)
    if verdict.holds:
        return verdict
    check = StepwiseCheck(loaded, options, verdict.reference, num_threads, given)
    try:
        divergence = check.first_wrong_node(suspects)
        if divergence is None and (error := check.step_error(suspects, comparison.limits)) is not None:
            return dataclasses.replace(verdict, step_error=error, has_own_tolerance=given is not None)
        return dataclasses.replace(verdict, divergence=divergence or comparison.bisect_delegated_nodes(check, suspects))
    except (ValueError, RuntimeError) as error:
        _logger.warning("The nodes could not be checked one by one: %s", error)
        return verdict


@dataclass(frozen=True)
class _Comparison:
    """The settings of one verification."""

    loaded: LoadedModel
    options: Options
    limits: Tolerance
    num_threads: int | None

    def run(self, feeds: Iterable[Mapping[str, Array]], against: Reference | None) -> tuple[Verdict, list[Trial]]:
        """Also gives the trials that it takes to repeat a mismatch. It keeps no others: there may be thousands."""
        engine, has_state = Engine(self.loaded, self.options, self.num_threads), self.loaded.has_state
        peers: dict[Reference, Engine] = {}

        def expect(kind: Reference) -> Arrays:
            if kind not in peers:
                peers[kind] = Engine(self.loaded, kind)
            return peers[kind].bind(feed)()

        worst: dict[str, Difference] = {}
        suspects, runs = [], 0
        for feed in feeds:
            # Ours goes first: it validates the file, and LiteRT may crash on a malformed one.
            answer = engine.bind(feed)()
            against, expected = on_reference(against, expect)
            differences = self._differences(trial := Trial(feed, answer, expected))
            worst = {name: max(worst.get(name, x), x, key=lambda each: each.error) for name, x in differences.items()}
            if has_state or not all(difference.holds for difference in differences.values()):
                suspects.append(trial)
            runs += 1
        if against is None or not runs:
            raise ValueError("there is no input to verify the model on")
        return Verdict(against, engine.report(), worst, None, runs), suspects

    def bisect_delegated_nodes(self, check: StepwiseCheck, trials: Sequence[Trial]) -> Divergence | None:
        """Running each node alone undoes fusion, and can hide a fault. So bisect on how many nodes are delegated."""
        nodes = self.loaded.model.subgraphs[self.loaded.subgraph].nodes
        faults: dict[int, list[tuple[str, Difference]]] = {}

        def is_wrong(last: int) -> bool:
            options = dataclasses.replace(self.options, last_delegate_node_index=last)
            engine = Engine(self.loaded, options, self.num_threads)
            again = [trial._replace(answer=engine.bind(trial.feed)()) for trial in trials]
            faults[last] = [pair for trial in again for pair in self._differences(trial).items() if not pair[1].holds]
            shorter = dataclasses.replace(check, options=options)
            return bool(faults[last]) and shorter.step_error(again, self.limits) is None

        first = bisect.bisect_left(range(len(nodes)), True, key=is_wrong)
        if first == len(nodes):
            return None
        return Divergence(self.loaded.subgraph, first, nodes[first].op.name, *faults[first][0], only_when_fused=True)

    def _differences(self, trial: Trial) -> dict[str, Difference]:
        return {name: self.limits.compare(trial.answer[name], trial.expected[name]) for name in self.loaded.outputs}
