"""What runs the signatures of a .tflite model for the decoder."""

from __future__ import annotations

import functools
from collections.abc import Callable, Container, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

import numpy as np

from delegate.alignment import aligned_zeros
from delegate.flatbuffer import read_model
from delegate.graph import Array, Model, Shape
from delegate.language.repair import repair_boolean_masks
from delegate.runtime.compiled_model import CompiledModel
from delegate.runtime.tensor_buffer import TensorBuffer

if TYPE_CHECKING:
    from delegate.delegation.delegate import Delegate


class Ports(NamedTuple):
    """The shapes of a signature's inputs, and the names of its outputs."""

    inputs: dict[str, Shape]
    outputs: list[str]

    @property
    def state(self) -> dict[str, Shape]:
        """The inputs that come out again, such as the KV cache."""
        return {name: shape for name, shape in self.inputs.items() if name in self.outputs}


class Call(NamedTuple):
    """`run` runs a signature on what `inputs` then hold, and fills `outputs`. Neither includes the state."""

    inputs: dict[str, Array]
    outputs: dict[str, Array]
    run: Callable[[], None]


class Backend(Protocol):
    signatures: dict[str, Ports]

    def bind(self, key: str) -> Call:
        """The state begins as zeros, and all signatures share it."""


class CompiledBackend:
    """Gives a `CompiledModel` each state buffer as both input and output, so that it is updated in place."""

    def __init__(self, content: memoryview, delegate: Delegate, num_threads: int | None) -> None:
        model = read_model(content)
        repair_boolean_masks(model)
        self.signatures = signature_ports(model)
        self.compiled = CompiledModel(model, delegate=delegate, num_threads=num_threads)
        self._state: dict[str, TensorBuffer] = {}

    def bind(self, key: str) -> Call:
        compiled, names = self.compiled, self.signatures[key].state
        for name in names.keys() - self._state.keys():
            self._state[name] = compiled.create_input_buffer_by_name(key, name)
        inputs = zeroed_arrays(compiled.get_input_tensor_details(key), without=names)
        outputs = zeroed_arrays(compiled.get_output_tensor_details(key), without=names)
        state = {name: self._state[name] for name in names}
        buffers = (state | _shared_buffers(arrays) for arrays in (inputs, outputs))
        return Call(inputs, outputs, functools.partial(compiled.run_by_name, key, *buffers))


def signature_ports(model: Model) -> dict[str, Ports]:
    return {
        key: Ports({name: tensor.shape for name, tensor in signature.inputs.items()}, list(signature.outputs))
        for key, signature in model.signatures.items()
    }


def zeroed_arrays(details: Mapping[str, Mapping[str, Any]], without: Container[str] = ()) -> dict[str, Array]:
    """An array for each tensor, from the details that LiteRT's API gives of it."""
    return {
        name: aligned_zeros(tuple(map(int, each["shape"])), np.dtype(each["dtype"]))
        for name, each in details.items()
        if name not in without
    }


def _shared_buffers(arrays: Mapping[str, Array]) -> dict[str, TensorBuffer]:
    return {name: TensorBuffer.create_from_host_memory(array) for name, array in arrays.items()}
