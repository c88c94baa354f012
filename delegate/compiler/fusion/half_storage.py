"""Half storage: which buffers may hold halves, and the steps with those buffers swapped in.

Formulas stay float32, and only loads and stores convert. What a node keeps to itself, such as the tiles of a Winograd
transform, is never rounded. Neither is what leads into or out of a sum, a softmax, a norm or a quantization, even where
the model spells that out in several nodes: the rounding starts again at the next layer.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace

import numpy as np

from delegate.compiler.codegen.formulas import FLOAT, HALF
from delegate.compiler.ir.expressions import Call, Expr, Literal, Load, views_of, walk
from delegate.compiler.ir.steps import Computation, Contraction, Reduction, Step, Store
from delegate.compiler.ir.views import Buffer, View
from delegate.graph import Array, Node

_LAYERS = {"CONV_2D", "CONV_3D", "DEPTHWISE_CONV_2D", "FULLY_CONNECTED", "BATCH_MATMUL", "AVERAGE_POOL_2D"}
_LAYERS |= {"MAX_POOL_2D", "TRANSPOSE_CONV", "CONV_3D_TRANSPOSE", "Convolution2DTransposeBias"}
_GREATEST = float(np.finfo(HALF).max)
_LEAST_PEAK = 2.0**-10
"""Halves lose digits below 2 ** -14, which must not happen to weights near a layer's largest."""


def roundable(lowered: Computation) -> set[Buffer]:
    """For steps that are not fused yet, and so each work for one node. Inputs, outputs and state stay as they are."""
    steps, inputs, outputs = lowered.steps, lowered.inputs + lowered.states, set(lowered.results)
    inexact = {step.nodes[0] for step in steps if step.nodes and _leaves_floats(step)}
    layers = {node for step in steps for node in step.nodes if node.op.name in _LAYERS} - inexact
    given, between = _with_copies(steps, inputs), _with_copies(steps, _between_nodes(steps))
    tensors = given | between
    weights = {buffer for step in steps if layers.intersection(step.nodes) for buffer in _weights(step, tensors)}
    filled = {view.buffer for step in steps for view, expr in step.stores if _is_wide_number(expr)}
    updated = {x for step in steps for view in step.writes if view.buffer.base for x in (view.buffer, view.buffer.base)}
    chosen = between.difference(given, outputs, filled, updated, _delicate(steps, layers, outputs)) | weights
    return {buffer for buffer in chosen if buffer.dtype == FLOAT}


def left_factors(steps: Iterable[Step]) -> set[Buffer]:
    return {step.core.left.buffer for step in steps if isinstance(step.core, Contraction)}


def store_halves(steps: Iterable[Step], buffers: Collection[Buffer]) -> list[Step]:
    """The same steps over halves in place of these buffers."""
    halves: dict[Buffer, Buffer] = {}

    def halved(view: View) -> View:
        if (buffer := view.buffer) in buffers and buffer not in halves:
            data = buffer.values().astype(HALF) if view.is_constant else None
            halves[buffer] = replace(buffer, dtype=HALF, data=data)
        return view._replace(buffer=halves.get(buffer, buffer))

    moved = (step.moved(halved) for step in steps)
    return [replace(step, stores=[_converting(*store) for store in step.stores]) for step in moved]


def _converting(view: View, expr: Expr) -> Store:
    """A bare read may be run as a copy of bytes."""
    differs = isinstance(expr, Load) and expr.view.dtype != view.dtype
    return Store(view, Call(expr.dtype, (expr,), function="cast") if differs else expr)


def _between_nodes(steps: Sequence[Step]) -> set[Buffer]:
    writers = {view.buffer: step.nodes for step in steps for view, _ in step.stores}
    return {view.buffer for step in steps for view in step.reads if writers.get(view.buffer, step.nodes) != step.nodes}


def _with_copies(steps: Sequence[Step], originals: Iterable[Buffer]) -> set[Buffer]:
    """A padded or rearranged copy of a tensor stands for the tensor, and fusion often leaves only the copy."""
    found, exprs = set(originals), defaultdict[Buffer, list[Expr]](list)
    for step in steps:
        for view, expr in step.stores:
            if not isinstance(expr, Literal):
                exprs[view.buffer].append(expr)
    for buffer, sources in exprs.items():
        if all(isinstance(expr, Load) and expr.view.buffer in found for expr in sources):
            found.add(buffer)
    return found


def _delicate(steps: Sequence[Step], layers: Collection[Node], outputs: Collection[Buffer]) -> set[Buffer]:
    """What leads to an output, or to or from a reduction or a rounding, without passing through a layer."""
    others = [step for step in steps if not any(node in layers for node in step.nodes)]
    fed = {view.buffer for step in set(steps).difference(others) for view in step.reads}
    before, after = set(outputs), set[Buffer]()
    for step in reversed(others):
        read = {view.buffer for view in step.reads}
        if step.core or _leaves_floats(step) or any(view.buffer in outputs for view, _ in step.stores):
            before |= read
        elif any(view.buffer in before for view, _ in step.stores):
            before |= read - fed
    for step in others:
        if step.core or any(view.buffer in after for view in step.reads):
            after |= {view.buffer for view, _ in step.stores if step.core or view.buffer not in fed}
    return before | after


def _leaves_floats(step: Step) -> bool:
    """Whether it makes whole numbers of floats, where the least rounding can change the result by a whole step."""
    return any(
        isinstance(expr, Call)
        and expr.operands[0].dtype == FLOAT
        and (expr.dtype.kind in "iu" or expr.function in ("floor", "ceil", "trunc", "rint"))
        for expr in step.exprs
    )


def _is_wide_number(expr: Expr) -> bool:
    """Such as the value that a tensor is padded with."""
    return isinstance(expr, Literal) and _GREATEST < abs(expr.value) < math.inf


def _weights(step: Step, tensors: Collection[Buffer]) -> list[Buffer]:
    """The constant factors, unless they multiply something other than a tensor, as in a Winograd transform."""
    if isinstance(step.core, Contraction):
        factors = [step.core.left, step.core.right]
    else:
        factors = views_of(walk([step.core.operand])) if isinstance(step.core, Reduction) else []
    if not all(view.is_constant or view.buffer in tensors for view in factors):
        return []
    floats = (view.buffer for view in factors if view.dtype == FLOAT)
    return [each for each in floats if each.data is not None and _LEAST_PEAK <= _peak(each.values()) <= _GREATEST]


def _peak(data: Array) -> float:
    return float(np.abs(data).max(initial=0, where=np.isfinite(data)))
