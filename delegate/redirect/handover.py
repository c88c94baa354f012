"""Running a program's calls on our engine, and handing the model over to the real package when that fails.

An engine is an interpreter or a compiled model, ours or a package's. A failure may show at any call, so the next
engine is first brought to the state that the program has built up. It is kept only if the call then succeeds: a
program that catches its own mistake stays on the engine that it had.
"""

from __future__ import annotations

import logging
import os
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple, TypeVar

from delegate.delegation.options import Options
from delegate.errors import DeviceError
from delegate.graph import Model
from delegate.redirect.settings import is_verbose
from delegate.runtime.refusal import require_runnable

_Result = TypeVar("_Result")
_logger = logging.getLogger(__name__)


class NotForUsError(ValueError):
    """The program asks for something that only the real package has, which is no cause for a warning."""


class Candidate(NamedTuple):
    package: str
    make: Callable[[], Any]


class Handover:
    """The engine that serves one model now, and those that may take over from it."""

    def __init__(self, model_path: object, candidates: Iterable[Candidate]) -> None:
        self.engine: Any = None
        self.is_ours = True
        self.candidates = list(candidates)
        self._title = os.fsdecode(model_path) if isinstance(model_path, str | os.PathLike) else "a model in memory"

    def start(self, make_ours: Callable[[], Any]) -> None:
        try:
            self.engine = make_ours()
        except Exception as error:
            self.recover(error, lambda engine: None, lambda engine: None)
        else:
            _tell(logging.INFO, "%s runs on %s", self._title, getattr(self.engine.report(), "device", None) or "NumPy")

    def recover(self, error: Exception, replay: Callable[[Any], None], call: Callable[[Any], _Result]) -> _Result:
        """Make the call that raised `error` on the first candidate that can take it, which becomes the engine.

        If none can, the program gets the error that it would have had without us.
        """
        if isinstance(error, DeviceError) and Options().strict:
            raise error
        failure = error
        for position, candidate in enumerate(self.candidates):
            is_replaying = self.engine is not None
            try:
                replay(engine := candidate.make())
                is_replaying = False
                result = call(engine)
            except Exception as theirs:
                failure = theirs if failure is error and not is_replaying else failure
                continue
            level = logging.INFO if isinstance(error, NotForUsError) else logging.WARNING
            _tell(level, "%s is left to %s: %s", self._title, candidate.package, error)
            self.engine, self.is_ours, self.candidates = engine, False, self.candidates[position + 1 :]
            return result
        raise failure

    def require_better_than_theirs(self, model: Model, has_device: bool, custom_ops: Iterable[str] = ()) -> None:
        """Refuse now what is known to fail later, when the model may have state that cannot be handed over."""
        if not self.candidates:
            return
        if not has_device:
            raise RuntimeError("no device works, and NumPy alone is slow")
        for subgraph in {0, *(signature.subgraph for signature in model.signatures.values())}:
            require_runnable(model.subgraphs, subgraph, set(custom_ops))


def has_state(model: Model) -> bool:
    """Whether a run leaves something behind that later runs read, which no other engine can be given."""
    tensors = (tensor for graph in model.subgraphs for tensor in graph.tensors)
    return any(tensor.is_state for tensor in tensors)


def _tell(level: int, message: str, *arguments: object) -> None:
    # Warnings are what reaches the terminal of a program that has not set up logging.
    _logger.log(logging.WARNING if is_verbose() else level, f"delegate: {message}", *arguments)
