"""Tracing: the symbolic array, and the record of the steps that using it takes."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NoReturn, TypeVar

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from delegate.compiler.ir.expressions import Expr, Literal, Load
from delegate.compiler.ir.steps import Core, Step, Store
from delegate.compiler.ir.views import Axes, Buffer, View, size_table
from delegate.compiler.target import Target
from delegate.errors import UnsupportedError
from delegate.graph import Array, Node, Shape, Tensor
from delegate.ops.core.primitives import Symbolic, once
from delegate.sizes import Size, estimate, is_zero, reshaped

MOST_ELEMENTS = 2**31 - 1
MOST_STEPS = 32_000
"""For one node. An op that runs along a sequence is unrolled, and this bounds the time that it takes to compile."""
_SAMPLED = 64
"""Values of a constant that are compared first, to find an equal one quickly."""
_TABLE_LENGTH, _HEADROOM = 4096, 16
_POSITIONS = np.arange(_TABLE_LENGTH, dtype=np.int32)
_METHODS = frozenset({"all", "any", "argmax", "argmin", "clip", "cumsum", "max", "min", "prod", "ravel", "repeat"})
_METHODS |= {"squeeze", "sum", "swapaxes", "take"}
_Handler = TypeVar("_Handler", bound=Callable[..., Any])
_HANDLERS: dict[Any, Callable[..., Any]] = {}


def handles(*functions: Any) -> Callable[[_Handler], _Handler]:
    """Take over functions of NumPy or primitives. The handler gets the trace before their own arguments."""

    def register(handler: _Handler) -> _Handler:
        _HANDLERS.update(dict.fromkeys(functions, handler))
        return handler

    return register


def refuse(what: str) -> NoReturn:
    raise UnsupportedError(f"the device has no {what}")


def device_type(dtype: Any) -> np.dtype[Any]:
    found: np.dtype[Any] = np.dtype(dtype)
    if found.kind not in "biu" and found != np.float32:
        refuse("strings" if found.kind in "OSU" else f"{found.name} values")
    return found


class Trace:
    """Collects the steps of one partition."""

    def __init__(self, target: Target, has_state: bool = False) -> None:
        self.target, self.has_state = target, has_state
        self.steps: list[Step] = []
        self.checks: list[Value] = []
        """Flags that are set if an index was out of range."""
        self.nodes: list[Node] = []
        """The node being lowered."""
        self._first_step = 0
        self._sources: frozenset[Tensor] = frozenset()
        """The constants that the node reads."""
        self._constants: dict[Any, tuple[Array, Buffer]] = {}
        self._derived: dict[Any, Buffer] = {}
        self.remembered: dict[Any, Any] = {}
        """The results of `primitives.once`."""

    @contextlib.contextmanager
    def working_for(self, nodes: list[Node]) -> Iterator[None]:
        outer = self.nodes, self._first_step, self._sources
        self._sources = frozenset(x for node in nodes for x in node.operands if x.is_constant)
        self.nodes, self._first_step = nodes, len(self.steps)
        yield
        self.nodes, self._first_step, self._sources = outer

    def allocate(self, dtype: Any, shape: Shape, order: Axes | None = None) -> View:
        if math.prod(shape) > MOST_ELEMENTS:
            refuse(f"tensors of more than {MOST_ELEMENTS} elements")
        return View.new(
            device_type(dtype), tuple(size if isinstance(size, Size) else int(size) for size in shape), order
        )

    def scalar(self, size: int) -> Any:
        """An int32 array of rank 0 that holds the size."""
        if not isinstance(size, Size):
            return np.array(size, np.int32)
        if not -MOST_ELEMENTS <= size <= MOST_ELEMENTS:
            refuse("sizes beyond 32 bits")
        return Value(self, size_table(size.scope).select([size.scope.place_of(size)]))

    def positions(self, count: int) -> Value:
        """`np.arange`, in int32, for an open count. It is the start of a table, or a sum of two if it may be long."""
        table = self.value(_POSITIONS).view
        if estimate(count) * _HEADROOM <= _TABLE_LENGTH and count <= _TABLE_LENGTH:
            return Value(self, table.restrided([(count, 1)]))
        if count > _TABLE_LENGTH**2:
            refuse(f"open axes of more than {_TABLE_LENGTH**2} positions")
        rows: Any = Value(self, table.restrided([(-(-count // _TABLE_LENGTH), 1), (1, 0)]))
        return Value(self, (rows * np.int32(_TABLE_LENGTH) + _POSITIONS).view.restrided([(count, 1)]))

    def view(self, x: Value | Array) -> View:
        if isinstance(x, Value):
            return x.view
        device_type(x.dtype)
        # An unrolled loop uses its weights again and again. The entry keeps the array alive, and so its address.
        key, view = (x.__array_interface__["data"][0], x.shape, x.strides, x.dtype), View.of(x)
        buffer = self._constants[key][1] if key in self._constants else self._first_equal(view.buffer)
        if buffer is view.buffer:
            self._constants[key] = x, buffer
        return View(buffer, view.shape, view.strides)

    def _first_equal(self, buffer: Buffer) -> Buffer:
        """Each turn of a loop derives the same constants from its weights anew, and they must be held only once."""
        sample = buffer.values()[:: buffer.size // _SAMPLED + 1].tobytes()
        first = self._derived.setdefault((self._sources, buffer.dtype, buffer.size, sample), buffer)
        return first if first is buffer or first.values().tobytes() == buffer.values().tobytes() else buffer

    def value(self, x: Value | Array) -> Value:
        return Value(self, self.view(x))

    def expr(self, x: Any, shape: Shape) -> Expr:
        """The elements of a value or a constant, broadcast to `shape`."""
        view = self.view(x if isinstance(x, Value) else np.asarray(x))
        if view.is_constant and view.buffer.size == 1:
            return Literal(view.dtype, value=view.buffer.values().item())
        return Load(view.dtype, view=view.broadcast_to(shape))

    def store(self, view: View, expr: Expr, core: Core | None = None) -> Value:
        _require_few(len(self.steps) - self._first_step)
        if not is_zero(view.size):
            self.steps.append(Step(view.shape, core, [Store(view, expr)], self.nodes))
        return Value(self, view)

    def copy(self, x: Any, into: View) -> Value:
        converted = x.astype(into.dtype) if isinstance(x, Value) else np.asarray(x, into.dtype)
        return self.store(into, self.expr(converted, into.shape))


def _require_few(steps: int) -> None:
    if steps > MOST_STEPS:
        raise UnsupportedError(f"its sequence is too long: unrolled, it would come to more than {MOST_STEPS} steps")


def memory_order(shape: Shape, operands: Sequence[Any]) -> Axes | None:
    """The order of the first operand that has all of `shape`. Following it makes a pair of transposes cost nothing."""
    views = (x.view for x in operands if isinstance(x, Value))
    return next((view.order for view in views if view.shape == shape and not view.is_broadcast), None)


class Value(Symbolic, NDArrayOperatorsMixin):
    """An array on the device. Using it as a NumPy array adds steps to its trace."""

    def __init__(self, trace: Trace, view: View, is_variable: bool = False) -> None:
        self.trace, self.view, self.is_variable = trace, view, is_variable

    @property
    def shape(self) -> Shape:
        return self.view.shape

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.view.dtype

    @property
    def itemsize(self) -> int:
        return self.dtype.itemsize

    @property
    def T(self) -> Value:  # noqa: N802
        return self.transpose()

    def astype(self, dtype: Any, copy: bool = True) -> Value:
        return self._call("astype", dtype)

    def copy(self) -> Value:
        return Value(self.trace, self.view)

    def reshape(self, *shape: Any) -> Value:
        wanted = reshaped(self.shape, *shape)
        view = self.view.reshape(wanted)
        if view is None:
            view = View.dense(self.trace.copy(self, self.trace.allocate(self.dtype, self.shape)).view.buffer, wanted)
        return Value(self.trace, view)

    def transpose(self, *axes: Any) -> Value:
        return self._call(np.transpose, (axes[0] if len(axes) == 1 else axes) if axes else None)

    def __getitem__(self, index: Any) -> Value:
        return self._call("index", index)

    def __setitem__(self, index: Any, value: Any) -> None:
        if not self.is_variable or index is not ...:
            refuse("assignment to part of a tensor")
        self.view = self.trace.copy(value, self.trace.allocate(self.dtype, self.shape)).view

    def __len__(self) -> int:
        return self.shape[0]

    def __iter__(self) -> Iterator[Value]:
        _require_few(len(self))
        return (self[position] for position in range(len(self)))

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        if name not in _METHODS:
            self._refuse_reading()
        return lambda *arguments, **keywords: getattr(np, name)(self, *arguments, **keywords)

    def __array_function__(self, function: Any, types: Any, arguments: Any, keywords: Any) -> Any:
        if function not in _HANDLERS:
            refuse(f"kernel for this op, which needs NumPy's {function.__name__}")
        return _HANDLERS[function](self.trace, *arguments, **keywords)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *operands: Any, **keywords: Any) -> Any:
        if method not in _HANDLERS or "out" in keywords:
            refuse(f"kernel for this op, which needs NumPy's {ufunc.__name__}.{method}")
        return _HANDLERS[method](self.trace, ufunc, *operands, **keywords)

    def _call(self, function: Any, *arguments: Any) -> Value:
        result: Value = _HANDLERS[function](self.trace, self, *arguments)
        return result

    def _refuse_reading(self, *unused: Any, **also_unused: Any) -> NoReturn:
        refuse("kernel for this op")

    __array__ = __bool__ = __int__ = __float__ = __index__ = _refuse_reading


@handles(once)
def _once(trace: Trace, function: Callable[..., Any], x: Value, *arguments: Any) -> Any:
    if (key := (function, x.view, *arguments)) not in trace.remembered:
        trace.remembered[key] = function(x, *arguments)
    return trace.remembered[key]
