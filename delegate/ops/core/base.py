"""The base of the ops that we know, their registry, and the stand-in for those that we do not."""

from __future__ import annotations

import enum
import functools
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass, fields
from typing import Any, ClassVar, Protocol, TypeAlias, cast

import numpy as np

from delegate.errors import UnsupportedError
from delegate.graph import Array, Evaluator, Node, Op, Quantization, Shape, Tensor, TensorType
from delegate.ops.core.registry import Registry
from delegate.sizes import OpenArray, Size, is_open

REGISTRY: Registry[type[KnownOp]] = Registry()

FLOAT = frozenset({TensorType.FLOAT32})
FLOAT_AND_HALF = FLOAT | {TensorType.FLOAT16}
NUMBERS = FLOAT | {TensorType.INT32, TensorType.INT64}
NATIVE = frozenset(member for member in TensorType if member.is_native)
"""The types that NumPy has: floats, complex numbers, integers and bool."""
MOVABLE = NATIVE | {TensorType.STRING}
"""The types whose values NumPy can move about. Strings are arrays of `bytes` objects."""
_INDICES = frozenset({TensorType.INT16, TensorType.INT32, TensorType.INT64})


class DataDependentShape(UnsupportedError):  # noqa: N818  # It reports a fact about an op, not a fault.
    """Raised by a shape rule, after its checks, if the shapes of the outputs are known only once the op has run."""

    def __init__(self, outputs: int = 1) -> None:
        super().__init__("the shapes of its outputs depend on the values of its inputs")
        self.outputs = outputs


@dataclass(frozen=True)
class KnownOp(Op):
    """A subclass that sets `name` is registered under it, which is all that the readers and the writer need."""

    types: ClassVar[frozenset[TensorType]] = FLOAT
    """The types that `evaluate` handles. Data inputs and outputs all have the same one."""

    def __init_subclass__(cls) -> None:
        if "name" in vars(cls):
            REGISTRY.register(cls.name, cls)

    def __post_init__(self) -> None:
        """Options are compared by identity and hashed, so a number becomes its enum's member and a list a tuple."""
        op: type = type(self)
        for option, kind in _converted_options(op):
            if type(value := getattr(self, option)) is not kind:
                object.__setattr__(self, option, kind(value))

    def evaluate(self, *inputs: Any, **unused: Any) -> Any:
        """The evaluation of an op that needs to know nothing about its node."""
        raise NotImplementedError

    def prepare(self, node: Node) -> Evaluator:
        static = node.static_operands
        require_types([tensor for tensor in (*node.operands, *node.outputs) if tensor not in static], self.types)
        for tensor in static:
            require_types([tensor], _INDICES)
        return self.evaluate


@functools.cache
def _converted_options(op: type[KnownOp]) -> list[tuple[str, type]]:
    return [(field.name, type(field.default)) for field in fields(op) if isinstance(field.default, enum.Enum | tuple)]


class Context(Protocol):
    """What an interpreter provides to ops that need more than their operands: resources and subgraphs."""

    resources: dict[Hashable, Any]
    """State that lasts as long as the interpreter and is shared by all subgraphs."""

    def subgraph(self, index: int, operands: Sequence[Tensor], results: Sequence[TensorType]) -> Evaluator:
        """A subgraph as a function from arrays to a list of arrays. Raises ValueError if the types do not fit it."""


SubgraphShapes: TypeAlias = Callable[[int, list[Shape]], list[Shape] | None]
"""From a subgraph's index and input shapes to its output shapes, or None if only running it can tell."""


class Contextual(KnownOp):
    """An op that calls subgraphs or keeps state, and so can run only inside an interpreter."""

    is_pure = False

    @property
    def subgraphs(self) -> tuple[int, ...]:
        """The indices of the subgraphs that it calls."""
        return ()

    def shapes_in(self, node: Node, through: SubgraphShapes) -> list[Shape] | None:
        """The output shapes, given those of its subgraphs. Asked when the shape rule cannot tell them."""
        return None

    def prepare_in(self, node: Node, context: Context) -> Evaluator:
        """Takes the place of `prepare`."""
        raise NotImplementedError

    def prepare(self, node: Node) -> Evaluator:
        raise UnsupportedError("control flow and resources stay with the interpreter")


@dataclass(frozen=True)
class Opaque(Op):
    """An op that we do not know, or not in the form that a file has it. It keeps what the file said, to be saved."""

    name: str  # type: ignore[misc]  # Known ops have one name per class; this class stands for many.
    code: int
    """The builtin code, which is CUSTOM for a custom op."""
    options: Any = None
    """The options table in the form that its reader chose."""
    custom_options: bytes = b""
    unread: str | None = None
    """If we know the op by name: the version, option or quantization that we do not understand."""

    @property
    def reason(self) -> str:
        """Why it cannot run."""
        return f"the op is not implemented with {self.unread}" if self.unread else "the op is not implemented"

    def prepare(self, node: Node) -> Evaluator:
        raise UnsupportedError(self.reason)


def require_types(tensors: Iterable[Tensor], accepted: frozenset[TensorType]) -> None:
    """Refuse unless the tensors are dense and share one accepted type and one quantization."""
    tensors = list(tensors)
    found = {tensor.type for tensor in tensors}
    if len(found) > 1 or not found <= accepted:
        raise UnsupportedError(f"operands of type {' and '.join(sorted(t.name for t in found))} are not implemented")
    if any(tensor.sparsity for tensor in tensors):
        raise UnsupportedError("sparse operands are implemented only behind DENSIFY")
    if found != FLOAT and len({_scale_and_zero_point(tensor) for tensor in tensors}) > 1:
        raise UnsupportedError("operands that are quantized differently are not implemented")


def _scale_and_zero_point(tensor: Tensor) -> tuple[bytes, bytes] | None:
    if isinstance(found := tensor.quantization, Quantization):
        return found.scales.astype(np.float32).tobytes(), found.zero_points.astype(np.int64).tobytes()
    return None


def require(condition: object, message: str) -> None:
    """Raise ValueError unless `condition` holds. The caller of the op puts the node's name before the message."""
    if not condition:
        raise ValueError(message)


def require_rank(tensor: Tensor, rank: int, role: str) -> None:
    require(tensor.rank == rank, f"the {role} must have rank {rank}, but has shape {list(tensor.shape)}")


def require_same_shape(first: Tensor, second: Tensor) -> None:
    require(first.shape == second.shape, f"the shapes {list(first.shape)} and {list(second.shape)} differ")


def normalize_axis(axis: int, rank: int) -> int:
    require(-rank <= axis < rank, f"axis {axis} is out of range for rank {rank}")
    return axis % rank


def integers(array: Array) -> list[int]:
    return [value if isinstance(value, Size) else int(value) for value in array.ravel()]


def placeholder(shape: Shape) -> Array:
    """An array that has a shape and takes no memory, on which an evaluation doubles as a shape rule."""
    return cast(Array, OpenArray(shape)) if is_open(shape) else np.empty(shape, np.dtype([]))
