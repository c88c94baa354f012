"""Integer dot products and look-ups that some devices have, and how OpenCL drivers spell them."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

DOT_BYTES, DOT_SIGNED_BYTES, DOT_SHORTS = "dot_bytes", "dot_signed_bytes", "dot_shorts"
DOT_PAIRS = "dot_pairs"
"""Like DOT_BYTES, but each pair of products must fit 16 bits. `kernels/cpu/pair_packing.py` sees that it does."""
MATRIX_PRODUCT = "matrix_product"
"""Unlike the others, it takes two rows and two columns of eight bytes each, and adds their 2 x 2 dot products."""
FACTORS: dict[str, tuple[np.dtype[Any], np.dtype[Any]]] = {
    MATRIX_PRODUCT: (np.dtype(np.int8), np.dtype(np.int8)),
    DOT_BYTES: (np.dtype(np.uint8), np.dtype(np.int8)),
    DOT_SIGNED_BYTES: (np.dtype(np.int8), np.dtype(np.int8)),
    DOT_PAIRS: (np.dtype(np.uint8), np.dtype(np.int16)),
    DOT_SHORTS: (np.dtype(np.int16), np.dtype(np.int16)),
}
"""Each function takes vectors of int (sums, left, right), and adds the products of the factors packed in each lane.
DOT_SIGNED_BYTES needs the same word in every lane of `left`."""
DOT_CODES = "dot_codes"
"""For the same word of signed bytes in every lane on the left, and unsigned values of at most 4 bits, one in each byte,
on the right. Its sums start at zero, take up to eight products, and are turned into ints by `dot_codes_total`."""
LOOK_UP = "look_up"
"""Takes the address of a table as `look_up_table` makes it, and a whole register of bytes, and gives their entries."""
LOOK_UP_IN_LANES = "look_up_in_lanes"
"""Takes the address of 256 bytes and a vector of 16 ints, and gives the entries in the ints' lowest bytes."""
PLACE_BYTE = "place_byte"
"""Shifts a vector of unsigned bytes, held in ints, left by 8, 16 or 24 bits, in the same step as loading them.
Only processors with VNNI list it: without that, depthwise layers gain nothing from packing their taps."""
FEWEST_LANES = 4


class Instruction(NamedTuple):
    function: str
    template: str
    """The function's definition, for `prelude_for` to fill in."""
    spare_registers: int = 2
    """What a GEMM's loop needs beside its accumulators and weights: an input, and products not yet added."""
    most_depth: float = math.inf
    """Products in one sum. It is finite if the instruction saturates where TFLite's sums wrap around."""


def dot_product(function: str, body: str, before: str = "", spare_registers: int = 2) -> Instruction:
    header = f"static inline int$n {function}$lanes(int$n sums, int$n left, int$n right)"
    return Instruction(function, f"{before}{header} {{\n  {body}\n}}\n", spare_registers)


def look_up_table(table: NDArray[np.uint8]) -> NDArray[np.uint8]:
    """The 256 entries, and then the form that AVX2 takes. Its shuffle picks among 16 entries, or gives zero once its
    index has gone negative. So each row of 16 holds its difference from the row before, and the rows up to an entry's
    own add up to it."""
    rows = table.reshape(2, -1, 16)
    return np.append(table, np.concatenate([rows[:, :1], rows[:, 1:] ^ rows[:, :-1]], axis=1))


_WIDENED = "__builtin_convertvector(__builtin_astype({}, shorts$lanes), pairs$lanes)"
# LLVM knows this pattern, and picks the processor's own instruction for it. Assembly could abort a driver.
_LLVM_SHORTS = dot_product(
    DOT_SHORTS,
    f"pairs$lanes products = {_WIDENED.format('left')} * {_WIDENED.format('right')};\n"
    "  return sums + (products.even + products.odd);",
    "typedef short shorts$lanes __attribute__((ext_vector_type($shorts)));\n"
    "typedef int pairs$lanes __attribute__((ext_vector_type($shorts)));\n",
)


def _by_lane(function: str, statement: str, extension: str = "") -> Instruction:
    """For a GPU, from a statement that adds the products of the bytes in the ints `x` and `y` to `sum`."""
    lanes = (
        f"{{ int sum = sums.s{lane}, x = left.s{lane}, y = right.s{lane}; {statement}; sums.s{lane} = sum; }}\n  "
        for lane in range(FEWEST_LANES)
    )
    pragma = f"#pragma OPENCL EXTENSION {extension} : enable\n" if extension else ""
    return dot_product(function, f"{''.join(lanes)}return sums;", pragma)


PTX_DP4A = _by_lane(DOT_SIGNED_BYTES, '__asm__("dp4a.s32.s32 %0, %1, %2, %0;" : "+r"(sum) : "r"(x), "r"(y))')
# On a chip that lacks one of these built-ins the build fails cleanly, which with assembly it might not.
AMD_SUDOT4 = _by_lane(DOT_SIGNED_BYTES, "sum = __builtin_amdgcn_sudot4(true, x, true, y, sum, false)")
AMD_SDOT4 = _by_lane(DOT_SIGNED_BYTES, "sum = __builtin_amdgcn_sdot4(x, y, sum, false)")
_ARM, _ARM_ACCUMULATING = "cl_arm_integer_dot_product_int8", "cl_arm_integer_dot_product_accumulate_int8"
ARM_DOT_ACC = _by_lane(DOT_SIGNED_BYTES, "sum = arm_dot_acc(as_char4(x), as_char4(y), sum)", _ARM_ACCUMULATING)
ARM_DOT = _by_lane(DOT_SIGNED_BYTES, "sum += arm_dot(as_char4(x), as_char4(y))", _ARM)
# Only the saturating form takes a sum. After the other, Intel's compiler spends an instruction on each addition.
KHRONOS_DOT = _by_lane(DOT_BYTES, "sum = dot_acc_sat_4x8packed_us_int(as_uint(x), as_uint(y), sum)")._replace(
    most_depth=2**31 // (255 * 128)
)

FOR_DRIVERS = {
    "cpu": [("Intel(R) OpenCL", _LLVM_SHORTS), ("Portable Computing Language", _LLVM_SHORTS)],
    "gpu": [
        ("NVIDIA CUDA", PTX_DP4A),
        ("AMD Accelerated Parallel Processing", AMD_SUDOT4),
        ("AMD Accelerated Parallel Processing", AMD_SDOT4),
        (_ARM_ACCUMULATING, ARM_DOT_ACC),
        (_ARM, ARM_DOT),
        ("cl_khr_integer_dot_product", KHRONOS_DOT),
    ],
}
"""By the family of schedules, best first: the name of a platform or of an extension, and what to probe for there."""


def offered(family: str, platform: str, extensions: str) -> list[Instruction]:
    """Probes run in the user's process, and a compiler may abort on another's dialect. So each gets only its own."""
    names = {platform.strip(), *extensions.split()}
    return [instruction for name, instruction in FOR_DRIVERS[family] if name in names]
