"""One partition as a node of the host, bound to the host's own memory."""

from __future__ import annotations

import ctypes
from collections.abc import Callable, Mapping, Sequence

from delegate.delegation.runner import Runner
from delegate.errors import PreparationError
from delegate.execution.partitions import Executable
from delegate.graph import Array, Shape, Tensor
from delegate.host.context import Context
from delegate.host.structs import Allocation, TfLiteContext, TfLiteTensor, memory, read_integers, view


class Kernel:
    """Runs a partition on the host's tensors, in place.

    No output overlaps an input: the host's arena shares memory within a node only if its registration asks.
    """

    def __init__(
        self, context: Context, runner: Runner, indices: Mapping[Tensor, int], has_placeholders: bool = False
    ) -> None:
        """`has_placeholders` says that the file has 1 for sizes that it does not know, and will seldom run at those."""
        self._placeholders = [tensor.shape for tensor in runner.inputs] if has_placeholders else None
        self._context, self._runner = context, runner
        self._may_not_run = context.subgraph_index() > 0
        self._inputs = [indices[tensor] for tensor in runner.inputs]
        self._outputs = [indices[tensor] for tensor in runner.outputs]
        self._dtypes = [tensor.type.dtype for tensor in (*runner.inputs, *runner.outputs)]
        self._snapshot: _TensorSnapshot | None = None
        self._binding: _Binding | None = None

    def prepare(self) -> None:
        """Compile for the present input shapes, and tell the host the shapes of the outputs."""
        given = self._input_shapes()
        is_placeholder = given == self._placeholders
        try:
            shapes = self._runner.output_shapes(given) if is_placeholder else self._runner.prepare(given).output_shapes
        except PreparationError:
            if not (self._may_not_run or is_placeholder):
                raise
            # The host prepares both branches of an IF. With dynamic outputs, the error waits for an invoke.
            for tensor in self._tensors(self._outputs):
                if tensor.allocation_type != Allocation.DYNAMIC:
                    tensor.allocation_type, tensor.data = Allocation.DYNAMIC, None
            return
        for tensor, shape in zip(self._tensors(self._outputs), shapes, strict=True):
            if read_integers(tensor.dims) != shape:
                self._context.resize(tensor, shape)

    def invoke(self) -> None:
        if self._binding is None or self._snapshot is None or self._snapshot.is_stale():
            self._binding = self._bind()
        self._binding.call()

    def _bind(self) -> _Binding:
        self._snapshot = None
        executable = self._runner.prepare(self._input_shapes())
        for tensor, shape in zip(self._tensors(self._outputs), executable.output_shapes, strict=True):
            if read_integers(tensor.dims) != shape or (tensor.data is None and 0 not in shape):
                self._resize_while_running(tensor, shape)
        tensors = self._tensors([*self._inputs, *self._outputs])
        addresses = [tensor.data for tensor in tensors]
        if self._binding is None or (self._binding.executable, self._binding.addresses) != (executable, addresses):
            shapes = [read_integers(tensor.dims) for tensor in tensors]
            arrays = list(map(view, addresses, shapes, self._dtypes))
            self._binding = _Binding(executable, addresses, arrays[: len(self._inputs)], arrays[len(self._inputs) :])
        self._snapshot = _TensorSnapshot(self._context, tensors)
        return self._binding

    def _input_shapes(self) -> list[Shape]:
        return [read_integers(tensor.dims) for tensor in self._tensors(self._inputs)]

    def _resize_while_running(self, tensor: TfLiteTensor, shape: Shape) -> None:
        """For a change of shape that the host did not prepare us for. Its arena is fixed, so the tensor moves out."""
        if tensor.allocation_type == Allocation.ARENA:
            tensor.allocation_type, tensor.data = Allocation.DYNAMIC, None
        self._context.resize(tensor, shape)

    def _tensors(self, indices: Sequence[int]) -> list[TfLiteTensor]:
        return [self._context.tensor(index) for index in indices]


class _Binding:
    """A compiled partition, bound to the present addresses of the host's tensors."""

    def __init__(
        self, executable: Executable, addresses: list[int | None], inputs: list[Array], outputs: list[Array]
    ) -> None:
        self.executable, self.addresses, self._arrays = executable, addresses, (inputs, outputs)
        self.call: Callable[[], None] = executable.bind(inputs, outputs)


class _TensorSnapshot:
    """The raw bytes of tensors' addresses and shapes. Comparing them costs far less than reading fields with ctypes."""

    def __init__(self, context: Context, tensors: Sequence[TfLiteTensor]) -> None:
        pointer, integer = ctypes.sizeof(ctypes.c_void_p), ctypes.sizeof(ctypes.c_int)
        table = [memory(context.address + TfLiteContext.tensors.offset, pointer)]
        data_and_dims = [memory(ctypes.addressof(tensor) + TfLiteTensor.data.offset, 2 * pointer) for tensor in tensors]
        sizes = [memory(tensor.dims, integer * (1 + len(read_integers(tensor.dims)))) for tensor in tensors]
        # Each level points to the next. They are compared in order, since after a change the next may have been freed.
        self._levels = [(level, b"".join(level)) for level in (table, data_and_dims, sizes)]

    def is_stale(self) -> bool:
        return any(b"".join(level) != seen for level, seen in self._levels)
