"""Tensor lists, in which a loop of open length collects its results, as a Keras LSTM or GRU does.

A list travels as a VARIANT scalar that holds a `TensorList`. It stays on the host, while the arithmetic of the loop's
body goes to the device.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, TypeAlias

import numpy as np

from delegate.graph import Array, Evaluator, Node, Shape, Tensor, TensorType
from delegate.graph.validation import require_within_limits
from delegate.ops.core.base import MOVABLE, DataDependentShape, integers, require, require_types
from delegate.ops.core.moving import INTEGERS, read_count, read_integer
from delegate.ops.flex.base import FlexOp

MOST_ITEMS = 2**24
"""The longest list. Without a limit, a bad length would have us list billions of items."""
_OPEN = -1

_Partial: TypeAlias = Shape | None
"""A shape in which sizes may be open, or None if even the rank is."""


@dataclass(frozen=True, eq=False)
class TensorList:
    """Never changed, since a list may have several readers. An item that was not set is None, and reads as zeros."""

    items: tuple[Array | None, ...]
    item_shape: _Partial

    def resized(self, length: int) -> TensorList:
        require(length <= MOST_ITEMS, f"a list of {length:,} items is over the limit of {MOST_ITEMS:,}")
        return TensorList(self.items[:length] + (None,) * (length - len(self.items)), self.item_shape)

    def with_items(self, positions: Sequence[int], values: Iterable[Array]) -> TensorList:
        items = list(self.items)
        for position, value in zip(self.checked(positions), values, strict=True):
            _merged(self.item_shape, value.shape)
            items[position] = value.copy()  # The value may lie in a buffer that the loop's next turn writes to.
        return TensorList(tuple(items), self.item_shape)

    def checked(self, positions: Sequence[int]) -> Sequence[int]:
        for position in positions:
            require(0 <= position < len(self.items), f"a list of {len(self.items)} has no item {position}")
        return positions

    def item(self, position: int, stated: _Partial, dtype: np.dtype[Any]) -> Array:
        (found,) = (self.items[position] for position in self.checked([position]))
        return _blank(self.full_shape(stated, self.items), dtype) if found is None else _typed(found, dtype)

    def stacked(self, positions: Sequence[int], stated: _Partial, dtype: np.dtype[Any]) -> Array:
        items = [self.items[position] for position in self.checked(positions)]
        result = _blank((len(items), *self.full_shape(stated, items)), dtype)
        for position, item in enumerate(items):
            if item is not None:
                result[position, ...] = _typed(item, dtype)
        return result

    def full_shape(self, stated: _Partial, items: Iterable[Array | None]) -> Shape:
        """The shape that `items` must share."""
        shape = _merged(self.item_shape, stated)
        for found in dict.fromkeys(item.shape for item in items if item is not None):
            shape = _merged(shape, found)
        if shape is None or _OPEN in shape:
            raise ValueError("no item that it reads has been set, and the list does not state their whole shape")
        return shape


def _read_partial(sizes: Array) -> _Partial:
    shape = tuple(integers(sizes))
    require(sizes.ndim == 1 or shape == (_OPEN,), f"{sizes.tolist()} is not the shape of an item")
    require(min(shape, default=0) >= _OPEN, f"{list(shape)} is not the shape of an item")
    return shape if sizes.ndim else None


def _merged(first: _Partial, second: _Partial) -> _Partial:
    if first is None or second is None:
        return second if first is None else first
    if len(first) != len(second) or any(a != b and _OPEN not in (a, b) for a, b in zip(first, second, strict=True)):
        raise ValueError(f"the items of a list cannot have both the shapes {list(first)} and {list(second)}")
    return tuple(map(max, first, second))


def _blank(shape: Shape, dtype: np.dtype[Any]) -> Array:
    require_within_limits(shape)
    return np.full(shape, b"", dtype) if dtype.hasobject else np.zeros(shape, dtype)


def _typed(item: Array, dtype: np.dtype[Any]) -> Array:
    if item.dtype != dtype:
        raise ValueError(f"the list holds {item.dtype} values, not {dtype}")
    return item


def _scattered(items: TensorList, x: Array, indices: Array) -> TensorList:
    positions = integers(indices)
    require(x.shape[:1] == (len(positions),), f"{len(positions)} indices do not fit rows of shape {list(x.shape)}")
    rows = (x[row, ...] for row in range(len(x)))
    return items.resized(max(len(items.items), max(positions, default=-1) + 1)).with_items(positions, rows)


_ROLES = {"list": frozenset({TensorType.VARIANT}), "values": MOVABLE, "integers": INTEGERS}


class _ListOp(FlexOp):
    """`evaluate` takes and gives lists as they are. If it has an output of values, it gets the keyword `dtype`."""

    is_pure = False
    """No file can store a list, so one must not be folded into a constant."""
    takes: ClassVar[str]
    gives: ClassVar[str] = "list"
    """The role of each input and of each output."""

    def shape(self, *inputs: Tensor) -> Shape:
        require(len(inputs) == len(self.takes.split()), f"it cannot take {len(inputs)} inputs")
        if self.gives != "list":
            raise DataDependentShape(len(self.gives.split()))
        return ()

    def prepare(self, node: Node) -> Evaluator:
        takes, gives = self.takes.split(), self.gives.split()
        require(len(node.operands) == len(takes), f"it cannot take {len(node.operands)} inputs")
        require(len(node.outputs) == len(gives), f"it has {len(node.outputs)} outputs, not {len(gives)}")
        for tensor, role in zip((*node.operands, *node.outputs), takes + gives, strict=True):
            require_types([tensor], _ROLES[role])
        keywords = {"dtype": node.outputs[gives.index("values")].type.computed_dtype} if "values" in gives else {}
        if takes[0] != "list":
            return self.evaluate
        return lambda held, *others: self.evaluate(_unwrapped(held), *others, **keywords)


def _unwrapped(held: Array) -> TensorList:
    if held.size != 1 or not isinstance(found := held.item(), TensorList):
        raise ValueError("its first input does not hold a list")
    return found


class FlexTensorListReserve(_ListOp):
    name = "FlexTensorListReserve"
    takes = "integers integers"

    def evaluate(self, item_shape: Array, length: Array) -> TensorList:
        return TensorList((), _read_partial(item_shape)).resized(read_count(length, "length"))


class FlexEmptyTensorList(_ListOp):
    name = "FlexEmptyTensorList"
    takes = "integers integers"

    def evaluate(self, item_shape: Array, capacity: Array) -> TensorList:
        return TensorList((), _read_partial(item_shape))


class FlexTensorListFromTensor(_ListOp):
    name = "FlexTensorListFromTensor"
    takes = "values integers"

    def evaluate(self, x: Array, item_shape: Array) -> TensorList:
        require(x.ndim, "a scalar has no rows to make items of")
        return _scattered(TensorList((), _read_partial(item_shape)), x, np.arange(len(x)))


class FlexTensorListScatterV2(_ListOp):
    name = "FlexTensorListScatterV2"
    takes = "values integers integers integers"

    def evaluate(self, x: Array, indices: Array, item_shape: Array, length: Array) -> TensorList:
        empty = TensorList((), _read_partial(item_shape)).resized(max(read_integer(length, "length"), 0))
        return _scattered(empty, x, indices)


class FlexTensorListScatterIntoExistingList(_ListOp):
    name = "FlexTensorListScatterIntoExistingList"
    takes = "list values integers"
    evaluate = staticmethod(_scattered)


@dataclass(frozen=True)
class FlexTensorListSetItem(_ListOp):
    name = "FlexTensorListSetItem"
    takes = "list integers values"
    resize_if_index_out_of_bounds: bool = False

    def evaluate(self, items: TensorList, index: Array, value: Array) -> TensorList:
        position = read_integer(index, "index")
        if self.resize_if_index_out_of_bounds and position >= len(items.items):
            items = items.resized(position + 1)
        return items.with_items([position], [value])


class FlexTensorListPushBack(_ListOp):
    name = "FlexTensorListPushBack"
    takes = "list values"

    def evaluate(self, items: TensorList, value: Array) -> TensorList:
        return items.resized(len(items.items) + 1).with_items([len(items.items)], [value])


class FlexTensorListResize(_ListOp):
    name = "FlexTensorListResize"
    takes = "list integers"

    def evaluate(self, items: TensorList, length: Array) -> TensorList:
        return items.resized(read_count(length, "length"))


class FlexTensorListLength(_ListOp):
    name = "FlexTensorListLength"
    takes, gives = "list", "integers"

    def evaluate(self, items: TensorList) -> int:
        return len(items.items)


class FlexTensorListElementShape(_ListOp):
    name = "FlexTensorListElementShape"
    takes, gives = "list", "integers"

    def evaluate(self, items: TensorList) -> Shape | int:
        return _OPEN if items.item_shape is None else items.item_shape


class FlexTensorListGetItem(_ListOp):
    name = "FlexTensorListGetItem"
    takes, gives = "list integers integers", "values"

    def evaluate(self, items: TensorList, index: Array, item_shape: Array, dtype: np.dtype[Any]) -> Array:
        return items.item(read_integer(index, "index"), _read_partial(item_shape), dtype)


class FlexTensorListPopBack(_ListOp):
    name = "FlexTensorListPopBack"
    takes, gives = "list integers", "list values"

    def evaluate(self, items: TensorList, item_shape: Array, dtype: np.dtype[Any]) -> list[Any]:
        require(items.items, "the list is empty")
        last = len(items.items) - 1
        return [items.resized(last), items.item(last, _read_partial(item_shape), dtype)]


class FlexTensorListGather(_ListOp):
    name = "FlexTensorListGather"
    takes, gives = "list integers integers", "values"

    def evaluate(self, items: TensorList, indices: Array, item_shape: Array, dtype: np.dtype[Any]) -> Array:
        return items.stacked(integers(indices), _read_partial(item_shape), dtype)


@dataclass(frozen=True)
class FlexTensorListStack(_ListOp):
    name = "FlexTensorListStack"
    takes, gives = "list integers", "values"
    num_elements: int = _OPEN

    def evaluate(self, items: TensorList, item_shape: Array, dtype: np.dtype[Any]) -> Array:
        length = len(items.items)
        require(self.num_elements in (_OPEN, length), f"the list has {length} items, not {self.num_elements}")
        return items.stacked(range(length), _read_partial(item_shape), dtype)


class FlexTensorListConcatV2(_ListOp):
    """Joins the items along their first axis, and gives their lengths too. `lengths` has those of unset items."""

    name = "FlexTensorListConcatV2"
    takes, gives = "list integers integers", "values integers"

    def evaluate(self, items: TensorList, item_shape: Array, lengths: Array, dtype: np.dtype[Any]) -> list[Any]:
        stated = _merged(items.item_shape, _read_partial(item_shape))
        present = [_typed(item, dtype) for item in items.items if item is not None]
        require(stated != () and all(item.ndim for item in present), "scalars cannot be joined")
        empty = TensorList((), stated and (_OPEN, *stated[1:]))
        rest = empty.full_shape(stated and (0, *stated[1:]), (item[:0] for item in present))[1:]
        usual, given = stated[0] if stated else _OPEN, integers(lengths)

        def blank(position: int) -> Array:
            require(usual != _OPEN or position < len(given), f"item {position} is not set, and has no stated length")
            return _blank((given[position] if usual == _OPEN else usual, *rest), dtype)

        parts = [blank(position) if item is None else item for position, item in enumerate(items.items)]
        return [np.concatenate([_blank((0, *rest), dtype), *parts]), np.array([len(part) for part in parts])]
