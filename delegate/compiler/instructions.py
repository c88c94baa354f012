"""Integer dot products that some devices have."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

DOT_BYTES, DOT_SIGNED_BYTES, DOT_SHORTS = "dot_bytes", "dot_signed_bytes", "dot_shorts"
FACTORS: dict[str, tuple[np.dtype[Any], np.dtype[Any]]] = {
    DOT_BYTES: (np.dtype(np.uint8), np.dtype(np.int8)),
    DOT_SIGNED_BYTES: (np.dtype(np.int8), np.dtype(np.int8)),
    DOT_SHORTS: (np.dtype(np.int16), np.dtype(np.int16)),
}
"""Each function takes vectors of int (sums, left, right), and adds the products of the factors packed in each lane.
DOT_SIGNED_BYTES needs the same word in every lane of `left`."""
FEWEST_LANES = 4


class Instruction(NamedTuple):
    function: str
    template: str
    """The function's definition, for `prelude_for` to fill in."""
    spare_registers: int = 2
    """What a GEMM's loop needs beside its accumulators and weights: an input, and products not yet added."""


def _defined(function: str, body: str, before: str = "", spare_registers: int = 2) -> Instruction:
    header = f"static inline int$n {function}$lanes(int$n sums, int$n left, int$n right)"
    return Instruction(function, f"{before}{header} {{\n  {body}\n}}\n", spare_registers)


def _accumulating(function: str, mnemonic: str, registers: str) -> Instruction:
    operands = f'"+{registers}"(sums) : "{registers}"(left), "{registers}"(right)'
    return _defined(function, f'__asm__("{mnemonic} %2, %1, %0" : {operands});\n  return sums;')


SSE2 = (_defined(DOT_SHORTS, '__asm__("pmaddwd %1, %0" : "+x"(left) : "x"(right));\n  return sums + left;'),)
AVX2 = (
    _defined(
        DOT_SHORTS,
        'int$n both;\n  __asm__("vpmaddwd %2, %1, %0" : "=v"(both) : "v"(left), "v"(right));\n  return sums + both;',
    ),
)
AVX512 = (
    _defined(
        DOT_SHORTS,
        # Left to itself, the compiler puts the additions last, and a depthwise layer's products then spill.
        'int$n both;\n  __asm__("vpmaddwd %3, %2, %1; vpaddd %1, %0, %0"'
        ' : "+v"(sums), "=&v"(both) : "v"(left), "v"(right));\n  return sums;',
        spare_registers=3,
    ),
)
AVX_VNNI = _accumulating(DOT_BYTES, "%{vex%} vpdpbusd", "x"), _accumulating(DOT_SHORTS, "%{vex%} vpdpwssd", "x")
AVX512_VNNI = _accumulating(DOT_BYTES, "vpdpbusd", "v"), _accumulating(DOT_SHORTS, "vpdpwssd", "v")

# Arm needs no DOT_SHORTS: for plain products of narrow integers the compiler picks `smlal` itself.
NEON_DOT = (
    _defined(
        DOT_SIGNED_BYTES,
        # Left to itself, the compiler copies the word to every lane, which takes a turn of the units that multiply.
        '__asm__("sdot %0.4s, %1.16b, %2.4b[0]" : "+w"(sums) : "w"(right), "w"(as_float(left.s0)));\n  return sums;',
        spare_registers=4,
    ),
)
NEON = (
    _defined(
        DOT_SIGNED_BYTES,
        """char16 x = as_char16(as_short8(left).s00001111), y = as_char16(as_short8(right).s02461357);
  sums += add_pairs(convert_short8(x.lo) * convert_short8(y.lo));
  __asm__("" : "+w"(sums));
  return sums + add_pairs(convert_short8(x.hi) * convert_short8(y.hi));""",
        'int4 add_pairs(short8) __asm("llvm.aarch64.neon.saddlp.v4i32.v8i16");\n',
        spare_registers=10,
    ),
)
"""A `smull` and a `sadalp` for each half of a word: adding the halves in 16 bits would overflow at -128. The empty
assembly keeps the compiler from regrouping the sums, which would take a third instruction."""

_WIDENED = "__builtin_convertvector(__builtin_astype({}, shorts$lanes), pairs$lanes)"
_PER_LANE = ", ".join(f"dot(as_uchar4(left.s{lane}), as_char4(right.s{lane}))" for lane in range(FEWEST_LANES))

FOR_DRIVERS = {
    # LLVM knows this pattern, and picks the processor's own instruction for it. Assembly could abort a driver.
    "cpu": [
        _defined(
            DOT_SHORTS,
            f"pairs$lanes products = {_WIDENED.format('left')} * {_WIDENED.format('right')};\n"
            "  return sums + (products.even + products.odd);",
            "typedef short shorts$lanes __attribute__((ext_vector_type($shorts)));\n"
            "typedef int pairs$lanes __attribute__((ext_vector_type($shorts)));\n",
        )
    ],
    "gpu": [_defined(DOT_BYTES, f"return sums + (int4)({_PER_LANE});")],
}
"""What to probe an OpenCL driver for, by the family of schedules. The first of each function that works is used."""
