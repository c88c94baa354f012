"""NumPy's ufuncs as OpenCL expressions on vectors.

Integers narrower than 32 bits are held as `int`, and so are booleans, as 0 and -1. So most values have lanes of one
width, and a comparison of any type can select among values of any other.
"""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np

from delegate.compiler.codegen.bounds import UNBOUNDED, Bounds, bounds_of, is_idle
from delegate.compiler.codegen.lane_order import converted
from delegate.compiler.codegen.source import Source
from delegate.compiler.instructions import DOT_BYTES, DOT_SHORTS, FEWEST_LANES, PLACE_BYTE

BOOL, FLOAT = np.dtype(bool), np.dtype(np.float32)
HALF = np.dtype(np.float16)
"""Only buffers have this type. Without an extension a half is only loaded and stored, as a float."""
MOST_LANES = 16
"""Of a vector in OpenCL C."""
_STORED = {"b1": "uchar", "i1": "char", "u1": "uchar", "i2": "short", "u2": "ushort", "i4": "int", "u4": "uint"}
_STORED |= {"i8": "long", "u8": "ulong", "f4": "float", "f2": "ushort"}
_COMPARISONS = {"equal": "==", "not_equal": "!=", "less": "<", "less_equal": "<=", "greater": ">"}
_COMPARISONS |= {"greater_equal": ">="}
_WRAPPING = {"add": "{0} + {1}", "subtract": "{0} - {1}", "multiply": "{0} * {1}", "negative": "-{0}"}
_BITWISE = {"bitwise_and": "{0} & {1}", "bitwise_or": "{0} | {1}", "bitwise_xor": "{0} ^ {1}", "invert": "~{0}"}
_GREATER, _LESSER = "{0} < {1} ? {1} : {0}", "{1} < {0} ? {1} : {0}"
_INTEGER = _WRAPPING | _BITWISE | {"maximum": _GREATER, "fmax": _GREATER, "minimum": _LESSER, "fmin": _LESSER}
_INTEGER |= {"absolute": "{0} < 0 ? -{0} : {0}", "quotient": "{0} / {1}"}
_INTEGER |= {DOT_SHORTS: "({0} << 16 >> 16) * ({1} << 16 >> 16) + ({0} >> 16) * ({1} >> 16)", PLACE_BYTE: "{0} << {1}"}
_INTEGER |= {DOT_BYTES: " + ".join(f"({{0}} >> {8 * n} & 255) * ({{1}} << {24 - 8 * n} >> 24)" for n in range(4))}
_INTEGER |= {"left_shift": "{0} << {1}", "right_shift": "{0} >> {1}"}
_FLOAT = _WRAPPING | {"divide": "{0} / {1}", "absolute": "fabs({0})", "fabs": "fabs({0})"}
_FLOAT |= {name: name + "({0})" for name in ("floor", "ceil", "trunc", "rint", "expm1", "log", "log1p", "sqrt")}
_FLOAT |= {name: name + "({0})" for name in ("sin", "cos", "tanh", "exp", "exp2")}
_FLOAT |= {name: name + "({0}, {1})" for name in ("copysign", "fmod", "fmax", "fmin")}
_FLOAT |= {"arctan2": "atan2({0}, {1})", "power": "pow({0}, {1})", "multiply_add": "{0} * {1} + {2}"}
_FLOAT |= {"maximum": "{1} != {1} ? {1} : " + _GREATER, "minimum": "{1} != {1} ? {1} : " + _LESSER}
_TESTS = {"isnan": "{0} != {0}", "isinf": "fabs({0}) == INFINITY", "isfinite": "fabs({0}) < INFINITY"}
_LOGICAL = _BITWISE | {"maximum": "{0} | {1}", "minimum": "{0} & {1}", "add": "{0} | {1}", "multiply": "{0} & {1}"}
_FORMULAS = {"f": _FLOAT, "i": _INTEGER, "u": _INTEGER, "b": _LOGICAL}
_OVERFLOWING = {*_WRAPPING, "invert", "absolute", "quotient", "left_shift"}
_ROUNDED = {"divide": "rounded_quotient{lanes}({0}, {1})", "sqrt": "rounded_root{lanes}({0})"}
_APPROXIMATE = {"exp", "exp2", "expm1", "log", "log1p", "sin", "cos", "tanh", "arctan2", "power", "multiply_add"}
"""Functions whose last bits differ between devices."""


class Vector(NamedTuple):
    """An expression. One lane stands for the same value in every lane."""

    text: str
    dtype: np.dtype[Any]
    lanes: int = 1
    is_number: bool = False
    """Whether it is known not to be NaN."""
    bounds: Bounds = UNBOUNDED
    is_approximate: bool = False
    """Whether its last bits depend on the device, so that nothing is gained by rounding its quotients correctly."""

    @property
    def kind(self) -> str:
        return held_type(self.dtype, self.lanes)

    def spread(self, lanes: int) -> str:
        return self.text if self.lanes == lanes else f"({held_type(self.dtype, lanes)})({self.text})"


def stored_type(dtype: np.dtype[Any], lanes: int = 1) -> str:
    return _STORED[dtype.str[1:]] + (str(lanes) if lanes > 1 else "")


def held_type(dtype: np.dtype[Any], lanes: int = 1) -> str:
    return stored_type(dtype if dtype.itemsize >= 4 else np.dtype(np.int32), lanes)


def has_formula(name: str, dtype: np.dtype[Any]) -> bool:
    return name in _COMPARISONS or name in _FORMULAS.get(dtype.kind, ()) or (name in _TESTS and dtype.kind == "f")


def literal(value: float, dtype: np.dtype[Any]) -> Vector:
    if dtype.kind == "f":
        text = str(np.float32(value)).replace("inf", "INFINITY").replace("nan", "NAN") + (
            "f" if math.isfinite(value) else ""
        )
    elif dtype.kind == "b":
        text = "-1" if value else "0"
    else:
        suffix = {"int": "", "uint": "u", "long": "L", "ulong": "UL"}[held_type(dtype)]
        # C has no literal for the least integer: its digits alone would need a wider type.
        text = f"{int(value) + 1}{suffix} - 1" if value in (-(2**31), -(2**63)) else f"{int(value)}{suffix}"
    bounds = (value, value) if dtype == FLOAT and value == value else UNBOUNDED
    return Vector(f"({text})" if text[0] == "-" else text, dtype, is_number=value == value, bounds=bounds)


class Formulas:
    """Writes operations into a source. `replaced` holds formulas for floats that a device does better another way."""

    def __init__(self, source: Source, replaced: dict[str, str], rounds_correctly: bool = True) -> None:
        self._source, self._replaced, self._rounds_correctly = source, replaced, rounds_correctly

    def named(self, text: str, dtype: np.dtype[Any], lanes: int, hint: str = "value") -> Vector:
        return Vector(self._source.let(held_type(dtype, lanes), text, hint), dtype, lanes)

    def apply(self, function: str, dtype: np.dtype[Any], *operands: Vector) -> Vector:
        """`dtype` is that of the result."""
        lanes = max(operand.lanes for operand in operands)
        if function == "cast":
            return self.cast(operands[0], dtype)
        if function == "where":
            return self._where(operands[0], operands[1], operands[2], lanes)
        if function in _COMPARISONS or function in _TESTS:
            return self._test(function, operands, lanes)
        if function == PLACE_BYTE and lanes >= FEWEST_LANES:
            return self.named(f"{function}{lanes}({operands[0].text}, {operands[1].text})", dtype, lanes)
        if dtype == np.int16 and function in _WRAPPING and lanes >= MOST_LANES:
            # A compiler keeps a chain of sums in 16 bits only if each is written so.
            narrow = _WRAPPING[function].format(*(f"convert_short{lanes}({x.spread(lanes)})" for x in operands))
            return self.named(f"convert_int{lanes}({narrow})", dtype, lanes)
        bounds = [operand.bounds for operand in operands]
        if dtype == FLOAT and operands[-1].is_number and is_idle(function, bounds[0], bounds[-1]):
            return operands[0]
        text = self._template(function, operands, lanes).format(*(x.spread(lanes) for x in operands), lanes=lanes)
        result = self.named(text, dtype, lanes)
        if dtype == FLOAT:
            is_approximate = function in _APPROXIMATE or any(x.is_approximate for x in operands)
            return result._replace(bounds=bounds_of(function, bounds), is_approximate=is_approximate)
        return self._wrapped(result) if function in _OVERFLOWING else result

    def cast(self, x: Vector, dtype: np.dtype[Any]) -> Vector:
        if x.dtype == dtype:
            return x
        if dtype == BOOL:
            return self.apply("not_equal", BOOL, x, literal(0, x.dtype))
        text, kind = f"-{x.text}" if x.dtype == BOOL else x.text, held_type(dtype, x.lanes)
        if kind == x.kind and x.dtype != BOOL:
            result = Vector(text, dtype, x.lanes)
        else:
            result = self.named(converted(text, x.kind, kind), dtype, x.lanes)
        return result if np.can_cast(x.dtype, dtype) else self._wrapped(result)

    def _template(self, function: str, operands: tuple[Vector, ...], lanes: int) -> str:
        dtype = operands[0].dtype
        if dtype.kind == "f":
            return self._float_template(function, operands)
        template, kind = _FORMULAS[dtype.kind][function], held_type(dtype)
        if lanes == 1 and function in _WRAPPING and kind[0] != "u":
            # Compilers may assume that a signed scalar never overflows, and NumPy's wrap round.
            return f"({kind})({template.replace('{0}', f'(u{kind}){{0}}')})"
        return template

    def _float_template(self, function: str, operands: tuple[Vector, ...]) -> str:
        if function in ("maximum", "minimum") and operands[1].is_number:
            return _INTEGER[function]
        if function == "divide" and operands[1].bounds == (0, 0):
            # Mesa's software device takes a quotient by a constant zero to be undefined.
            return "{0} * copysign({1} + INFINITY, {1})"
        if function in _ROUNDED and not self._rounds_correctly and not any(x.is_approximate for x in operands):
            return _ROUNDED[function]
        return self._replaced.get(function, _FLOAT[function])

    def _test(self, function: str, operands: tuple[Vector, ...], lanes: int) -> Vector:
        texts = [(self.cast(x, np.dtype(np.int32)) if x.dtype == BOOL else x).spread(lanes) for x in operands]
        text = _TESTS[function].format(*texts) if function in _TESTS else f" {_COMPARISONS[function]} ".join(texts)
        if lanes == 1:
            text = f"-({text})"
        elif operands[0].dtype.itemsize == 8:
            wide = self.named(text, np.dtype(np.int64), lanes, "mask")
            text = converted(wide.text, wide.kind, f"int{lanes}")
        return self.named(text, BOOL, lanes, "mask")

    def _where(self, condition: Vector, chosen: Vector, otherwise: Vector, lanes: int) -> Vector:
        is_wide = condition.lanes > 1 and chosen.dtype.itemsize == 8
        mask = converted(condition.text, condition.kind, f"long{lanes}") if is_wide else condition.text
        return self.named(f"{mask} ? {chosen.spread(lanes)} : {otherwise.spread(lanes)}", chosen.dtype, lanes)

    def _wrapped(self, x: Vector) -> Vector:
        spare = 32 - 8 * x.dtype.itemsize
        if spare <= 0 or x.dtype == BOOL:
            return x
        text = f"{x.text} & {np.iinfo(x.dtype).max}" if x.dtype.kind == "u" else f"{x.text} << {spare} >> {spare}"
        return self.named(text, x.dtype, x.lanes)
