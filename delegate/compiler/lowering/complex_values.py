"""Complex64 values, which the device holds as two float32 arrays. A part that nothing reads is never computed."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from delegate.compiler.ir.views import View
from delegate.compiler.lowering.tracing import Trace, Value, refuse
from delegate.graph import Shape
from delegate.ops.core import primitives

_MOVING: set[Any] = {np.reshape, np.ravel, np.squeeze, np.expand_dims, np.transpose, np.moveaxis, np.swapaxes, np.flip}
_MOVING |= {np.broadcast_to, np.repeat, np.tile, np.take, primitives.take, np.concatenate, np.stack}
_SAFE_MAGNITUDE = 2.0**60
"""Within this factor of 1, a square neither overflows nor loses digits."""
_RESCALING = 2.0**90


class Complex(Value):
    """It has no view, so whatever is not stated here refuses it."""

    def __init__(self, real: Any, imag: Any) -> None:
        self.trace, self.is_variable = real.trace, False
        self.real, self.imag = real, imag

    @classmethod
    def from_real(cls, x: Value) -> Complex:
        return cls(x.astype(np.float32), np.broadcast_to(x.trace.value(np.zeros((), np.float32)), x.shape))

    @property
    def view(self) -> View:  # type: ignore[override]
        refuse("kernel for this op on complex64 values")

    @property
    def shape(self) -> Shape:
        shape: Shape = self.real.shape
        return shape

    @property
    def dtype(self) -> np.dtype[Any]:
        return np.dtype(np.complex64)

    def astype(self, dtype: Any, copy: bool = True) -> Value:
        return self if dtype == self.dtype else refuse(f"conversion of complex64 values to {np.dtype(dtype).name}")

    def copy(self) -> Complex:
        return self

    def reshape(self, *shape: Any) -> Complex:
        return _by_parts(lambda x: x.reshape(*shape), self)

    def transpose(self, *axes: Any) -> Complex:
        return _by_parts(lambda x: x.transpose(*axes), self)

    def __getitem__(self, index: Any) -> Complex:
        return _by_parts(lambda x: x[index], self)

    def __array_function__(self, function: Any, types: Any, arguments: Any, keywords: Any) -> Any:
        if function in (np.real, np.imag):
            return getattr(self, function.__name__)
        if function in _MOVING:
            return _by_parts(function, *arguments, **keywords)
        return super().__array_function__(function, types, arguments, keywords)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *operands: Any, **keywords: Any) -> Any:
        if ufunc not in _UFUNCS or method != "__call__" or keywords:
            refuse(f"{ufunc.__name__} of complex64 values")
        return _UFUNCS[ufunc](*operands)


def interleaved(x: Any) -> Any:
    """Floats that lie in memory as the complex values of `x` do."""
    return np.stack([x.real, x.imag], -1)


def from_interleaved(trace: Trace, view: View) -> Complex:
    pairs = Value(trace, view)
    return Complex(pairs[..., 0], pairs[..., 1])


def _by_parts(function: Callable[..., Any], *arguments: Any, **keywords: Any) -> Complex:
    return Complex(*(function(*_part(arguments, name), **keywords) for name in ("real", "imag")))


def _part(x: Any, name: str) -> Any:
    """An argument with one part in the place of each complex array."""
    if isinstance(x, list | tuple):
        return type(x)(_part(each, name) for each in x)
    return getattr(x, name) if getattr(x, "dtype", None) == np.complex64 else x


def _product(x: Any, y: Any) -> Complex:
    return Complex(x.real * y.real - x.imag * y.imag, x.real * y.imag + x.imag * y.real)


def _magnitude(x: Complex) -> Any:
    """C's `hypot`. Scaling by a power of two is exact."""
    larger, one = np.fmax(abs(x.real), abs(x.imag)), np.float32(1)
    up, down = np.float32(_RESCALING), np.float32(1 / _RESCALING)
    is_large, is_small = larger > _SAFE_MAGNITUDE, larger < 1 / _SAFE_MAGNITUDE
    scale = np.where(is_large, down, np.where(is_small, up, one))
    scaled = np.sqrt(np.square(x.real * scale) + np.square(x.imag * scale))
    return np.where(np.isinf(larger), larger, scaled * np.where(is_large, up, np.where(is_small, down, one)))


_UFUNCS: dict[np.ufunc, Callable[..., Any]] = {np.multiply: _product, np.absolute: _magnitude}
