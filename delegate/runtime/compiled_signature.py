"""One signature of a CompiledModel: its tensors, and its runs on the sets of buffers that it has met."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np

from delegate.alignment import lazy_zeros
from delegate.graph import Graph, Shape, Signature, Tensor
from delegate.recent import Recent
from delegate.runtime import access
from delegate.runtime.session import Session
from delegate.runtime.tensor_buffer import TensorBuffer
from delegate.state import State

Side: TypeAlias = Literal["input", "output"]
Buffers: TypeAlias = list[TensorBuffer] | dict[str, TensorBuffer]


class Port(NamedTuple):
    """An input or an output. `slot` is its tensor's index."""

    side: Side
    name: str
    slot: int
    tensor: Tensor

    @property
    def dtype(self) -> np.dtype[Any]:
        if not self.tensor.type.is_native:
            raise RuntimeError(f"No buffer can hold {self}, of type {self.tensor.type.name}. Use delegate.Interpreter")
        return self.tensor.type.dtype

    def __str__(self) -> str:
        return f"the {self.side} {self.name!r}"


class _Latest(NamedTuple):
    inputs: Buffers
    outputs: Buffers
    run: Callable[[], None]


class CompiledSignature:
    def __init__(self, session: Session, key: str, signature: Signature) -> None:
        self.key, self._session, self._subgraph = key, session, signature.subgraph
        graph = session.graph(signature.subgraph)
        self.ports = {
            "input": _ports("input", signature.inputs, graph.inputs, graph),
            "output": _ports("output", signature.outputs, graph.outputs, graph),
        }
        self._runs = Recent[Callable[[], None]]()
        self._latest: _Latest | None = None

    def port(self, side: Side, which: str | int) -> Port:
        """By its name or its position."""
        for position, port in enumerate(self.ports[side]):
            if which in (position, port.name):
                return port
        raise RuntimeError(f"The signature {self.key!r} has no {side} {which!r}: its {side}s are {self.names(side)}")

    def names(self, side: Side) -> list[str]:
        return [port.name for port in self.ports[side]]

    def allocate(self) -> None:
        """Infer shapes and partition. Nothing is compiled."""
        with self._session.lock:
            self._session.allocate(self._subgraph)

    def shape(self, port: Port) -> Shape:
        with self._session.lock:
            if port.side == "output":
                self.allocate()
            return self._session.shape(self._subgraph, port.slot)

    def new_buffer(self, port: Port) -> TensorBuffer:
        shape = self.shape(port)
        try:
            return TensorBuffer(State(lazy_zeros(shape, port.dtype)), shape)
        except (MemoryError, ValueError) as error:
            raise RuntimeError(f"A buffer of shape {list(shape)} for {port} cannot be allocated: {error}") from error

    def resize(self, port: Port, shape: Sequence[int], strict: bool) -> None:
        with self._session.lock:
            access.resize(self._session, self._subgraph, port.slot, shape, strict)
            self.forget_buffers()

    def run(self, inputs: Buffers, outputs: Buffers) -> None:
        """The caller must not change the two collections afterwards."""
        with self._session.lock:
            # Comparing two lists or dictionaries takes far less time than any loop over them in Python.
            latest = self._latest
            if latest is None or inputs != latest.inputs or outputs != latest.outputs:
                read, written = self._in_order("input", inputs), self._in_order("output", outputs)
                run = self._runs.get((*map(id, read), *map(id, written)), lambda: self._bound(read, written))
                self._latest = latest = _Latest(inputs, outputs, run)
            latest.run()

    def forget_buffers(self) -> None:
        """A buffer calls this when it dies, so no run keeps its memory, and its `id` is never taken for another's."""
        self._runs, self._latest = Recent(), None

    def _in_order(self, side: Side, given: Buffers) -> list[TensorBuffer]:
        ports = self.ports[side]
        if isinstance(given, list):
            if len(given) != len(ports):
                raise RuntimeError(f"The signature {self.key!r} has {len(ports)} {side}s, but got {len(given)} buffers")
            return given
        try:
            return [given[port.name] for port in ports]
        except KeyError as error:
            raise RuntimeError(f"No buffer was given for the {side} {error} of the signature {self.key!r}") from None

    def _bound(self, read: list[TensorBuffer], written: list[TensorBuffer]) -> Callable[[], None]:
        inputs, outputs = self._borrowed("input", read), self._borrowed("output", written)
        for port, state in inputs:
            if _resizes(port.tensor, state.array.shape):
                self._session.resize(self._subgraph, port.slot, state.array.shape)
            if math.prod(shape := self.shape(port)) != state.array.size:
                raise RuntimeError(f"The buffer for {port} has shape {list(state.array.shape)}, not {list(shape)}")
        self.allocate()
        given = ([(port.slot, state) for port, state in side] for side in (inputs, outputs))
        return self._session.bind(self._subgraph, *given)

    def _borrowed(self, side: Side, buffers: list[TensorBuffer]) -> list[tuple[Port, State]]:
        found = []
        for port, buffer in zip(self.ports[side], buffers, strict=True):
            if not isinstance(buffer, TensorBuffer):
                raise ValueError(f"Expected a delegate.TensorBuffer for {port}, not {type(buffer).__name__}")
            state = buffer.lend(self)
            if state.array.dtype != port.dtype:
                raise RuntimeError(f"The buffer for {port} holds {state.array.dtype}, not {port.dtype}")
            if side == "output" and not state.array.flags.writeable:
                raise RuntimeError(f"The buffer for {port} is read-only")
            found.append((port, state))
        return found


def _ports(side: Side, named: Mapping[str, Tensor], listed: list[Tensor], graph: Graph) -> list[Port]:
    """As in LiteRT, they come in the subgraph's order, whatever the signature's is."""
    slots, unplaced, ports = graph.tensor_indices(), dict(named), []
    for tensor in (*listed, *named.values()):
        if (name := next((name for name, found in unplaced.items() if found is tensor), None)) is not None:
            ports.append(Port(side, name, slots[tensor], unplaced.pop(name)))
    return ports


def _resizes(tensor: Tensor, shape: Shape) -> bool:
    """As in LiteRT, the sizes that the model leaves open follow the buffer."""
    allowed = tensor.shape_signature or ()
    fits = len(allowed) == len(shape) and all(fixed in (-1, size) for fixed, size in zip(allowed, shape, strict=True))
    return fits and -1 in allowed
