"""The `CompiledModel` that a redirected import gives."""

from __future__ import annotations

import functools
import importlib
import math
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, ClassVar, Self

from delegate.delegation.delegate import Delegate
from delegate.delegation.options import Options
from delegate.graph import Array, Model
from delegate.redirect.handover import Candidate, Handover, NotForUsError, has_state
from delegate.redirect.settings import thread_count
from delegate.runtime.compiled_model import CompiledModel, HardwareAccelerator, load_for_compiling
from delegate.runtime.tensor_buffer import TensorBuffer

_Action = Callable[[Any], Any]


def _forwarded(name: str, is_resize: bool = False) -> Any:
    @functools.wraps(getattr(CompiledModel, name))
    def method(self: RedirectedCompiledModel, /, *arguments: Any, **keywords: Any) -> Any:
        def action(engine: Any) -> Any:
            return getattr(engine, name)(*arguments, **keywords)

        result = self._call(action)
        if is_resize and self._handover.candidates:
            # Only the latest of equal calls counts, so a program that resizes for each run does not grow this.
            key = repr((name, arguments, keywords))
            self._resizes.pop(key, None)
            self._resizes[key] = action
        return result

    return method


class RedirectedCompiledModel(CompiledModel):
    """Passes each call to a compiled model of ours, or to LiteRT's once ours has failed. See `handover`."""

    original: ClassVar[Any] = None
    """The class that this one replaces, if LiteRT is installed."""

    def __init__(
        self, path: object, load: Callable[[], Model], make_theirs: _Action, arguments: dict[str, Any]
    ) -> None:
        self._resizes: dict[str, _Action] = {}
        self._has_state = self._has_run = False
        candidates = (
            [Candidate("ai_edge_litert", functools.partial(make_theirs, self.original))] if self.original else []
        )
        self._handover = Handover(path, candidates)
        self._handover.start(lambda: self._make_ours(load, **arguments))

    @classmethod
    def from_file(
        cls, model_path: Any, hardware_accel: Any = None, environment: Any = None, options: Any = None, **keywords: Any
    ) -> Self:
        path = os.fspath(Path(model_path).absolute())  # LiteRT may open it after the program has changed its folder.
        arguments = {"hardware_accel": hardware_accel, "environment": environment, "options": options, **keywords}
        load = functools.partial(load_for_compiling, path, None)
        return cls(model_path, load, lambda original: original.from_file(path, **arguments), arguments)

    @classmethod
    def from_buffer(
        cls, model_data: Any, hardware_accel: Any = None, environment: Any = None, options: Any = None, **keywords: Any
    ) -> Self:
        arguments = {"hardware_accel": hardware_accel, "environment": environment, "options": options, **keywords}
        load = functools.partial(load_for_compiling, None, model_data)
        return cls(None, load, lambda original: original.from_buffer(model_data, **arguments), arguments)

    get_signature_list = _forwarded("get_signature_list")
    get_signature_by_index = _forwarded("get_signature_by_index")
    get_num_signatures = _forwarded("get_num_signatures")
    get_signature_index = _forwarded("get_signature_index")
    get_input_tensor_details = _forwarded("get_input_tensor_details")
    get_output_tensor_details = _forwarded("get_output_tensor_details")
    get_input_buffer_requirements = _forwarded("get_input_buffer_requirements")
    get_output_buffer_requirements = _forwarded("get_output_buffer_requirements")
    is_fully_accelerated = _forwarded("is_fully_accelerated")
    create_input_buffer_by_name = _forwarded("create_input_buffer_by_name")
    create_output_buffer_by_name = _forwarded("create_output_buffer_by_name")
    create_input_buffers = _forwarded("create_input_buffers")
    create_output_buffers = _forwarded("create_output_buffers")
    resize_input_tensor = _forwarded("resize_input_tensor", is_resize=True)
    resize_input_tensor_by_name = _forwarded("resize_input_tensor_by_name", is_resize=True)

    @functools.cached_property
    def environment(self) -> Any:
        """A program may pass it on to a model that LiteRT runs, so there is one even if none was given."""
        litert = importlib.import_module("ai_edge_litert.compiled_model")
        return self._handover.engine.environment or litert.Environment.create()

    def close(self) -> None:
        self._handover.candidates = []
        self._handover.engine.close()

    def report(self) -> Any:
        """None if the model was left to LiteRT."""
        return self._handover.engine.report() if self._handover.is_ours else None

    def run_by_name(self, signature_key: str, input_map: Mapping[str, Any], output_map: Mapping[str, Any]) -> None:
        def run(engine: Any) -> None:
            if _are_its_own(engine, (*input_map.values(), *output_map.values())):
                engine.run_by_name(signature_key, input_map, output_map)
            else:
                _run_on_copies(engine, signature_key, input_map, output_map)

        self._call(run)
        self._has_run = True

    def run_by_index(self, signature_index: int, input_buffers: Sequence[Any], output_buffers: Sequence[Any]) -> None:
        def run(engine: Any) -> None:
            if _are_its_own(engine, (*input_buffers, *output_buffers)):
                engine.run_by_index(signature_index, input_buffers, output_buffers)
            else:
                names = engine.get_signature_by_index(signature_index)
                inputs = dict(zip(names["inputs"], input_buffers, strict=True))
                _run_on_copies(engine, names["key"], inputs, dict(zip(names["outputs"], output_buffers, strict=True)))

        self._call(run)
        self._has_run = True

    def _call(self, action: _Action) -> Any:
        try:
            return action(self._handover.engine)
        except Exception as error:
            if self._has_state and self._has_run:
                raise
            return self._handover.recover(error, self._replay, action)

    def _replay(self, engine: Any) -> None:
        for resize in self._resizes.values():
            resize(engine)

    def _make_ours(self, load: Callable[[], Model], **arguments: Any) -> CompiledModel:
        options = arguments["options"]
        hardware = (arguments["hardware_accel"] if options is None else options.hardware_accelerators) or 0
        if self.original and hardware & HardwareAccelerator.NPU:
            raise NotForUsError("the program asks for an NPU")
        if self.original and options and getattr(options.cpu_options.kernel_mode, "name", None) == "REFERENCE":
            raise NotForUsError("the program asks for the reference kernels")
        # CPU is LiteRT's default, so it does not overrule the user's choice of device, or ours.
        needs_gpu = hardware == HardwareAccelerator.GPU and Options().device == "auto"
        own: dict[str, Any] = {
            "delegate": Delegate(device="gpu") if needs_gpu else Delegate(),
            "num_threads": thread_count((options and options.cpu_options.num_threads) or None),
        }
        engine = CompiledModel(model := load(), **own | arguments)
        has_device = engine.report().device is not None
        self._handover.require_better_than_theirs(model, has_device, arguments.get("custom_ops") or ())
        self._has_state = has_state(model)
        return engine


def _are_its_own(engine: Any, buffers: Iterable[Any]) -> bool:
    """Our buffers and LiteRT's each work only in their own runtime."""
    is_ours = isinstance(engine, CompiledModel)
    return all(isinstance(buffer, TensorBuffer) == is_ours for buffer in buffers)


def _run_on_copies(engine: Any, key: str, inputs: Mapping[str, Any], outputs: Mapping[str, Any]) -> None:
    def usable(buffer: Any, name: str, create: Callable[[str, str], Any]) -> Any:
        if _are_its_own(engine, [buffer]):
            return buffer
        if isinstance(engine, CompiledModel):
            return TensorBuffer.create_from_host_memory(_values(buffer))
        copy = create(key, name)  # What LiteRT makes of host memory is flat, and fits no tensor of another rank.
        copy.write(_values(buffer))
        return copy

    read = {name: usable(buffer, name, engine.create_input_buffer_by_name) for name, buffer in inputs.items()}
    written = {name: usable(buffer, name, engine.create_output_buffer_by_name) for name, buffer in outputs.items()}
    engine.run_by_name(key, read, written)
    for name, buffer in outputs.items():
        if written[name] is not buffer:
            buffer.write(_values(written[name]))


def _values(buffer: Any) -> Array:
    details = buffer.get_tensor_details()
    values: Array = buffer.read(math.prod(details["shape"]), details["dtype"])
    return values.reshape(details["shape"])
