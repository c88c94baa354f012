"""The `Interpreter` that a redirected import gives."""

from __future__ import annotations

import contextlib
import enum
import functools
import importlib
import inspect
import os
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, ClassVar

from numpy.typing import ArrayLike

from delegate import api
from delegate.graph import Array
from delegate.redirect.handover import Candidate, Handover, NotForUsError, has_state
from delegate.redirect.packages import INTERPRETER_MODULES, is_installed, original_of
from delegate.redirect.settings import thread_count
from delegate.runtime import Interpreter, OpResolverType, SignatureRunner
from delegate.runtime.arguments import own_delegate

_PARAMETERS = list(inspect.signature(Interpreter).parameters)
_RESOLVER = "experimental_op_resolver_type"
_PRESERVE = "experimental_preserve_all_tensors"
_LITERTS_OWN = ("_interpreter", "_delegates", "_signature_defs", "_native_handle")
"""Private in LiteRT, and reached into by some programs. They exist only in the real interpreter."""


class _Driver:
    """Makes a program's calls, and knows enough of them to bring another engine to the same state."""

    def __init__(self, original: type | None, arguments: dict[str, Any], registerers: Sequence[object]) -> None:
        path = arguments.get("model_path")
        if path and isinstance(path, str | os.PathLike):
            # Another engine may open it after the program has changed its folder.
            arguments["model_path"] = os.fspath(Path(path).absolute())
        self._arguments, self._registerers = arguments, registerers
        self._has_state, self._runs = False, 0
        self.has_results = False
        """Whether the outputs come from an invoke on the present inputs."""
        self.handover = Handover(path, self._candidates(original))
        self.handover.start(self._make_ours)

    def call(self, action: Callable[[Any], Any]) -> Any:
        try:
            return action(self.handover.engine)
        except Exception as error:
            return self._recover(error, action)

    def run(self, action: Callable[[Any], Any], is_invoke: bool) -> Any:
        result = self.call(action)
        self._runs, self.has_results = self._runs + 1, is_invoke
        return result

    def read(self, action: Callable[[Any], Any]) -> Any:
        """LiteRT lets a program read any tensor whose memory has not been reused, as BirdNET does its embeddings."""
        try:
            return action(self.handover.engine)
        except Exception as error:
            if self._runs and not self.has_results:
                raise  # The inputs that gave the tensor its value are gone.
            if self.handover.is_ours and not self._arguments.get(_PRESERVE) and self._can_replay():
                with contextlib.suppress(Exception):
                    self._replay(engine := self._make_ours(**{_PRESERVE: True}))
                    result = action(engine)
                    self.handover.engine, self._arguments[_PRESERVE] = engine, True
                    return result
            return self._recover(error, action)

    def _recover(self, error: Exception, action: Callable[[Any], Any]) -> Any:
        if not self._can_replay():
            raise error
        return self.handover.recover(error, self._replay, action)

    def _can_replay(self) -> bool:
        """Only the latest invoke can be repeated, which for a model with state must also be the first."""
        return not self._has_state or self._runs == 0 or (self._runs == 1 and self.has_results)

    def _replay(self, engine: Any) -> None:
        """Give a new engine the present one's input shapes, input values and results."""
        current, values = self.handover.engine, {}
        inputs = current.get_input_details()
        for wanted, found in zip(inputs, engine.get_input_details(), strict=True):
            if list(wanted["shape"]) != list(found["shape"]):
                engine.resize_tensor_input(wanted["index"], wanted["shape"])
            with contextlib.suppress(ValueError):  # It has none until it is allocated.
                values[wanted["index"]] = current.get_tensor(wanted["index"])
        if values or not inputs:
            engine.allocate_tensors()
        for index, value in values.items():
            engine.set_tensor(index, value)
        if self.has_results:
            engine.invoke()

    def _make_ours(self, **changes: Any) -> Interpreter:
        arguments = self._arguments | changes
        resolver = getattr(arguments.get(_RESOLVER), "name", None)
        if self.handover.candidates:
            if any(own_delegate(given) is None for given in arguments.get("experimental_delegates") or ()):
                raise NotForUsError("the program gives it another delegate")
            if self._registerers:
                raise NotForUsError("the program gives it kernels of its own")
            if resolver == "BUILTIN_REF":
                raise NotForUsError("the program asks for the reference kernels")
        if resolver == "BUILTIN_WITHOUT_DEFAULT_DELEGATES":
            del arguments[_RESOLVER]  # Programs ask for this to avoid XNNPACK, not to run on NumPy.
        arguments["num_threads"] = thread_count(arguments.get("num_threads"))
        engine = Interpreter(**arguments)
        has_device = getattr(engine.report(), "device", None) is not None
        self.handover.require_better_than_theirs(engine._model, has_device, arguments.get("custom_ops") or ())
        self._has_state = has_state(engine._model)
        return engine

    def _candidates(self, original: type | None) -> list[Candidate]:
        """Where the program's first choice is not installed, it would have gone on to import one that is."""
        modules = [original.__module__] if original else _installed_modules()
        make = functools.partial(_make_theirs, original, dict(self._arguments), self._registerers)
        return [Candidate(module.partition(".")[0], functools.partial(make, module)) for module in modules]


def _installed_modules() -> list[str]:
    return [module for package, module in INTERPRETER_MODULES.items() if is_installed(package)]


def _make_theirs(original: type | None, arguments: dict[str, Any], registerers: Sequence[object], name: str) -> Any:
    module = importlib.import_module(name)
    if isinstance(resolver := arguments.get(_RESOLVER), enum.Enum) and resolver.name in OpResolverType.__members__:
        arguments = arguments | {_RESOLVER: module.OpResolverType[resolver.name]}
    if registerers:
        return module.InterpreterWithCustomOps(registerers, **arguments)
    return (original or original_of(module.Interpreter))(**arguments)


def _forwarded(name: str, changes_inputs: bool = False) -> Any:
    @functools.wraps(getattr(Interpreter, name))
    def method(self: RedirectedInterpreter, /, *arguments: Any, **keywords: Any) -> Any:
        result = self._driver.call(lambda engine: getattr(engine, name)(*arguments, **keywords))
        if changes_inputs:
            self._driver.has_results = False
        return result

    return method


class RedirectedInterpreter(Interpreter):
    """Passes each call to an interpreter of ours, or to the real package's once ours has failed. See `handover`."""

    original: ClassVar[type | None] = None
    """The class that this one replaces, if its package is installed."""

    @functools.wraps(Interpreter.__init__)  # type: ignore[misc]  # For programs that inspect the signature.
    def __init__(self, *arguments: Any, **keywords: Any) -> None:
        named = dict(**dict(zip(_PARAMETERS[: len(arguments)], arguments, strict=True)), **keywords)
        self._compresses_zero_points = named.get("experimental_compress_quantization_zero_points", False)
        # As in LiteRT, a subclass names its registerers in this attribute.
        self._driver = _Driver(self.original, named, getattr(self, "_custom_op_registerers", ()))

    allocate_tensors = _forwarded("allocate_tensors")
    resize_tensor_input = _forwarded("resize_tensor_input", changes_inputs=True)
    set_tensor = _forwarded("set_tensor", changes_inputs=True)
    reset_all_variables = _forwarded("reset_all_variables", changes_inputs=True)
    num_subgraphs = _forwarded("num_subgraphs")
    get_input_details = _forwarded("get_input_details")
    get_output_details = _forwarded("get_output_details")
    get_tensor_details = _forwarded("get_tensor_details")
    get_signature_list = _forwarded("get_signature_list")
    _get_full_signature_list = _forwarded("_get_full_signature_list")
    _get_tensor_details = _forwarded("_get_tensor_details")
    _get_op_details = _forwarded("_get_op_details")
    _get_ops_details = _forwarded("_get_ops_details")

    def invoke(self) -> None:
        self._driver.run(lambda engine: engine.invoke(), is_invoke=True)

    def get_tensor(self, tensor_index: int, *arguments: Any, **keywords: Any) -> Any:
        return self._driver.read(lambda engine: engine.get_tensor(tensor_index, *arguments, **keywords))

    def tensor(self, tensor_index: int) -> Callable[[], Array]:
        driver = self._driver

        def view() -> Array:
            array: Array = driver.read(lambda engine: engine.tensor(tensor_index)())
            if driver.handover.is_ours and tensor_index in driver.handover.engine._inputs:
                driver.has_results = False  # The program may write to it.
            return array

        return view

    def get_signature_runner(self, signature_key: str | None = None) -> SignatureRunner:
        return RedirectedRunner(self, signature_key)

    def profile(self) -> Any:
        if not self._driver.handover.is_ours:
            raise RuntimeError("there is no profile, since the model was left to the real package")
        return self._driver.run(Interpreter.profile, is_invoke=True)

    def report(self) -> Any:
        """None if the model was left to the real package."""
        return self._driver.handover.engine.report() if self._driver.handover.is_ours else None

    def __getattr__(self, name: str) -> Any:
        is_theirs = name in _LITERTS_OWN or (
            self.original and not name.startswith("__") and name in vars(self.original)
        )
        if not is_theirs or "_driver" not in vars(self):
            raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")
        return self._driver.call(lambda engine: getattr(engine, name))


class RedirectedInterpreterWithCustomOps(RedirectedInterpreter):
    def __init__(self, custom_op_registerers: Sequence[object] | None = None, **keywords: Any) -> None:
        self._custom_op_registerers = custom_op_registerers or []
        super().__init__(**keywords)


class RedirectedRunner(SignatureRunner):
    """A signature of whichever engine has the model when it is called."""

    def __init__(self, interpreter: RedirectedInterpreter, signature_key: str | None = None) -> None:
        self._driver = interpreter._driver
        self._runner_of = functools.lru_cache(maxsize=1)(lambda engine: engine.get_signature_runner(signature_key))
        self._driver.call(self._runner_of)

    def __call__(self, /, **inputs: ArrayLike) -> Any:
        return self._driver.run(lambda engine: self._runner_of(engine)(**inputs), is_invoke=False)

    def get_input_details(self) -> Any:
        return self._driver.call(lambda engine: self._runner_of(engine).get_input_details())

    def get_output_details(self) -> Any:
        return self._driver.call(lambda engine: self._runner_of(engine).get_output_details())


def load_delegate(library: str | os.PathLike[str], options: Mapping[str, object] | None = None) -> Any:
    """For a package that is not installed. Another vendor's library needs one that is."""
    return (_first_installed() or api).load_delegate(library, options)


def _first_installed() -> Any:
    return next(map(importlib.import_module, _installed_modules()), None)


class Delegate:
    """LiteRT's class of this name, whose objects are those of `load_delegate`."""

    def __new__(cls, library: str | os.PathLike[str], options: Mapping[str, object] | None = None) -> Any:
        return (_first_installed() or api).Delegate(library, options)
