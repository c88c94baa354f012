"""Speed by class of model."""

from __future__ import annotations

import statistics
from collections import Counter
from dataclasses import dataclass

import table

from delegate.graph import Model

OURS, HOSTED, XNNPACK = "our runtime", "inside LiteRT", "XNNPACK"
CLASSES = FLOAT, DYNAMIC_RANGE, INTEGER = "float", "dynamic-range", "integer"
_CAP = 4
"""A few models lean on ops that XNNPACK lacks, and would otherwise carry the mean."""
_LEAST_SECONDS = 1e-3
"""Below this, a run measures the cost of a call more than that of the kernels."""


@dataclass(frozen=True)
class Result:
    model: str
    model_class: str
    seconds: dict[str, float]
    """By engine: `OURS`, `HOSTED` and the peers, less those that could not run the model."""

    @property
    def best_peer(self) -> str | None:
        return min(self.seconds.keys() - {OURS, HOSTED}, key=self.seconds.__getitem__, default=None)

    def ratio(self, peer: str | None, way: str) -> float | None:
        return self.seconds[peer] / self.seconds[way] if peer in self.seconds and way in self.seconds else None


def classify(model: Model) -> str:
    """Float unless some weights are quantized, and then by the type of result that most of those go into."""
    weights: Counter[str] = Counter()
    for node in (node for graph in model.subgraphs for node in graph.nodes):
        for tensor in node.operands:
            if tensor.is_constant and tensor.rank > 1 and tensor.quantization and node.outputs:
                weights[INTEGER if node.outputs[0].quantization else DYNAMIC_RANGE] += tensor.size
    return max(weights, key=weights.__getitem__, default=FLOAT)


def print_summary(results: list[Result]) -> None:
    counted = [result for result in results if result.seconds.get(XNNPACK, 0) >= _LEAST_SECONDS]
    print(f"\n{len(counted)} of {len(results)} models take {1e3 * _LEAST_SECONDS:g} ms or more under XNNPACK.")
    groups = {"all": counted} | {name: [each for each in counted if each.model_class == name] for name in CLASSES}
    for against in (XNNPACK, "the best peer") if counted else ():
        print(f"\nOver {against}, with no ratio above {_CAP}x in a mean:\n")
        table.head("class", "way in", "models", "geometric mean", "median", "worst", "capped")
        for name, group in groups.items():
            for way in (OURS, HOSTED):
                pairs = [(each.ratio(XNNPACK if against == XNNPACK else each.best_peer, way), each) for each in group]
                if ratios := [(ratio, each.model) for ratio, each in pairs if ratio]:
                    table.row(name, way, *_statistics(ratios))


def _statistics(named_ratios: list[tuple[float, str]]) -> list[str]:
    ratios, (worst, model) = [ratio for ratio, _ in named_ratios], min(named_ratios)
    mean = statistics.geometric_mean(min(ratio, _CAP) for ratio in ratios)
    capped = sum(ratio > _CAP for ratio in ratios)
    return [
        str(len(ratios)),
        f"{mean:.2f}x",
        f"{statistics.median(ratios):.2f}x",
        f"{worst:.2f}x ({model})",
        str(capped),
    ]
