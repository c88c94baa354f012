"""The delegate, as any interpreter sees it: apply it, let it claim nodes, and get a runner for each partition."""

from __future__ import annotations

import functools
import logging
import os
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import Any

from delegate.compiler.pipeline import compile_graph
from delegate.compiler.plan import Plan
from delegate.compiler.target import Target
from delegate.delegation.caching.plan_cache import PlanCache
from delegate.delegation.executable import Build
from delegate.delegation.options import Options
from delegate.delegation.progress import observer
from delegate.delegation.report import Report
from delegate.delegation.report_builder import Outcome, ReportBuilder, SubgraphRecord
from delegate.delegation.runner import Runner
from delegate.delegation.runtime_context import RuntimeContext
from delegate.delegation.selection.calibration import readings
from delegate.delegation.selection.choosing import select
from delegate.delegation.selection.cost_model import Fallback, Judge
from delegate.delegation.tuning.search import tuned_target
from delegate.devices.opencl import Device, Program, find_device
from delegate.errors import DeviceError, ModelError
from delegate.graph import Graph, Node, Tensor
from delegate.partition import Choice, Partition, partition
from delegate.passes import optimize

_logger = logging.getLogger(__name__)


class Delegate:
    """Runs what it can of a model on an OpenCL device. One delegate may serve several interpreters.

    The keywords are the fields of `Options`. Raises DeviceError if a device that was asked for is not found.
    """

    def __init__(self, **options: Any) -> None:
        self.options = Options.from_keywords(options)
        self._device = _open(self.options)
        self._latest: ReportBuilder | None = None

    def apply(self, num_threads: int | None, rival: Fallback) -> DelegateSession:
        """Begin to serve an interpreter, which becomes the one that `report` describes."""
        self._latest = ledger = ReportBuilder(self._device.name if self._device else None)
        return DelegateSession(self.options, self._device, num_threads, rival, ledger)

    def report(self) -> Report:
        """What it did to the model that it was last applied to."""
        if self._latest is None:
            raise RuntimeError("there is nothing to report yet: pass the delegate to an Interpreter first")
        return self._latest.report()


class DelegateSession:
    """A delegate's service to one interpreter."""

    def __init__(
        self, options: Options, device: Device | None, num_threads: int | None, rival: Fallback, ledger: ReportBuilder
    ) -> None:
        self._options, self._device, self._num_threads = options, device, num_threads
        self._rival: Fallback = rival
        self._ledger = ledger
        self._recall = PlanCache(device.cache, device.identity) if device else None

    def claim(self, graph: Graph, subgraph: int, clustering: bool = True, lent: RuntimeContext | None = None) -> Claim:
        """Pick nodes, and put the choice on record. It may fold the graph's constants in place."""
        choice = self._choose(graph, clustering, lent)
        self._ledger.subgraphs[subgraph] = record = SubgraphRecord(graph, subgraph, choice)
        announce = functools.partial(self._ledger.subgraphs.__setitem__, subgraph, record)
        return Claim(graph, choice, self.build, functools.partial(self._ledger.note, record), announce, lent)

    def build(self, graph: Graph, rearranges: bool) -> tuple[Program, Plan]:
        """For a partition with inferred shapes."""
        options, device = self._options, self._device
        if device is None or self._recall is None:
            raise DeviceError("no OpenCL device works")
        searched = _optimized(graph) if options.tune else graph
        target = replace(device.target(options.schedules, self._num_threads), precision=options.precision)
        with observer().compiling():
            target = tuned_target(searched, device, target, options.cache_folder, options.tune)
            target = replace(target, rearranges=rearranges)
            return device.load_fitting(target, functools.partial(self._recall.plan, graph, compile_graph=_compile))

    def report(self) -> Report:
        return self._ledger.report()

    def _choose(self, graph: Graph, clustering: bool, lent: RuntimeContext | None) -> Choice:
        try:
            if self._device is None or self._recall is None:
                return Choice(partition(graph, (), clustering), dict.fromkeys(graph.nodes, "no OpenCL device works"))
            with self._recall.survey(graph) as cost_of:
                return select(graph, self._options, self._judge(self._device), cost_of, clustering, lent)
        except ModelError as error:
            whole = Partition(False, graph.nodes, graph.inputs, graph.outputs)
            return Choice([whole], dict.fromkeys(graph.nodes, str(error)))

    def _judge(self, device: Device) -> Judge:
        # Threads beyond the cores do the rival no good. A CPU driver knows how many this process may use.
        options, cores = self._options, device.target("cpu").workers if device.is_cpu else os.cpu_count() or 1
        threads = min(max(self._num_threads or 0, 0) or cores, cores)
        measure = functools.partial(readings, device, device.target(options.schedules, 1))
        return Judge(measure, device.target(options.schedules, self._num_threads), device.is_cpu, self._rival, threads)


class Claim:
    """The nodes of one subgraph that the delegate takes, and the partitions of both kinds in execution order."""

    def __init__(
        self,
        graph: Graph,
        choice: Choice,
        build: Build,
        record: Callable[[tuple[int, ...], Outcome], None],
        announce: Callable[[], None],
        lent: RuntimeContext | None,
    ) -> None:
        self.announce = announce
        """Puts the claim back on record, for an interpreter that returns to earlier shapes."""
        self.nodes = {node for part in choice.delegated for node in part.nodes}
        self.partitions, self._lent = choice.partitions, lent
        self._indices, self._build, self._record = graph.node_indices(), build, record

    def runner(self, nodes: Sequence[Node], outputs: Iterable[Tensor]) -> Runner:
        """For claimed nodes that run in one go, in order, and the results that are wanted of them."""
        indices = tuple(self._indices[node] for node in nodes)
        return Runner(nodes, outputs, self._build, functools.partial(self._record, indices), self._lent)


def _compile(graph: Graph, target: Target) -> Plan:
    return compile_graph(_optimized(graph), target)


def _optimized(graph: Graph) -> Graph:
    """A copy, since plans are filed under the graph as it came."""
    optimize(copy := graph.copy())
    return copy


def _open(options: Options) -> Device | None:
    try:
        return find_device(options.device, options.cache_folder)
    except DeviceError as error:
        if options.device != "auto":
            raise
        _warn_once(f"Nothing is delegated: {error}")
        return None


@functools.cache
def _warn_once(message: str) -> None:
    _logger.warning("%s", message)
