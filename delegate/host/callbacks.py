"""Python functions as C callbacks that always return a status, never lose a Ctrl-C, and are never freed.

A Ctrl-C pressed while the host computes is raised as our next callback is entered, before any `try` in it has begun.
ctypes would print that exception, drop it, and return an undefined status. cffi hands it to an `onerror` function.
"""

from __future__ import annotations

import ctypes
import functools
import logging
import threading
from collections.abc import Callable
from ctypes import c_void_p, py_object
from types import TracebackType
from typing import Any, TypeAlias

from delegate.host.context import Context
from delegate.host.structs import ERROR, OK

Step: TypeAlias = Callable[[int, int], None]
"""Takes the addresses of a context and of a node or a delegate. It must be safe to repeat."""

_logger = logging.getLogger(__name__)


def immortal(signature: Any, function: Callable[..., Any]) -> int | None:
    """The address of a C function. A host may call it at any time, even while Python clears our modules at exit."""
    callback = signature(function)
    ctypes.pythonapi.Py_IncRef(py_object(callback))
    return ctypes.cast(callback, c_void_p).value


@functools.cache
def status_callback(step: Step) -> int:
    """The address of a C function that runs `step` and returns a TfLiteStatus.

    An error becomes the host's own. An interruption waits, as in any C code, until the host's call returns.
    """
    import cffi  # It takes tens of milliseconds to load, and only a host needs it.

    def callback(context: int, target: int) -> int:
        step(context, target)
        return OK

    def on_error(kind: type[BaseException], error: BaseException, traceback: TracebackType) -> int:
        arguments = traceback.tb_frame.f_locals  # A traceback begins at the outermost frame, which is `callback`'s.
        if isinstance(error, Exception):
            return _fail(arguments["context"], error)
        return _raise_later(error, _repeat(step, arguments["context"], arguments["target"]))

    ffi = cffi.FFI()
    # The host gets `error` if `on_error` is itself interrupted.
    function = ffi.callback("int(uintptr_t, uintptr_t)", callback, error=ERROR, onerror=on_error)
    ctypes.pythonapi.Py_IncRef(py_object(function))
    return int(ffi.cast("uintptr_t", function))


def _repeat(step: Step, context: int, target: int) -> int:
    """Finishes an interrupted step, since failing would turn a KeyboardInterrupt into the host's RuntimeError.

    A second interruption does cut it short.
    """
    try:
        step(context, target)
    except BaseException as error:
        return _fail(context, error)
    return OK


def _fail(context: int, error: BaseException) -> int:
    _logger.debug("A call from the host failed.", exc_info=error)
    is_explained = isinstance(error, RuntimeError | ValueError)
    Context(context).report_error(str(error) if is_explained else repr(error))
    return ERROR


def _raise_later(interruption: BaseException, status: int) -> int:
    """Returns `status`, and has `interruption` raised in the first Python code that runs after this callback.

    That takes a pending call (`Py_AddPendingCall`). Only the main thread runs those, so elsewhere this is a failure.
    """
    if threading.current_thread() is not threading.main_thread():
        return ERROR
    _DEFERRED.interruptions.append(interruption)
    return _InterruptedStatus(status)


class _Deferred:
    """Raises an interruption when its truth is tested, so that C's `PyObject_IsTrue` can be the pending call."""

    def __init__(self) -> None:
        self.interruptions: list[BaseException] = []

    def __bool__(self) -> bool:
        raise self.interruptions.pop()


_DEFERRED = _Deferred()


class _InterruptedStatus(int):
    """A status that adds the pending call when cffi drops it, which is after the callback's last line of Python.

    Added any sooner, or by a `__del__` written in Python, the call would raise the interruption inside the callback.
    """

    __del__ = staticmethod(
        functools.partial(ctypes.pythonapi.Py_AddPendingCall, ctypes.pythonapi.PyObject_IsTrue, py_object(_DEFERRED))
    )
