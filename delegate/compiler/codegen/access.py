"""A kernel's loads and stores, in every stored type."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from delegate.compiler.codegen.formulas import BOOL, FLOAT, HALF, MOST_LANES, Formulas, Vector, stored_type
from delegate.compiler.codegen.lane_order import from_memory, to_memory
from delegate.compiler.codegen.source import ZERO, Index, Source
from delegate.compiler.ir.steps import Step
from delegate.compiler.ir.views import View, size_table
from delegate.compiler.target import Target
from delegate.sizes import TABLE, known_factor


class Access:
    """Each of `views` is a pointer among the parameters of a kernel's function."""

    def __init__(self, step: Step, views: Sequence[View], target: Target, formulas: dict[str, str]) -> None:
        self.step, self.target, self.source = step, target, self._new_source(target)
        self.formulas = Formulas(self.source, formulas, target.rounds_correctly)
        self._pointers = {view: self._pointer_name(view) for view in views}

    def memory(self, view: View, at: Index, dtype: np.dtype[Any], lanes: int = 1) -> str:
        """The elements at an offset in a view, taken as `lanes` values of `dtype`. To write them, use `store`."""
        pointer, elements = self._moved_pointer(view, at), lanes * dtype.itemsize // view.dtype.itemsize
        if elements == 1:
            return f"{pointer}[{at.constant}]"
        if not self._can_cast(view, at, elements):
            return self._unaligned(view, at, dtype, lanes)
        kind = ("" if self._is_aligned(view, at, elements) else "unaligned_") + stored_type(dtype, lanes)
        return f"*(__global {kind} *)({pointer} + {at.constant})"

    def load(self, view: View, at: Index, stride: int = 0, lanes: int = 1) -> Vector:
        if stride == 0 or lanes == 1:
            return self._loaded(self._fetch(view, at), view, 1)
        if stride == 1:
            return self._loaded(self._fetch(view, at, lanes), view, lanes)
        return self._gathered(view, [at + lane * stride for lane in range(lanes)])

    def store(self, view: View, at: Index, value: Vector, stride: int, lanes: int) -> None:
        kind = stored_type(_moved_type(view), lanes)
        text = to_memory(value.spread(lanes), kind)
        if _moved_type(view).itemsize < 4:
            text = f"convert_{kind}(-{text})" if view.dtype == BOOL else f"convert_{kind}({text})"
        if stride == 1 or lanes == 1:
            self._put(view, at, text, lanes)
            return
        name = self.source.let(kind, text, "spread")
        for lane in range(lanes):
            self._put(view, at + lane * stride, f"{name}.s{lane:x}")

    def element_macro(self, view: View, outer: Sequence[Index]) -> str:
        """For a view whose last two axes follow these: its element at the macro arguments `outer` and `inner`."""
        start = sum((index * stride for index, stride in zip(outer, view.strides, strict=False)), ZERO)
        return f"{self._moved_pointer(view, start)}[(outer) * {view.strides[-2]} + (inner) * {view.strides[-1]}]"

    def _new_source(self, target: Target) -> Source:
        return Source()

    def _pointer_name(self, view: View) -> str:
        if self.step.scope and view == size_table(self.step.scope):
            return TABLE
        return self.source.name("output" if view in self.step.writes else "constant" if view.is_constant else "input")

    def _moved_pointer(self, view: View, at: Index) -> str:
        """Moved by all of the index but its constant."""
        pointer = self._pointers[view]
        return (
            self.source.let(self._pointer_type(view), f"{pointer} + ({Index(at.terms)})", "at") if at.terms else pointer
        )

    def _is_aligned(self, view: View, at: Index, elements: int) -> bool:
        return not self.target.shares_memory and math.gcd(at.multiple, known_factor(view.offset)) % elements == 0

    def _can_cast(self, view: View, at: Index, elements: int) -> bool:
        """To a pointer to a vector. Only clang has a meaning for one that is not aligned."""
        return self.target.is_native or self._is_aligned(view, at, elements)

    def _unaligned(self, view: View, at: Index, dtype: np.dtype[Any], lanes: int) -> str:
        """`vloadn` needs its elements aligned, so they are those of `dtype` only where that is known to hold."""
        address, kind = f"{self._moved_pointer(view, at)} + {at.constant}", stored_type(dtype, lanes)
        ratio = dtype.itemsize // view.dtype.itemsize
        if dtype == view.dtype:
            return f"vload{lanes}(0, {address})"
        if ratio <= 1 or self._is_aligned(view, at, ratio):
            return f"vload{lanes}(0, (__global const {stored_type(dtype)} *)({address}))"
        if lanes * ratio <= MOST_LANES:
            return f"as_{kind}(vload{lanes * ratio}(0, {address}))"
        low, high = (self._unaligned(view, at + start * ratio, dtype, lanes // 2) for start in (0, lanes // 2))
        return f"({kind})({low}, {high})"

    def _fetch(self, view: View, at: Index, lanes: int = 1) -> str:
        if view.dtype == HALF:
            return self._half_access("vload", view, at, lanes)
        return self.memory(view, at, view.dtype, lanes)

    def _put(self, view: View, at: Index, text: str, lanes: int = 1) -> None:
        if view.dtype == HALF:
            self.source.line(f"{self._half_access('vstore', view, at, lanes, text)};")
        elif lanes == 1 or self._can_cast(view, at, lanes):
            self.source.line(f"{self.memory(view, at, view.dtype, lanes)} = {text};")
        else:
            self.source.line(f"vstore{lanes}({text}, 0, {self._moved_pointer(view, at)} + {at.constant});")

    def _half_access(self, verb: str, view: View, at: Index, lanes: int, *value: str) -> str:
        suffix = "_half" if lanes == 1 else f"a_half{lanes}" if self._is_aligned(view, at, lanes) else f"_half{lanes}"
        pointer = f"(__global half *)({self._moved_pointer(view, at)} + {at.constant})"
        return f"{verb}{suffix}({', '.join([*value, '0', pointer])})"

    def _gathered(self, view: View, offsets: list[Index]) -> Vector:
        elements = ", ".join(self._fetch(view, at) for at in offsets)
        return self._loaded(f"({stored_type(_moved_type(view), len(offsets))})({elements})", view, len(offsets))

    def _loaded(self, text: str, view: View, lanes: int) -> Vector:
        if (dtype := _moved_type(view)).itemsize >= 4:
            return self.formulas.named(from_memory(text, stored_type(dtype, lanes)), dtype, lanes, "loaded")
        wide = self.formulas.named(f"convert_int{lanes if lanes > 1 else ''}({text})", np.dtype("i4"), lanes, "loaded")
        return self.formulas.cast(wide, BOOL) if view.dtype == BOOL else wide._replace(dtype=view.dtype)

    def _pointer_type(self, view: View) -> str:
        return f"__global {'' if view in self.step.writes else 'const '}{stored_type(view.dtype)} *"


def _moved_type(view: View) -> np.dtype[Any]:
    """The type that loads give and stores take."""
    return FLOAT if view.dtype == HALF else view.dtype
