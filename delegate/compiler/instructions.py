"""Integer dot products that some devices have. A device gets one only after a probe has checked its answers."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

DOT_BYTES, DOT_SHORTS = "dot_bytes", "dot_shorts"
FACTORS: dict[str, tuple[np.dtype[Any], np.dtype[Any]]] = {
    DOT_BYTES: (np.dtype(np.uint8), np.dtype(np.int8)),
    DOT_SHORTS: (np.dtype(np.int16), np.dtype(np.int16)),
}
"""Each function takes vectors of int (sums, left, right), and adds the products of the factors packed in each lane."""
FEWEST_LANES = 4


class Instruction(NamedTuple):
    function: str
    family: str
    template: str
    """The function's definition, for `with_prelude` to fill in."""


def _defined(function: str, family: str, body: str, before: str = "") -> Instruction:
    header = f"static inline int$n {function}$lanes(int$n sums, int$n left, int$n right)"
    return Instruction(function, family, f"{before}{header} {{\n  {body}\n}}\n")


_BYTES = "typedef char bytes$lanes __attribute__((ext_vector_type($bytes)));\n"
_SHORTS = "typedef short shorts$lanes __attribute__((ext_vector_type($shorts)));\n"
_PAIRS = "typedef int pairs$lanes __attribute__((ext_vector_type($shorts)));\n"
_WIDENED = "__builtin_convertvector(__builtin_astype({}, shorts$lanes), pairs$lanes)"
_PER_LANE = ", ".join(f"dot(as_uchar4(left.s{lane}), as_char4(right.s{lane}))" for lane in range(FEWEST_LANES))

CANDIDATES = [
    # Intel's runtime compiles for no processor at first, so it knows neither assembly nor x86 built-ins.
    _defined(
        DOT_BYTES,
        "cpu",
        "return vnni$lanes(sums, __builtin_astype(left, bytes$lanes), __builtin_astype(right, bytes$lanes));",
        _BYTES + 'int$n vnni$lanes(int$n, bytes$lanes, bytes$lanes) __asm("llvm.x86.avx512.vpdpbusd.$bits");\n',
    ),
    _defined(DOT_BYTES, "cpu", '__asm__("vpdpbusd %2, %1, %0" : "+v"(sums) : "v"(left), "v"(right));\n  return sums;'),
    _defined(DOT_BYTES, "gpu", f"return sums + (int4)({_PER_LANE});"),
    _defined(
        DOT_SHORTS,
        "cpu",
        "return vnni_shorts$lanes(sums, __builtin_astype(left, shorts$lanes), __builtin_astype(right, shorts$lanes));",
        _SHORTS
        + 'int$n vnni_shorts$lanes(int$n, shorts$lanes, shorts$lanes) __asm("llvm.x86.avx512.vpdpwssd.$bits");\n',
    ),
    _defined(
        DOT_SHORTS,
        "cpu",
        'int$n both;\n  __asm__("vpmaddwd %2, %1, %0" : "=v"(both) : "v"(left), "v"(right));\n  return sums + both;',
    ),
    # LLVM knows this pattern, and picks the processor's own instruction for it.
    _defined(
        DOT_SHORTS,
        "cpu",
        f"pairs$lanes products = {_WIDENED.format('left')} * {_WIDENED.format('right')};\n"
        "  return sums + (products.even + products.odd);",
        _SHORTS + _PAIRS,
    ),
]
"""The first of each function that works is the one used."""
