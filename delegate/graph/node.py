"""Nodes, and what every op has to state."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, ClassVar, TypeAlias

from delegate.graph.extras import NO_EXTRAS, Extras
from delegate.graph.tensor import Shape, Tensor

Evaluator: TypeAlias = Callable[..., Any]
"""Takes one array (or None) per input. Returns one array, or a list for an op with a list of outputs."""


@dataclass(frozen=True)
class Op:
    """What a node computes. The fields are its options, named as in the flatbuffer's options table."""

    name: ClassVar[str]
    options_table: ClassVar[str | None] = None
    static_inputs: ClassVar[tuple[int, ...]] = ()
    """Positions of the inputs whose values, and not only shapes, decide the shapes of the outputs."""
    is_pure: ClassVar[bool] = True
    """False for an op that is random or touches state. It runs at every invoke and is never folded."""

    def shape(self, *inputs: Any, **unused: Any) -> Shape | list[Shape]:
        """The shape rule. Its parameters are the op's input tensors, with arrays for `static_inputs`.

        Raises ValueError if the operands do not agree, and DataDependentShape if only running the op can tell.
        """
        raise NotImplementedError

    def prepare(self, node: Node) -> Evaluator:
        """The NumPy evaluation for the node's types, good for any shapes. It must not write to its inputs.

        Raises UnsupportedError for types that it lacks.
        """
        raise NotImplementedError


@dataclass(eq=False)
class Node:
    """An op applied to tensors. None stands for an omitted operand. Nodes compare by identity."""

    op: Op
    inputs: list[Tensor | None]
    outputs: list[Tensor]
    intermediates: list[Tensor] = field(default_factory=list)
    version: int = 1
    extras: Extras = field(default=NO_EXTRAS, repr=False)

    @property
    def operands(self) -> list[Tensor]:
        """The inputs that are not omitted."""
        return [tensor for tensor in self.inputs if tensor is not None]

    @property
    def static_operands(self) -> list[Tensor]:
        """The inputs whose values decide the shapes of the outputs."""
        static = self.op.static_inputs
        return [tensor for position, tensor in enumerate(self.inputs) if tensor is not None and position in static]

    @property
    def is_folded(self) -> bool:
        """Whether constant folding has computed its outputs."""
        return bool(self.outputs) and all(tensor.is_constant for tensor in self.outputs)
