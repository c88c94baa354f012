"""The calls that a host offers through a TfLiteContext, which stands for one subgraph."""

from __future__ import annotations

import ctypes
import functools
import itertools
import os
from collections.abc import Iterator, Sequence
from ctypes import byref, c_int, c_size_t, c_void_p
from typing import Any, NamedTuple

from delegate.flatbuffer.reader import IDENTIFIER
from delegate.graph import Shape
from delegate.host.structs import (
    NO_BUFFER_HANDLE,
    OK,
    Allocation,
    TfLiteContext,
    TfLiteDelegateParams,
    TfLiteNode,
    TfLiteRegistration,
    TfLiteTensor,
    int_array,
    memory,
    read_integers,
)

_LONGEST_MESSAGE = 1000
"""The Python hosts cut a message at 1,024 bytes."""

# With no declared arguments, ctypes passes each as its own type. PYFUNCTYPE keeps the GIL over these short calls.
_HostFunction = ctypes.PYFUNCTYPE(c_int)
_Getter = ctypes.PYFUNCTYPE(c_size_t, c_void_p)
_BASE_SLOT, _BYTES_SLOT = 2, 3


class Subset(NamedTuple):
    """One of the host's partitions, as indices."""

    nodes: tuple[int, ...]
    inputs: tuple[int, ...]
    outputs: tuple[int, ...]

    @classmethod
    def of(cls, params: TfLiteDelegateParams) -> Subset:
        return cls(*map(read_integers, (params.nodes_to_replace, params.input_tensors, params.output_tensors)))


class Context:
    """Only `tensor`, `resize` and `report_error` work outside the delegate's Prepare."""

    def __init__(self, address: int) -> None:
        self.address = address
        self.struct = TfLiteContext.from_address(address)

    def is_known(self) -> bool:
        """Whether the structs are laid out as ours are. TFLite tells a delegate no version, so look at them."""
        if os.name != "posix" or ctypes.sizeof(c_void_p) != 8:
            return False
        # An older context ends before its last function, where the host's other data then lies.
        first, last = _library_of(self.struct.GetExecutionPlan), _library_of(self.struct.ReleaseSubgraphContext)
        # Tensors of another size would put this mark elsewhere.
        is_marked = (tensor.buffer_handle == NO_BUFFER_HANDLE for tensor in self.tensors() if not tensor.delegate)
        return first is not None and first == last and all(is_marked)

    @property
    def num_threads(self) -> int | None:
        count: int = self.struct.recommended_num_threads
        return count if count > 0 else None

    def tensor(self, index: int) -> TfLiteTensor:
        """Valid only until the host runs again, since it moves its tensors when it adds one."""
        tensor: TfLiteTensor = self.struct.tensors[index]
        return tensor

    def newest_tensors(self) -> Iterator[TfLiteTensor]:
        """All of them, from the last to the first."""
        return map(self.tensor, reversed(range(self.struct.tensors_size)))

    def tensors(self) -> list[TfLiteTensor]:
        return [self.tensor(index) for index in range(self.struct.tensors_size)]

    def add_tensor(self) -> TfLiteTensor:
        index = c_int()
        self._require("AddTensors", 1, byref(index))
        return self.tensor(index.value)

    def resize(self, tensor: TfLiteTensor, shape: Shape) -> None:
        dims = int_array(shape)
        # The host takes the array over, and frees it with `free`.
        owned = allocate(ctypes.sizeof(dims))
        ctypes.memmove(owned, dims, ctypes.sizeof(dims))
        self._require("ResizeTensor", byref(tensor), c_void_p(owned))

    def report_error(self, message: str) -> None:
        # Plain ASCII survives being cut, and with each % doubled the text is its own printf format.
        text = f"OpenCL delegate: {message}".encode("ascii", "backslashreplace").replace(b"\0", b"")
        self._call("ReportError", text[:_LONGEST_MESSAGE].replace(b"%", b"%%") + b"\n")

    def execution_plan(self) -> tuple[int, ...]:
        plan = c_void_p()
        self._require("GetExecutionPlan", byref(plan))
        return read_integers(plan.value)

    def node(self, index: int) -> tuple[TfLiteNode, TfLiteRegistration]:
        node, registration = ctypes.POINTER(TfLiteNode)(), ctypes.POINTER(TfLiteRegistration)()
        self._require("GetNodeAndRegistration", index, byref(node), byref(registration))
        return node.contents, registration.contents

    def metadata(self, name: str) -> bytes:
        """Empty if the model has no such entry."""
        data, size = c_void_p(), c_size_t()
        is_present = self._call("GetModelMetadata", name.encode(), byref(data), byref(size)) == OK
        return ctypes.string_at(data, size.value) if is_present else b""

    def model_file(self, other: int = 0) -> memoryview | None:
        """The bytes that the host read the model from, valid while the host lives.

        They are found through a constant of this subgraph or of the `other` one.
        A constant points to a C++ `tflite::Allocation`, whose virtual `base()` and `bytes()` follow its destructors.
        """
        for tensor in itertools.chain(self.tensors(), self.sibling(other).tensors()):
            if tensor.allocation_type == Allocation.CONSTANT and tensor.allocation:
                methods = ctypes.POINTER(c_void_p).from_address(tensor.allocation)
                start, size = (_Getter(methods[slot])(tensor.allocation) for slot in (_BASE_SLOT, _BYTES_SLOT))
                content = memory(start, size).cast("B").toreadonly()
                if content[4:8] == IDENTIFIER:  # An external buffer has an allocation of its own.
                    return content
        return None

    def preview(self, nodes: Sequence[int]) -> list[Subset]:
        """The partitions that the host would make of `nodes`."""
        subsets, count = ctypes.POINTER(TfLiteDelegateParams)(), c_int()
        self._require("PreviewDelegatePartitioning", int_array(nodes), byref(subsets), byref(count))
        return [Subset.of(subsets[index]) for index in range(count.value)]

    def replace(self, nodes: Sequence[int], registration: TfLiteRegistration, delegate: int) -> None:
        self._require("ReplaceNodeSubsetsWithDelegateKernels", registration, int_array(nodes), c_void_p(delegate))

    def subgraph_index(self) -> int:
        return next(index for index in itertools.count() if self.sibling(index).address == self.address)

    def sibling(self, subgraph: int) -> Context:
        """The context of a subgraph of the same interpreter, for reading its tensors."""
        found = c_void_p()
        self._require("AcquireSubgraphContext", subgraph, byref(found))
        # Releasing our own context would end the rights that Prepare has over it.
        if found.value != self.address:
            self._require("ReleaseSubgraphContext", subgraph)
        return Context(found.value or 0)

    def _call(self, name: str, *arguments: Any) -> int:
        status: int = _HostFunction(getattr(self.struct, name))(c_void_p(self.address), *arguments)
        return status

    def _require(self, name: str, *arguments: Any) -> None:
        if self._call(name, *arguments) != OK:
            raise RuntimeError(f"the host's {name} failed")


def allocate(size: int) -> int:
    """Zeroed memory from the C heap, which Python never frees."""
    address: int | None = _c_library().calloc(c_size_t(1), c_size_t(size))
    if address is None:
        raise MemoryError
    return address


def _library_of(function: int | None) -> int | None:
    """The base address of the shared library that holds a function."""
    info = (c_void_p * 4)()
    return info[1] if _c_library().dladdr(c_void_p(function), info) else None


@functools.cache
def _c_library() -> ctypes.CDLL:
    library = ctypes.PyDLL(None if os.name == "posix" else "ucrtbase")
    library.calloc.restype = c_void_p
    return library
