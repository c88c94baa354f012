"""Which nodes of a model run on the device, why the others do not, and what the partitions compile to."""

from __future__ import annotations

import contextlib
import itertools
import logging
from collections import defaultdict, deque
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace

from delegate.compiler.plan import KernelTime, Plan
from delegate.delegation.delegate import Delegate
from delegate.delegation.executable import Executable
from delegate.delegation.options import Options
from delegate.delegation.report import PartitionReport, Refusal, Report
from delegate.delegation.runtime_context import RuntimeContext
from delegate.delegation.session import Claim
from delegate.errors import PreparationError
from delegate.graph import Array, Graph, Tensor
from delegate.ops.control.resources import fold_handles
from delegate.passes import fold_constants, infer_shapes
from delegate.tools.benchmarking.measurement import profile_kernels
from delegate.tools.engines import Engine
from delegate.tools.explaining.sizes import varying_partitions
from delegate.tools.inputs.samples import sample_feed
from delegate.tools.loading import LoadedModel

_logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Part:
    """A partition, with what crosses its boundary and what it was compiled to."""

    number: int
    partition: PartitionReport
    bytes_in: int
    bytes_out: int
    plan: Plan | None
    """None if it runs on NumPy or needs no kernel."""


@dataclass(frozen=True)
class Explanation:
    title: str
    report: Report
    graphs: dict[int, Graph]
    """The subgraphs that the report covers, with constants folded and the shapes of a run."""
    parts: list[Part]
    times: list[KernelTime]
    """Empty unless a profile was asked for."""

    @property
    def refusals(self) -> dict[str, list[Refusal]]:
        """The nodes that are not delegated, grouped by reason, with the commonest reason first."""
        grouped = defaultdict(list)
        for refusal in self.report.refused:
            grouped[refusal.reason].append(refusal)
        return dict(sorted(grouped.items(), key=lambda pair: -len(pair[1])))

    @property
    def size_notes(self) -> list[str]:
        """What becomes of each partition when the input sizes vary."""
        numbers = {(part.partition.subgraph, *part.partition.nodes): part.number for part in self.parts}
        return [
            f"When sizes vary, partition {numbers[each.subgraph, *each.nodes]} "
            + (f"needs a plan for each: {each.reason}." if each.reason else "serves them from one plan.")
            for each in self.report.varying
        ]

    @property
    def part_seconds(self) -> dict[int, float]:
        """The profiled time of each partition of the main subgraph, by its number. It includes the subgraphs called."""
        times, seconds = deque(self.times), {}
        for part in (part for part in self.parts if part.partition.subgraph == 0 and self.times):
            # A profile is in the order of execution, with an entry for each kernel and each node that NumPy runs.
            if part.plan:
                count = len(part.plan.profile_launches)
            else:
                leading = itertools.islice(times, len(part.partition.nodes))
                count = len(list(itertools.takewhile(lambda time: time.name.startswith("NumPy "), leading)))
            seconds[part.number] = sum(times.popleft().seconds for _ in range(min(count, len(times))))
        return seconds

    @property
    def sources(self) -> dict[str, str]:
        """The OpenCL source of each compiled partition, by a name for its file."""
        return {f"partition_{part.number}.cl": part.plan.source for part in self.parts if part.plan}


def explain(
    loaded: LoadedModel,
    options: Options | None = None,
    *,
    feed: Mapping[str, Array] | None = None,
    num_threads: int | None = None,
    profile: bool = False,
) -> Explanation:
    """Compile the model and run it once on `feed` or on seeded noise, since some shapes are known only then."""
    options, feed = replace(options or Options(), plans="exact"), feed or sample_feed(loaded)
    engine = Engine(loaded, options, num_threads)
    call = engine.bind(feed)
    try:
        call()
    except RuntimeError as error:
        if profile or loaded.signature is not None:
            raise
        _logger.warning("The model fails on these inputs, so shapes that depend on values are not known: %s", error)
    report = engine.report()
    report = replace(report, varying=varying_partitions(loaded, feed, report.partitions))
    graphs = {index: _as_run(loaded, engine, index) for index in sorted({x.subgraph for x in report.partitions})}
    session, parts = Delegate(**vars(options)).apply(num_threads, "numpy"), []
    context = RuntimeContext(loaded.model.subgraphs)
    claims = {index: session.claim(graph, index, context=context) for index, graph in graphs.items()}
    for number, partition in enumerate(report.partitions):
        graph, sides = graphs[partition.subgraph], (partition.inputs, partition.outputs)
        bytes_in, bytes_out = (_bytes(graph.tensors[index] for index in side) for side in sides)
        plan = _plan(graph, partition, claims[partition.subgraph]) if partition.delegated else None
        parts.append(Part(number, partition, bytes_in, bytes_out, plan))
    return Explanation(loaded.title, report, graphs, parts, profile_kernels(loaded, engine) if profile else [])


def _as_run(loaded: LoadedModel, engine: Engine, subgraph: int) -> Graph:
    """A copy of the subgraph with its constants folded, and with the shapes that the engine's run gave it."""
    graph = loaded.model.subgraphs[subgraph].copy()
    shapes = [tuple(details["shape"].tolist()) for details in engine.interpreter.get_tensor_details(subgraph)]
    if subgraph == loaded.subgraph:
        indices = graph.tensor_indices()
        for tensor in graph.inputs:
            tensor.shape = shapes[indices[tensor]]
        infer_shapes(graph, loaded.model.subgraphs)
    else:
        fold_constants(graph)
    for tensor, shape in zip(graph.tensors, shapes, strict=True):
        tensor.shape = shape
    fold_handles(graph)
    return graph


def _plan(graph: Graph, partition: PartitionReport, claim: Claim) -> Plan | None:
    """An interpreter does not hand out its plans, so this asks again and gets them from the cache."""
    runner = claim.runner([graph.nodes[x] for x in partition.nodes], [graph.tensors[x] for x in partition.outputs])
    # A branch that never ran still has its stored shapes, which may be wrong.
    with contextlib.suppress(PreparationError):
        executable = runner.prepare(tensor.shape for tensor in runner.inputs)
        assert isinstance(executable, Executable)
        return executable.plan
    return None


def _bytes(tensors: Iterable[Tensor]) -> int:
    """Constants are left out, since they are not transferred at run time."""
    return sum(tensor.size * tensor.type.dtype.itemsize for tensor in tensors if not tensor.is_constant)
