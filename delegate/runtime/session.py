"""The state of one interpreter, addressed by subgraph and tensor index."""

from __future__ import annotations

import contextlib
import functools
import os
import sys
import threading
import weakref
from collections.abc import Callable, Collection
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from delegate.alignment import aligned_empty
from delegate.execution.binding import Given
from delegate.execution.executor import Executor
from delegate.graph import Array, Graph, Shape, Tensor
from delegate.importing import import_threadpoolctl, without_collections
from delegate.recent import Recent
from delegate.runtime.allocation import Allocation, Setup
from delegate.runtime.refusal import require_runnable
from delegate.runtime.resizing import Resizing
from delegate.state import State

if TYPE_CHECKING:
    from delegate.compiler.plan import KernelTime

_Result = TypeVar("_Result")
_SESSIONS: weakref.WeakSet[Session] = weakref.WeakSet()


def _renew_locks() -> None:
    """A forked child has none of the threads that may have held them."""
    for session in _SESSIONS:
        session.lock = threading.RLock()


if sys.platform != "win32":
    os.register_at_fork(after_in_child=_renew_locks)


class Session:
    """Hold `lock` around every call that reads or changes values."""

    def __init__(self, setup: Setup, num_threads: int | None) -> None:
        self.lock = threading.RLock()
        _SESSIONS.add(self)
        self.subgraphs = setup.subgraphs
        self._setup = setup
        self._num_threads = num_threads
        self._blas: Any = None
        self._resized: list[dict[int, Shape]] = [{} for _ in setup.subgraphs]
        self._latest: dict[int, Allocation] = {}
        self._ready: dict[int, Executor] = {}
        """The entry subgraphs that have not been resized since their latest allocation."""
        self._recent = Recent[Allocation](lambda allocation: allocation.entry.nbytes)
        self._resizings: dict[int, Resizing] = {}
        self._lent: dict[int, dict[int, Array]] = {}
        """By subgraph, the arrays that stood in for the buffers of its inputs and outputs in its latest run."""
        self._watched: set[int] = set()
        """The subgraphs whose buffers are used from outside, and so must always hold the latest values."""
        self.plain_buffers: dict[int, Array] = {}
        """Of the main subgraph, those that `buffer` has given and would give again, with nothing else to be done."""
        self.plain_run: Callable[[], object] | None = None
        """What `invoke` would call for it. A model of microseconds would spend a third of its time in asking."""

    def graph(self, subgraph: int) -> Graph:
        """The subgraph as the file has it."""
        if not 0 <= subgraph < len(self.subgraphs):
            raise ValueError(f"Invalid subgraph index {subgraph}: the model has {len(self.subgraphs)} subgraphs")
        return self.subgraphs[subgraph]

    def stored(self, subgraph: int, index: int) -> Tensor:
        tensors = self.graph(subgraph).tensors
        if not 0 <= index < len(tensors):
            raise ValueError(f"Invalid tensor index {index}: subgraph {subgraph} has {len(tensors)} tensors")
        return tensors[index]

    def shape(self, subgraph: int, index: int) -> Shape:
        tensor, executor = self.stored(subgraph, index), self._executor(subgraph)
        if subgraph not in self._ready and index in self._resized[subgraph]:
            return self._resized[subgraph][index]
        if executor is None or tensor.is_constant:
            return tensor.shape
        value = executor.store.values[index]
        return executor.shapes.get(index, tensor.shape) if value is None or not tensor.type.is_native else value.shape

    def buffer(self, subgraph: int, index: int) -> Array | None:
        """The array that the subgraph reads the tensor from, if it has one at present.

        Use it only until the next invoke, unless the tensor is `expose`d.
        """
        if (executor := self._ready.get(subgraph)) is None:
            return None
        if subgraph in self._lent:
            self.watch(subgraph)
        store = executor.store
        if index in store.states:
            return store.states[index].on_host()
        buffer = store.buffers.get(index)
        if subgraph == 0 and buffer is not None and index in executor.shapes and _is_numeric_array(buffer):
            self.plain_buffers[index] = buffer
        return buffer

    def expose(self, subgraph: int, index: int) -> None:
        """Keep a variable tensor's buffer up to date from now on, at the cost of copies at every invoke on a GPU."""
        if (executor := self._executor(subgraph)) is not None and index in executor.store.states:
            executor.store.states[index].expose()

    def value(self, subgraph: int, index: int) -> Array | None:
        """What a tensor that is not constant in the file holds at present, if that is kept."""
        if (executor := self._executor(subgraph)) is None:
            return None
        store = executor.store
        return store.states[index].on_host() if index in store.states else store.values[index]

    def resize(self, subgraph: int, index: int, shape: Shape) -> None:
        if shape != self.shape(subgraph, index):
            self._ready.pop(subgraph, None)
            self._forget_plain()
            self._lent.pop(subgraph, None)
            self._resized[subgraph][index] = shape

    def allocate(self, subgraph: int) -> None:
        """As in LiteRT, nothing happens unless a shape has changed. Then variable tensors are reset."""
        if subgraph in self._ready:
            return
        tensors = self.subgraphs[subgraph].tensors
        shapes = {slot: shape for slot, shape in self._resized[subgraph].items() if shape != tensors[slot].shape}
        if subgraph not in self._resizings:
            require_runnable(self.subgraphs, subgraph, self._setup.custom_ops)
            self._resizings[subgraph] = Resizing(self._setup, subgraph)
        key = subgraph, self._resizings[subgraph].key(shapes)
        allocation = self._recent.get(key, lambda: self._new_allocation(subgraph, shapes))
        allocation.activate()
        self._latest[subgraph], self._ready[subgraph] = allocation, allocation.entry

    def invoke(self, subgraph: int) -> None:
        if subgraph in self._lent:
            self.watch(subgraph)
        executor = self._ready.get(subgraph)
        if executor is None or executor.uses_numpy:
            self._run(subgraph, Executor.run)
        else:
            executor.run()
            if subgraph == 0:
                self.plain_run = executor.only_run

    def bind(self, subgraph: int, inputs: Given, outputs: Given) -> Callable[[], None]:
        """A run of an allocated subgraph on the caller's memory. It keeps the shapes that the subgraph has now."""
        executor = self._ready[subgraph]
        run = executor.bind(inputs, outputs)
        return functools.partial(self._with_numpy_settings, run) if executor.uses_numpy else run

    def invoke_on(self, subgraph: int, inputs: dict[int, Array], wanted: Collection[int]) -> dict[int, Array] | None:
        """Run an allocated subgraph on the caller's arrays, into new ones. None if its own buffers must be used."""
        executor, graph = self._ready[subgraph], self.subgraphs[subgraph]
        slots = [*inputs, *wanted]
        if (
            subgraph in self._watched
            or self._setup.preserve
            or not len(slots) == len(set(slots)) == len(graph.inputs) + len(graph.outputs)
            or not all(slot in executor.shapes and _is_plain(graph.tensors[slot]) for slot in slots)
            or any(array.dtype != graph.tensors[slot].type.dtype for slot, array in inputs.items())
        ):
            return None
        self._lent.pop(subgraph, None)
        read = {slot: _lendable(array) for slot, array in inputs.items()}
        written = {slot: aligned_empty(executor.shapes[slot], graph.tensors[slot].type.dtype) for slot in wanted}
        self.bind(subgraph, *([(slot, State(array)) for slot, array in side.items()] for side in (read, written)))()
        self._lent[subgraph] = read | written
        self._forget_plain()
        return written

    def watch(self, subgraph: int) -> None:
        """Bring the subgraph's buffers up to date with `invoke_on`, and keep them so from now on."""
        self._watched.add(subgraph)
        for slot, array in self._lent.pop(subgraph, {}).items():
            self._ready[subgraph].store.buffers[slot][...] = array

    def profile(self, subgraph: int) -> list[KernelTime]:
        self.watch(subgraph)
        return self._run(subgraph, Executor.profile)

    def reset_variables(self) -> None:
        for allocation in self._latest.values():
            allocation.reset_variables()

    def _forget_plain(self) -> None:
        self.plain_buffers, self.plain_run = {}, None

    @without_collections()
    def _new_allocation(self, subgraph: int, shapes: dict[int, Shape]) -> Allocation:
        allocation = self._resizings[subgraph].allocation(shapes)
        if self._num_threads and allocation.entry.uses_numpy and self._blas is None:
            # Only now, since most models have no node on NumPy, and start sooner without it.
            blas = import_threadpoolctl().ThreadpoolController().select(user_api="blas")
            # Setting a limit costs as much as several small nodes.
            self._blas = blas if any(library["num_threads"] > self._num_threads for library in blas.info()) else None
        return allocation

    def _run(self, subgraph: int, how: Callable[[Executor], _Result]) -> _Result:
        executor = self._ready.get(subgraph)
        if executor is None:
            raise RuntimeError("Invoke called on model that is not ready. Call allocate_tensors() first")
        return self._with_numpy_settings(functools.partial(how, executor))

    def _with_numpy_settings(self, run: Callable[[], _Result]) -> _Result:
        bound = self._blas.limit(limits=self._num_threads) if self._blas else contextlib.nullcontext()
        with bound, np.errstate(all="ignore"):
            return run()

    def _executor(self, subgraph: int) -> Executor | None:
        if subgraph in self._latest:
            return self._latest[subgraph].entry
        called = (allocation.wiring.executors for allocation in self._latest.values())
        return next((executors[subgraph] for executors in called if subgraph in executors), None)


def _is_plain(tensor: Tensor) -> bool:
    return tensor.type.is_native and tensor.data is None and not tensor.is_variable


def _is_numeric_array(array: Array) -> bool:
    return array.ndim > 0 and not array.dtype.hasobject


def _lendable(array: Array) -> Array:
    """The array, or a copy if kernels cannot read it or its memory is another's, who may want to close it."""
    owner = array if array.base is None else array.base
    is_numpys = isinstance(owner, np.ndarray) and owner.flags.owndata
    return array if is_numpys and array.flags.c_contiguous and array.flags.aligned else array.copy()
