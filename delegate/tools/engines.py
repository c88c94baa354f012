"""Our interpreter and LiteRT's behind one interface: a function from named arrays to named arrays."""

from __future__ import annotations

import functools
import importlib
import logging
from collections.abc import Callable, Mapping
from typing import Any, Literal, TypeAlias, TypeVar

from delegate.api import OpenCLDelegate
from delegate.delegation.delegate import Delegate
from delegate.delegation.options import Options
from delegate.delegation.report import Report
from delegate.errors import PreparationError
from delegate.graph import Array
from delegate.redirect.packages import is_installed, original_of
from delegate.runtime import Interpreter, OpResolverType
from delegate.tools.loading import LoadedModel

Arrays: TypeAlias = dict[str, Array]
Peer: TypeAlias = Literal["numpy", "litert", "xnnpack"]
"""What to compare the delegate with: our NumPy executor, LiteRT's reference kernels, or LiteRT with XNNPACK."""
Reference: TypeAlias = Literal["numpy", "litert"]

_Answer = TypeVar("_Answer")
_logger = logging.getLogger(__name__)


def has_litert() -> bool:
    return is_installed("ai_edge_litert")


def on_reference(against: Reference | None, compute: Callable[[Reference], _Answer]) -> tuple[Reference, _Answer]:
    """By default that is LiteRT's reference kernels, where they are installed and can run the model, or else NumPy."""
    if against is None and has_litert():
        try:
            return "litert", compute("litert")
        except (ValueError, RuntimeError) as error:
            _logger.warning("Comparing with NumPy, since LiteRT's reference kernels fail: %s", error)
    return against or "numpy", compute(against or "numpy")


class Engine:
    """An interpreter for the model. `kind` is our interpreter's delegate or its options, or names a `Peer`.

    Further keywords go to the interpreter.
    """

    def __init__(
        self, loaded: LoadedModel, kind: Options | Delegate | Peer, num_threads: int | None = None, **keywords: Any
    ) -> None:
        self._loaded = loaded
        self._open = functools.partial(_interpreter, kind, num_threads=num_threads, **loaded.source, **keywords)
        self.interpreter = self._open()
        self._is_fresh = True

    def forget_state(self) -> None:
        """No call of an interpreter resets resource variables, so a model with state gets a new one."""
        if not self._is_fresh and self._loaded.has_state:
            self.interpreter, self._is_fresh = self._open(), True

    def bind(self, feed: Mapping[str, Array]) -> Callable[[], Arrays]:
        """A function that sets the inputs to the arrays in `feed`, invokes, and returns copies of the outputs.

        The main subgraph is allocated here, for the feed's shapes. A signature is allocated by its first call.
        """
        self._is_fresh = False
        try:
            run = self._bind(feed)
        except PreparationError as error:
            raise _with_advice(error, self._loaded, feed) from error

        def call() -> Arrays:
            try:
                return run()
            except PreparationError as error:
                raise _with_advice(error, self._loaded, feed) from error

        return call

    def _bind(self, feed: Mapping[str, Array]) -> Callable[[], Arrays]:
        loaded, interpreter = self._loaded, self.interpreter
        if loaded.signature is not None:
            runner = interpreter.get_signature_runner(loaded.signature)
            return lambda: dict(runner(**feed))
        indices = loaded.model.subgraphs[0].tensor_indices()
        inputs = [(indices[tensor], feed[name]) for name, tensor in loaded.inputs.items()]
        outputs = {name: indices[tensor] for name, tensor in loaded.outputs.items()}
        for detail, (index, array) in zip(interpreter.get_input_details(), inputs, strict=True):
            if tuple(detail["shape"]) != array.shape:
                interpreter.resize_tensor_input(index, array.shape)
        interpreter.allocate_tensors()

        def call() -> Arrays:
            for index, array in inputs:
                interpreter.set_tensor(index, array)
            interpreter.invoke()
            return {name: interpreter.get_tensor(index) for name, index in outputs.items()}

        return call

    def report(self) -> Report:
        """What the delegate took and refused. Only for an engine that was made with `Options`."""
        report: Report = self.interpreter.report()
        return report


def _with_advice(error: PreparationError, loaded: LoadedModel, feed: Mapping[str, Array]) -> PreparationError:
    """Where an input's sizes are open, the likely cause is that the model cannot take those that it got."""
    suspects = []
    for name, tensor in loaded.inputs.items():
        shape, stated = feed[name].shape, tensor.shape_signature or tensor.shape
        # Old converters store sizes of 1 without marking them as open.
        is_open = -1 in stated[1:] or stated == (-1,) or (tensor.rank > 1 and tensor.size == 1)
        if is_open or shape != tensor.shape:
            kind = "the file's placeholder " if shape == tensor.shape else ""
            sizes = ",".join("N" if size == -1 or set(stated) == {1} else str(size) for size in stated)
            suspects.append(f"Input {name!r} has {kind}{list(shape)}; choose its sizes with --shape {name}={sizes}")
    return PreparationError(". ".join([str(error), *suspects]))


def _interpreter(kind: Options | Delegate | Peer, **keywords: Any) -> Any:
    if isinstance(kind, Options | Delegate):
        delegate = OpenCLDelegate(**vars(kind)) if isinstance(kind, Options) else kind
        return Interpreter(experimental_delegates=[delegate], **keywords)
    if kind == "numpy":
        return Interpreter(experimental_op_resolver_type=OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES, **keywords)
    if not has_litert():
        raise RuntimeError("LiteRT is not installed: pip install ai-edge-litert")
    litert = importlib.import_module("ai_edge_litert.interpreter")
    if isinstance(keywords.get("model_content"), memoryview):
        keywords["model_content"] = bytes(keywords["model_content"])  # LiteRT takes no other type.
    resolver = litert.OpResolverType["BUILTIN_REF" if kind == "litert" else "AUTO"]
    return original_of(litert.Interpreter)(experimental_op_resolver_type=resolver, **keywords)
