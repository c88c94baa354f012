"""How far apart two answers are, and how far they may be."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from delegate.graph import Array, Graph, Model, Node
from delegate.ops.control.subgraphs import reached_from
from delegate.ops.core.base import Contextual
from delegate.ops.elementwise.encoding import Quantize
from delegate.ops.movement.shapes import ShapeReader

_FLOAT32 = 1e-3
_FLOAT16 = 1e-2
_ROUNDED = 3e-2
"""For models that quantize computed floats, where a difference in the last bit can move a value by a whole step."""
_STEPPED = {"CEIL", "FAKE_QUANT", "FLOOR", "FLOOR_DIV", "FLOOR_MOD", "ROUND", "SIGN", "TFLite_Detection_PostProcess"}
"""Ops from floats to floats whose results jump."""


@dataclass(frozen=True)
class Difference:
    error: float
    """The norm of the difference over the norm of the expected values."""
    allowed: float
    detail: str

    @property
    def holds(self) -> bool:
        """Whether the error is within the tolerance."""
        return self.error <= self.allowed


@dataclass(frozen=True)
class Tolerance:
    """The relative errors allowed of float outputs and of integer ones."""

    floats: float
    integers: float = 0.0

    @classmethod
    def of(cls, model: Model, precision: str = "float32") -> Tolerance:
        """Integers are exact, unless the model makes them from floats that it has computed."""
        return cls._usual(rounds_floats(model), precision)

    @classmethod
    def of_node(cls, model: Model, graph: Graph, node: Node, precision: str) -> Tolerance:
        """For a node that both engines give the same inputs. They round those alike, so a product gets no more room
        than a float op does. A recurrent layer or a loop also rounds floats of its own making.
        """
        return cls._usual(
            _calls_rounding(model, node) or (not node.op.is_pure and _rounds_floats(graph, node)), precision
        )

    @classmethod
    def _usual(cls, is_rounded: bool, precision: str) -> Tolerance:
        if is_rounded:
            return cls(_ROUNDED, _ROUNDED)
        return cls(_FLOAT16 if precision == "float16" else _FLOAT32)

    @classmethod
    def given(cls, error: float) -> Tolerance:
        """A user's own, for every output."""
        if not error >= 0:
            raise ValueError(f"the tolerance must not be negative, but is {error}")
        return cls(error, error)

    def compare(self, got: Array, expected: Array) -> Difference:
        got, expected = np.asarray(got), np.asarray(expected)
        allowed = self.floats if expected.dtype.kind in "fc" else self.integers
        if expected.dtype.kind in "OS":
            same = got.tolist() == expected.tolist()
            return Difference(0.0 if same else math.inf, 0.0, "identical" if same else "the strings differ")
        if (got.shape, got.dtype) != (expected.shape, expected.dtype):
            detail = f"{got.dtype} {list(got.shape)} instead of {expected.dtype} {list(expected.shape)}"
            return Difference(math.inf, allowed, detail)
        differs = (got != expected) & ~(np.isnan(got) & np.isnan(expected))
        if not differs.any():
            return Difference(0.0, allowed, "identical")
        error, worst = _distance(got, expected, differs)
        place = [int(index) for index in np.unravel_index(worst, got.shape)]
        return Difference(error, allowed, f"worst at {place}: {got.flat[worst]!s} instead of {expected.flat[worst]!s}")


def rounds_floats(model: Model) -> bool:
    """Whether the model quantizes floats that it has computed."""
    return any(_rounds_floats(graph, node) for graph in model.subgraphs for node in graph.nodes)


def amplifies_rounding(model: Model, graph: Graph, node: Node) -> bool:
    """Whether the last bit of a float that it reads can change its result by a whole step."""
    reads_floats = any(not x.is_constant and x.type.dtype.kind == "f" for x in node.operands)
    jumps = node.op.name in _STEPPED or any(x.type.dtype.kind in "iub" for x in node.outputs)
    is_step = reads_floats and jumps and not isinstance(node.op, ShapeReader)
    return is_step or _rounds_floats(graph, node) or _calls_rounding(model, node)


def _calls_rounding(model: Model, node: Node) -> bool:
    called = node.op.subgraphs if isinstance(node.op, Contextual) else ()
    graphs = (model.subgraphs[index] for entry in called for index in reached_from(model.subgraphs, entry))
    return any(_rounds_floats(graph, inner) for graph in graphs for inner in graph.nodes)


def _distance(got: Array, expected: Array, differs: Array) -> tuple[float, int]:
    """The relative error, which is infinite for a NaN or an infinity on one side only, and the worst flat index."""
    wide = np.result_type(expected.dtype, np.float64)
    with np.errstate(all="ignore"):
        gaps = np.abs(got.astype(wide) - expected.astype(wide))
        # Distinct 64-bit integers can be one float.
        gaps = np.where(differs, np.maximum(gaps, expected.dtype.kind not in "fc"), 0)
        gaps = np.where(np.isnan(gaps), np.inf, gaps)
        error = np.linalg.norm(gaps.ravel()) / np.linalg.norm(expected[np.isfinite(expected)].astype(wide))
    return float(error), int(gaps.argmax())


def _rounds_floats(graph: Graph, node: Node) -> bool:
    """Whether it is a QUANTIZE inside the model, or has dynamic-range weights, for which it quantizes its input."""
    computed = [x for x in node.operands if not x.is_constant and x.type.dtype.kind == "f"]
    if isinstance(node.op, Quantize):
        return any(x not in graph.inputs for x in computed)
    return bool(computed) and any(x.is_constant and x.quantization and x.type.dtype.kind != "f" for x in node.operands)
