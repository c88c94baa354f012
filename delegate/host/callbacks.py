"""Python functions as C callbacks that never raise, never lose a Ctrl-C, and are never freed."""

from __future__ import annotations

import ctypes
import dis
import functools
import logging
import threading
from collections.abc import Callable
from ctypes import c_int, c_void_p, py_object
from typing import Any, TypeAlias

from delegate.host.context import Context
from delegate.host.structs import ERROR, OK

Step: TypeAlias = Callable[[int, int], None]
"""Takes the addresses of a context and of a node or a delegate. It must be safe to repeat."""

_RESUME_UNCHECKED = 2
_logger = logging.getLogger(__name__)


def immortal(signature: Any, function: Callable[..., Any]) -> int | None:
    """The address of a C function. A host may call it at any time, even while Python clears our modules at exit."""
    callback = signature(function)
    ctypes.pythonapi.Py_IncRef(py_object(callback))
    return ctypes.cast(callback, c_void_p).value


def status_callback(step: Step) -> int | None:
    """An error becomes the host's own. An interruption waits, as in any C code, until the host's call returns."""

    def callback(context: int, subject: int) -> int:
        try:
            step(context, subject)
        except Exception as error:
            return _fail(context, error)
        except BaseException as interruption:
            return _raising_later(interruption, _finish(step, context, subject))
        return OK

    _skip_signal_check_on_entry(callback)
    return immortal(ctypes.CFUNCTYPE(c_int, c_void_p, c_void_p), callback)


def _finish(step: Step, context: int, subject: int) -> int:
    """Failing would turn a KeyboardInterrupt into the host's RuntimeError, so only a second one cuts the step short."""
    try:
        step(context, subject)
    except BaseException as error:
        return _fail(context, error)
    return OK


def _fail(context: int, error: BaseException) -> int:
    _logger.debug("A call from the host failed.", exc_info=error)
    is_explained = isinstance(error, RuntimeError | ValueError)
    Context(context).report_error(str(error) if is_explained else repr(error))
    return ERROR


def _raising_later(interruption: BaseException, status: int) -> int:
    """Python runs signal handlers and pending calls in the main thread alone, so elsewhere this is a failure."""
    if threading.current_thread() is not threading.main_thread():
        return ERROR
    _WAITING.interruptions.append(interruption)
    return _InterruptedStatus(status)


class _Waiting:
    """Testing its truth raises an interruption, which makes C's PyObject_IsTrue a pending call that raises it."""

    def __init__(self) -> None:
        self.interruptions: list[BaseException] = []

    def __bool__(self) -> bool:
        raise self.interruptions.pop()


_WAITING = _Waiting()


class _InterruptedStatus(int):
    """Has the waiting interruption raised in the next Python code that runs.

    Asking for that in the callback would raise it there. So this asks, through C alone, when ctypes drops the status.
    """

    __del__ = staticmethod(
        functools.partial(ctypes.pythonapi.Py_AddPendingCall, ctypes.pythonapi.PyObject_IsTrue, py_object(_WAITING))
    )


def _skip_signal_check_on_entry(function: Callable[..., Any]) -> None:
    """A function's RESUME instruction runs signal handlers before any `try` begins.

    A Ctrl-C pressed while the host computes would be raised there, and ctypes would print it, drop it and return
    an undefined status. The form of RESUME that follows a `yield from` leaves signals to the next instructions.
    """
    code = bytearray(function.__code__.co_code)
    entry = next(found.offset for found in dis.get_instructions(function) if found.opname == "RESUME")
    code[entry + 1] = _RESUME_UNCHECKED
    function.__code__ = function.__code__.replace(co_code=bytes(code))
