"""A delegate's service to one interpreter: claiming the nodes of each subgraph."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Sequence

from delegate.delegation.builder import ProgramBuilder
from delegate.delegation.caching.origins import Note, origin_of
from delegate.delegation.caching.survey_cache import SurveyCache
from delegate.delegation.options import Options
from delegate.delegation.report import Report
from delegate.delegation.report_builder import PartitionRecord, ReportBuilder, SubgraphRecord
from delegate.delegation.runner import Runner
from delegate.delegation.runtime_context import RuntimeContext
from delegate.delegation.selection.choosing import select
from delegate.delegation.selection.cost_model import CostModel, EitherDevice, Fallback, WantedGpu
from delegate.devices.interface import Device
from delegate.errors import DeviceLostError, ModelError
from delegate.graph import Graph, Model, Node, Tensor
from delegate.partition import Partition, Partitioning, partition
from delegate.passes.constant_folding import fold_constants


class DelegateSession:
    def __init__(
        self, options: Options, device: Device | None, threads: int | None, fallback: Fallback, report: ReportBuilder
    ) -> None:
        self.options, self._report = options, report
        self._fallback: Fallback = fallback
        self._builder = ProgramBuilder(options, device, threads, report) if device else None

    def claim(
        self, graph: Graph, subgraph: int, clustering: bool = True, context: RuntimeContext | None = None
    ) -> Claim:
        """Pick nodes, and put the choice in the report. It may fold the graph's constants in place."""
        context = context or RuntimeContext()
        claim = Claim(graph, subgraph, self._choose(graph, clustering, context), self._builder, self._report, context)
        claim.record.activate()
        return claim

    def origin_of(self, model: Model) -> Hashable:
        """For `RuntimeContext.origin`. Ask as soon as the model is read, since its file may change afterwards."""
        return self._builder and origin_of(model, self._builder.device.cache)

    @property
    def device(self) -> Device | None:
        return self._builder.device if self._builder else None

    def report(self) -> Report:
        return self._report.report()

    def _choose(self, graph: Graph, clustering: bool, context: RuntimeContext) -> Partitioning:
        try:
            if (builder := self._builder) is None:
                return Partitioning(partition(graph, (), clustering), dict.fromkeys(graph.nodes, "no device works"))
            builder.leave_lost_device()
            device, target = builder.device, builder.target(builder.device)
            settings = repr(self.options), device.identity, target, self._fallback, builder.threads, clustering
            is_taken_whole = Note(device.cache, context.origin, "taken whole", settings)
            if is_taken_whole.read():
                fold_constants(graph)
                return Partitioning(partition(graph, set(graph.nodes), clustering), {})
            survey = SurveyCache(graph, builder.device.cache)
            model = self._cost_model(builder)
            partitioning = select(graph, self.options, model, survey.cost_of, clustering, context)
        except (ModelError, DeviceLostError) as error:
            whole = Partition(False, graph.nodes, graph.inputs, graph.outputs)
            return Partitioning([whole], dict.fromkeys(graph.nodes, str(error)))
        survey.save()
        if not partitioning.refusals:
            is_taken_whole.write(b"yes")
        return partitioning

    def _cost_model(self, builder: ProgramBuilder) -> CostModel:
        def gpu_model() -> CostModel | None:
            gpu = builder.rival_gpu()
            return CostModel(gpu, builder.target(gpu), self._fallback, builder.threads) if gpu else None

        arguments = builder.device, builder.target(builder.device), self._fallback, builder.threads
        if builder.has_rival:
            return EitherDevice(*arguments, gpu_model)
        return CostModel(*arguments) if builder.device.is_cpu else WantedGpu(*arguments)


class Claim:
    """The nodes of one subgraph that the delegate takes, and the partitions of both kinds in execution order."""

    def __init__(
        self,
        graph: Graph,
        subgraph: int,
        partitioning: Partitioning,
        builder: ProgramBuilder | None,
        report: ReportBuilder,
        context: RuntimeContext,
    ) -> None:
        self.nodes = {node for part in partitioning.delegated for node in part.nodes}
        self.partitions, self.record = partitioning.partitions, SubgraphRecord(report, graph, subgraph, partitioning)
        self._indices, self._builder, self._context = graph.node_indices(), builder, context
        self._runners: dict[Hashable, Runner] = {}

    def runner(self, nodes: Sequence[Node], outputs: Iterable[Tensor]) -> Runner:
        """For claimed nodes that run in one go, in order, and the results that are wanted of them."""
        assert self._builder is not None
        record = PartitionRecord(self.record, tuple(self._indices[node] for node in nodes))
        if (key := (record.nodes, wanted := tuple(outputs))) not in self._runners:
            self._runners[key] = Runner(nodes, wanted, self._builder, record, self._context)
        return self._runners[key]
