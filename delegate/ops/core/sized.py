"""Arrays that are made from sizes. If a size is open, the array is symbolic, and the device fills it at run time."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numpy as np
from numpy.typing import DTypeLike

from delegate.graph import Shape
from delegate.sizes import is_open, scope_of

_Function = TypeVar("_Function", bound=Callable[..., Any])


def as_scalar(size: int, dtype: DTypeLike) -> Any:
    scope = scope_of([size])
    return scope.tracer.scalar(size).astype(dtype) if scope else np.dtype(dtype).type(size)


def positions(count: int, dtype: DTypeLike = np.intp) -> Any:
    """`np.arange`."""
    scope = scope_of([count])
    return scope.tracer.positions(count).astype(dtype) if scope else np.arange(count, dtype=dtype)


def spread(x: Any, shape: Shape) -> Any:
    """`np.broadcast_to`."""
    scope = scope_of(shape)
    return np.broadcast_to(scope.tracer.value(x) if scope else x, shape)


def cached_unless_open(function: _Function) -> _Function:
    """For geometry, which NumPy asks for at every invoke. What an open size gives belongs to its own trace."""
    cached = functools.lru_cache(1024)(function)

    @functools.wraps(function)
    def find(*arguments: Any) -> Any:
        return function(*arguments) if is_open(arguments) else cached(*arguments)

    return cast(_Function, find)
