"""A node that an unrolled loop repeats is lowered and fused once, and its steps are then copied onto other buffers."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from dataclasses import replace
from typing import Any, TypeAlias

from delegate.compiler.fusion.merging import fuse
from delegate.compiler.ir.steps import Contraction, Load, Step, Store
from delegate.compiler.ir.views import Buffer, View
from delegate.compiler.lowering.tracing import Trace, Value
from delegate.graph import Node, Tensor
from delegate.ops.moving import Moving

Lower: TypeAlias = Callable[[Node, list[Any]], list[Any]]
"""From a node and its operands to its results."""


class Repeats:
    def __init__(self, trace: Trace, lower: Lower) -> None:
        self._trace, self._lower = trace, lower
        self._patterns: dict[Hashable, _Pattern | None] = {}

    def lower(self, node: Node, operands: list[Any]) -> list[Any]:
        # Moving is quicker to lower than to copy, and must see which of its operands are still in pieces.
        if isinstance(node.op, Moving) or not node.op.is_pure:
            return self._lower(node, operands)
        # The copies that inlining makes of a node share its op.
        key = id(node.op), *map(_form, node.inputs, operands), *((x.type, x.quantization) for x in node.outputs)
        if key not in self._patterns:
            self._patterns[key] = None
            return self._lower(node, operands)
        pattern = self._patterns[key] = self._patterns[key] or _Pattern(self._trace, self._lower, node, operands)
        return pattern.repeat(operands)


def _form(tensor: Tensor | None, x: Any) -> Hashable:
    if tensor is None or not isinstance(x, Value):
        return tensor
    return x.shape, x.view.strides, x.dtype, tensor.quantization


class _Pattern:
    """The steps of a node, on buffers that stand in for those of its operands."""

    def __init__(self, trace: Trace, lower: Lower, node: Node, operands: list[Any]) -> None:
        self._trace = trace
        self._operands = [_stand_in(x) if isinstance(x, Value) else x for x in operands]
        steps, checks = len(trace.steps), len(trace.checks)
        self._results = [x.view if isinstance(x, Value) else x for x in lower(node, self._operands)]
        self._checks = [x.view for x in trace.checks[checks:]]
        wanted = [view.buffer for view in self._results + self._checks if isinstance(view, View)]
        self._steps = fuse(trace.steps[steps:], wanted)
        del trace.steps[steps:], trace.checks[checks:]

    def repeat(self, operands: list[Any]) -> list[Any]:
        trace = self._trace
        pairs = (
            (old.view, new.view) for old, new in zip(self._operands, operands, strict=True) if isinstance(old, Value)
        )
        places = {old.buffer: (new.buffer, new.offset - old.offset) for old, new in pairs}

        def moved(view: View) -> View:
            if view.is_constant:
                return view
            if view.buffer not in places:
                places[view.buffer] = replace(view.buffer), 0
            buffer, distance = places[view.buffer]
            return View(buffer, view.shape, view.strides, view.offset + distance)

        trace.steps += [_moved_step(step, moved, trace.nodes) for step in self._steps]
        trace.checks += [Value(trace, moved(view)) for view in self._checks]
        return [Value(trace, moved(x)) if isinstance(x, View) else x for x in self._results]


def _stand_in(x: Value) -> Value:
    return Value(x.trace, replace(x.view, buffer=Buffer(x.dtype, x.view.buffer.size)))


def _moved_step(step: Step, moved: Callable[[View], View], nodes: list[Node]) -> Step:
    core = step.core
    if isinstance(core, Contraction):
        core = replace(core, left=moved(core.left), right=moved(core.right))
    twin = replace(step, core=core, stores=[Store(moved(view), expr) for view, expr in step.stores], nodes=nodes)
    twin.substitute(lambda read: Load(read.dtype, read.operands, view=moved(read.view), stride=read.stride))
    return twin
