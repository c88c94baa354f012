"""The memory that a CompiledModel reads and writes."""

from __future__ import annotations

import weakref
from typing import Any, Protocol

import numpy as np
from numpy.typing import DTypeLike

from delegate.graph import Array, Shape
from delegate.state import State

_LITERT_TYPES = frozenset(
    {"bool", "int8", "uint8", "int32", "int64", "float16", "float32", "bfloat16", "float8_e4m3fn", "float8_e5m2"}
)


class User(Protocol):
    """What keeps a buffer's memory from one run to the next."""

    def forget_buffers(self) -> None: ...


class TensorBuffer:
    """LiteRT's `TensorBuffer`. Get one from a CompiledModel, or from `create_from_host_memory`.

    It belongs to no signature and no model: any whose tensor has its type and size can use it.
    """

    def __init__(self, state: State, shape: Shape) -> None:
        self._state: State | None = state
        self._shape = shape
        self._users: weakref.WeakSet[User] = weakref.WeakSet()

    @classmethod
    def create_from_host_memory(cls, data_array: Array) -> TensorBuffer:
        """A buffer that is the array's own memory, so that each sees what is written to the other."""
        _require_array(data_array)
        if data_array.dtype.kind not in "biufc" or not data_array.dtype.isnative:
            raise ValueError(f"Unsupported dtype: {data_array.dtype}")
        if not data_array.flags.c_contiguous:
            raise ValueError("data_array must be C-contiguous, since it is used in place")
        array = np.require(np.asarray(data_array), requirements="A").view()
        return cls(State(array, is_exposed=True), (array.size,))

    def write(self, data_array: Array) -> None:
        """Copy the array's bytes to the start of the buffer. As in LiteRT, nothing is converted."""
        _require_array(data_array)
        self._start(data_array.size, data_array.dtype)[...] = data_array.reshape(-1)

    def read(self, num_elements: int, output_dtype: DTypeLike) -> Array:
        """A flat copy of the start of the buffer. As in LiteRT, nothing is converted."""
        try:
            dtype = np.dtype(output_dtype)
        except TypeError as error:
            raise ValueError(f"Unsupported dtype: {output_dtype}") from error
        if num_elements < 0:
            raise ValueError(f"num_elements must not be negative, but is {num_elements}")
        return self._start(num_elements, dtype).copy()

    def get_tensor_details(self) -> dict[str, Any]:
        return {"dtype": self._memory().array.dtype.name, "shape": list(self._shape)}

    def destroy(self) -> None:
        """Free the memory now. The buffer cannot be used afterwards."""
        self._state = None
        for user in list(self._users):
            user.forget_buffers()

    __del__ = destroy

    def lend(self, user: User) -> State:
        """The memory, for the runtime. The user is told when to let go of it."""
        self._users.add(user)
        return self._memory()

    def _memory(self) -> State:
        if self._state is None:
            raise ValueError("TensorBuffer has been destroyed")
        return self._state

    def _start(self, count: int, dtype: np.dtype[Any]) -> Array:
        array = self._memory().on_host()
        if dtype != array.dtype and (dtype.name not in _LITERT_TYPES or not dtype.isnative):
            raise ValueError(f"Unsupported dtype: {dtype}, for a buffer of {array.dtype}")
        if count * dtype.itemsize > array.nbytes:
            raise RuntimeError(f"{count} values of {dtype} are more than the buffer's {array.nbytes} bytes")
        return np.ndarray(count, dtype, array)


def _require_array(given: object) -> None:
    if not isinstance(given, np.ndarray):
        raise ValueError(f"data_array must be a NumPy array, not {type(given).__name__}")
