"""LiteRT's CompiledModel, over the interpreter's own session."""

from __future__ import annotations

import enum
import math
import os
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, NoReturn, Self

from delegate.errors import ModelError
from delegate.execution.evaluation import CustomFunction
from delegate.flatbuffer.reader import Content
from delegate.graph import Model, Signature, Tensor
from delegate.importing import without_collections
from delegate.runtime.allocation import Setup
from delegate.runtime.arguments import custom_functions, load_model, own_delegate, require_thread_count
from delegate.runtime.compiled_signature import CompiledSignature, Side
from delegate.runtime.session import Session
from delegate.runtime.tensor_buffer import TensorBuffer

if TYPE_CHECKING:
    from delegate.delegation.delegate import Delegate
    from delegate.delegation.report import Report

_PLACEHOLDER = "<placeholder signature>"
"""LiteRT's key for the main subgraph of a model that has no signature."""
_HOST_MEMORY = 1
"""LiteRT's number for that kind of buffer."""


class HardwareAccelerator(enum.IntFlag):
    """The kinds of device to choose from, with LiteRT's values."""

    CPU = 1
    GPU = 2
    NPU = 4


class CompiledModel:
    """Runs a model on TensorBuffers. Its methods and exception types are those of LiteRT's `CompiledModel`.

    Make one with `from_file` or `from_buffer`, which pass their keywords on to here. A signature is compiled when it
    first runs. One buffer may be given as an input and as an output, and is then updated in place.
    """

    def __init__(
        self,
        model: Model,
        hardware_accel: int | None = None,
        environment: Any = None,
        options: Any = None,
        *,
        delegate: Delegate | None = None,
        num_threads: int | None = None,
        custom_ops: Mapping[str, CustomFunction] | None = None,
    ) -> None:
        if options is not None:
            if hardware_accel is not None:
                raise ValueError("Pass either options or hardware_accel, not both.")
            hardware_accel = options.hardware_accelerators
            num_threads = num_threads or options.cpu_options.num_threads or None
        require_thread_count(num_threads)
        self.environment = environment
        """As it was given. All models of a process share their devices, so it has no effect."""
        self._delegate_session = _chosen(delegate, hardware_accel).apply(num_threads, "numpy")
        functions = custom_functions(custom_ops or {})
        setup = Setup(
            model.subgraphs,
            self._delegate_session,
            clustering=True,
            preserve=False,
            custom_ops=functions,
            origin=self._delegate_session.origin_of(model),
            lazy=True,
        )
        session, signatures = Session(setup, num_threads), model.signatures or {_PLACEHOLDER: _main_signature(model)}
        self._signatures = {key: CompiledSignature(session, key, signature) for key, signature in signatures.items()}
        self._by_index = dict(enumerate(self._signatures.values()))

    @classmethod
    def from_file(
        cls,
        model_path: str | os.PathLike[str],
        hardware_accel: int | None = None,
        environment: Any = None,
        options: Any = None,
        **keywords: Any,
    ) -> Self:
        """The keywords are `delegate`, `num_threads` and `custom_ops`. The file is mapped, and must not change."""
        return cls(load_for_compiling(model_path, None), hardware_accel, environment, options, **keywords)

    @classmethod
    def from_buffer(
        cls,
        model_data: Content,
        hardware_accel: int | None = None,
        environment: Any = None,
        options: Any = None,
        **keywords: Any,
    ) -> Self:
        """Like `from_file`. The data is not copied, and must not change."""
        return cls(load_for_compiling(None, model_data), hardware_accel, environment, options, **keywords)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        """Let go of the model and its programs. Buffers stay usable."""
        self._signatures, self._by_index = {}, {}

    def get_signature_list(self) -> dict[str, dict[str, list[str]]]:
        return {key: _names(signature) for key, signature in self._signatures.items()}

    def get_signature_by_index(self, index: int) -> dict[str, Any]:
        signature = self._at(index)
        return {"key": signature.key, **_names(signature)}

    def get_num_signatures(self) -> int:
        return len(self._signatures)

    def get_signature_index(self, key: str) -> int:
        """-1 if there is no such signature."""
        return list(self._signatures).index(key) if key in self._signatures else -1

    def get_input_tensor_details(self, signature_key: str) -> dict[str, Any]:
        return _details(self._named(signature_key), "input")

    def get_output_tensor_details(self, signature_key: str) -> dict[str, Any]:
        return _details(self._named(signature_key), "output")

    def get_input_buffer_requirements(self, input_index: int, signature_index: int = 0) -> dict[str, Any]:
        return _requirements(self._at(signature_index), "input", input_index)

    def get_output_buffer_requirements(self, output_index: int, signature_index: int = 0) -> dict[str, Any]:
        return _requirements(self._at(signature_index), "output", output_index)

    def is_fully_accelerated(self) -> bool:
        """Whether the delegate takes every node of every signature."""
        for signature in self._signatures.values():
            signature.allocate()
        return not self.report().refused

    def report(self) -> Report:
        """What the delegate did to the signatures that have been used so far."""
        return self._delegate_session.report()

    def create_input_buffer_by_name(self, signature_key: str, input_name: str) -> TensorBuffer:
        signature = self._named(signature_key)
        return signature.new_buffer(signature.port("input", input_name))

    def create_output_buffer_by_name(self, signature_key: str, output_name: str) -> TensorBuffer:
        signature = self._named(signature_key)
        return signature.new_buffer(signature.port("output", output_name))

    def create_input_buffers(self, signature_index: int) -> list[TensorBuffer]:
        signature = self._at(signature_index)
        return list(map(signature.new_buffer, signature.ports["input"]))

    def create_output_buffers(self, signature_index: int) -> list[TensorBuffer]:
        signature = self._at(signature_index)
        return list(map(signature.new_buffer, signature.ports["output"]))

    def resize_input_tensor(
        self, input_index: int, dims: Sequence[int], signature_index: int = 0, strict: bool = True
    ) -> None:
        """If `strict`, only sizes that are -1 in the shape signature may change. Create the buffers afterwards."""
        signature = self._at(signature_index)
        signature.resize(signature.port("input", input_index), list(dims), strict)

    def resize_input_tensor_by_name(
        self, signature_key: str, input_name: str, dims: Sequence[int], strict: bool = True
    ) -> None:
        try:
            signature = self._named(signature_key)
            port = signature.port("input", input_name)
        except RuntimeError as error:
            raise ValueError(str(error)) from None
        signature.resize(port, list(dims), strict)

    def run_by_name(
        self, signature_key: str, input_map: Mapping[str, TensorBuffer], output_map: Mapping[str, TensorBuffer]
    ) -> None:
        """Names that the signature does not have are ignored."""
        self._named(signature_key).run(dict(input_map), dict(output_map))

    def run_by_index(
        self, signature_index: int, input_buffers: Sequence[TensorBuffer], output_buffers: Sequence[TensorBuffer]
    ) -> None:
        self._at(signature_index).run(list(input_buffers), list(output_buffers))

    def _named(self, key: str) -> CompiledSignature:
        return self._signatures.get(key) or self._missing(key)

    def _at(self, index: int) -> CompiledSignature:
        return self._by_index.get(index) or self._missing(index)

    def _missing(self, which: str | int) -> NoReturn:
        if not self._signatures:
            raise RuntimeError("The model has been closed")
        raise RuntimeError(f"The model has no signature {which!r}: its signatures are {list(self._signatures)}")


def load_for_compiling(path: str | os.PathLike[str] | None, content: Any) -> Model:
    try:
        return load_model(path, content)
    except ModelError as error:
        raise RuntimeError(f"Failed to load the model: {error}") from error


def _chosen(given: Delegate | None, hardware: int | None) -> Delegate:
    with without_collections():
        from delegate.delegation.delegate import Delegate

    if given is not None:
        if (found := own_delegate(given)) is None:
            raise ValueError("delegate must be made by delegate.OpenCLDelegate(...) or delegate.load_delegate(...)")
        return found
    cpu, gpu = HardwareAccelerator.CPU, HardwareAccelerator.GPU
    kinds = cpu | gpu if hardware is None else HardwareAccelerator(int(hardware)) & (cpu | gpu)
    if not kinds:
        raise RuntimeError("hardware_accel must include CPU or GPU: there is no other kind of device")
    return Delegate() if kinds == cpu | gpu else Delegate(device="cpu" if kinds == cpu else "gpu")


def _main_signature(model: Model) -> Signature:
    """Tensors go by their own names, with the position added where those are not distinct."""
    sides: list[dict[str, Tensor]] = [{}, {}]
    for named, tensors in zip(sides, (model.subgraphs[0].inputs, model.subgraphs[0].outputs), strict=True):
        for position, tensor in enumerate(tensors):
            name = tensor.name
            while name in named:
                name += f":{position}"
            named[name] = tensor
    return Signature(0, *sides)


def _names(signature: CompiledSignature) -> dict[str, list[str]]:
    return {"inputs": signature.names("input"), "outputs": signature.names("output")}


def _details(signature: CompiledSignature, side: Side) -> dict[str, Any]:
    return {
        port.name: {
            "name": port.tensor.name,
            "index": port.slot,
            "dtype": port.tensor.type.name.lower(),
            "shape": list(signature.shape(port)),
        }
        for port in signature.ports[side]
    }


def _requirements(signature: CompiledSignature, side: Side, position: int) -> dict[str, Any]:
    port = signature.port(side, position)
    return {"buffer_size": math.prod(signature.shape(port)) * port.dtype.itemsize, "supported_types": [_HOST_MEMORY]}
