"""The special instructions of each kind of processor, as functions for our own clang."""

from __future__ import annotations

from delegate.compiler.instructions import (
    DOT_BYTES,
    DOT_CODES,
    DOT_PAIRS,
    DOT_SHORTS,
    DOT_SIGNED_BYTES,
    LOOK_UP,
    LOOK_UP_IN_LANES,
    MATRIX_PRODUCT,
    PLACE_BYTE,
    Instruction,
    dot_product,
)


def _dot_codes(body: str, total: str = "return sums;", before: str = "") -> Instruction:
    return dot_product(
        DOT_CODES, body, f"{before}static inline int$n {DOT_CODES}_total$lanes(int$n sums) {{\n  {total}\n}}\n"
    )


def _assembly(instructions: str, results: str, operands: str) -> str:
    return f'__asm__("{instructions}" : {results} : {operands});\n  return sums;'


def _multiply_then_add(multiply: str, add: str, operands: str) -> str:
    results = '"+v"(sums), "=&v"(both)'
    return "int$n both;\n  " + _assembly(f"{multiply} %3, %2, %1; {add} %1, %0, %0", results, operands)


_AVX_LOOK_UP = Instruction(
    LOOK_UP,
    """static inline uchar32 look_up32(__global const uchar *table, uchar32 bytes) {
  uchar32 halves[2] = {0, 0}, places = bytes & (uchar)127;
  #pragma unroll
  for (int row = 0; row < 8; row++, places -= (uchar)16) {
    #pragma unroll
    for (int upper = 0; upper < 2; upper++) {
      uchar16 entries = vload16(16 + 8 * upper + row, table);
      uchar32 picked;
      __asm__("vpshufb %2, %1, %0" : "=x"(picked) : "x"((uchar32)(entries, entries)), "x"(places));
      halves[upper] ^= picked;
    }
  }
  return bytes > (uchar)127 ? halves[1] : halves[0];
}
""",
)


_VBMI_LOOK_UP = Instruction(
    LOOK_UP,
    """static inline uchar64 look_up64(__global const uchar *table, uchar64 bytes) {
  uchar64 halves[2];
  #pragma unroll
  for (int upper = 0; upper < 2; upper++) {
    __global const int *words = (__global const int *)table + 32 * upper;
    halves[upper] = bytes;
    __asm__("vpermi2b %2, %1, %0" : "+v"(halves[upper]) : "v"(vload16(0, words)), "v"(vload16(1, words)));
  }
  return bytes > (uchar)127 ? halves[1] : halves[0];
}
""",
)
_AVX512_LOOK_UP = Instruction(
    LOOK_UP_IN_LANES,
    """static inline int16 look_up_in_lanes16(__global const uchar *table, int16 places) {
  __global const int *words = (__global const int *)table;
  int16 quads = places >> 2;
  int16 low = __builtin_ia32_vpermi2vard512(vload16(0, words), quads, vload16(1, words));
  int16 high = __builtin_ia32_vpermi2vard512(vload16(2, words), quads, vload16(3, words));
  int16 entries = (places & 128) != 0 ? high : low;
  return __builtin_elementwise_fshr(entries, entries, places << 3);
}
""",
)


_AVX_PLACE_BYTE = Instruction(
    PLACE_BYTE,
    """static inline int$n place_byte$lanes(int$n values, int bits) {
  // A load copies the bytes to each part of the register for nothing, and a shuffle then picks those of that part.
  union { uchar$n bytes[4]; int$n words; } copies;
  int$n picks, placed;
  #pragma unroll
  for (int lane = 0; lane < $lanes; lane++) {
    copies.bytes[lane % 4] = __builtin_convertvector(values, uchar$n);
    picks[lane] = ~((lane ^ 255) << bits);
  }
  __asm__("vpshufb %2, %1, %0" : "=v"(placed) : "v"(copies.words), "v"(picks));
  return placed;
}
""",
)


_AVX512_POWER_OF_TWO = Instruction(
    "power_of_two",
    """static inline float$n power_of_two$lanes(float$n x) {
  union { float$n whole; float16 parts[($lanes + 15) / 16]; } given = {.parts = {0.0f}}, found;
  given.whole = x;
  #pragma unroll
  for (int part = 0; part < ($lanes + 15) / 16; part++)
    found.parts[part] = __builtin_ia32_reduceps512_mask(given.parts[part], 9, (float16)(0.0f), -1, 4);
  // A minimax polynomial on [0, 1], for what is left above the floor.
  float$n rest = found.whole, series = (rest * 0.0018671305f + 0.009017029f) * rest + 0.055799913f;
  found.whole = ((series * rest + 0.24016444f) * rest + 0.6931513f) * rest + 1.0f;
  #pragma unroll
  for (int part = 0; part < ($lanes + 15) / 16; part++) {
    // Subnormal results, which are slow, become zero.
    ushort is_normal = __builtin_ia32_cmpps512_mask(given.parts[part], (float16)(-126.0f), 21, -1, 4);
    found.parts[part] =
        __builtin_ia32_scalefps512_mask(found.parts[part], given.parts[part], (float16)(0.0f), is_normal, 4);
  }
  return found.whole;
}
""",
)
"""Takes the place of the plain function of that name."""


def _vnni(prefix: str, register: str) -> tuple[Instruction, ...]:
    def adding(mnemonic: str, first: str = "left", second: str = "right") -> str:
        operands = f'"{register}"({first}), "{register}"({second})'
        return _assembly(f"{prefix}{mnemonic} %2, %1, %0", f'"+{register}"(sums)', operands)

    on_codes = _dot_codes(adding("vpdpbusd", "right", "left"))
    on_bytes, on_shorts = dot_product(DOT_BYTES, adding("vpdpbusd")), dot_product(DOT_SHORTS, adding("vpdpwssd"))
    return on_bytes, on_shorts, on_codes, _AVX_PLACE_BYTE


def _neon(body: str, spare_registers: int, before: str = "") -> tuple[Instruction, ...]:
    """Codes are small enough to be signed bytes."""
    return dot_product(DOT_SIGNED_BYTES, body, before, spare_registers), _dot_codes(body, before=before)


# Sums of codes fit 16 bits, so without VNNI they are widened only once.
SSSE3 = (
    dot_product(DOT_SHORTS, '__asm__("pmaddwd %1, %0" : "+x"(left) : "x"(right));\n  return sums + left;'),
    _dot_codes(
        _assembly("pmaddubsw %2, %1; paddw %1, %0", '"+x"(sums), "+&x"(right)', '"x"(left)'),
        _assembly("pmaddwd %1, %0", '"+x"(sums)', '"x"((int$n)(0x10001))'),
    ),
)
_AVX_CODES = _dot_codes(
    _multiply_then_add("vpmaddubsw", "vpaddw", '"v"(right), "v"(left)'),
    _assembly("vpmaddwd %1, %0, %0", '"+v"(sums)', '"v"((int$n)(0x10001))'),
)
_AVX_PAIRS = dot_product(
    DOT_PAIRS,
    'int$n both;\n  __asm__("vpmaddubsw %2, %1, %0" : "=v"(both) : "v"(left), "v"(right));\n  '
    + _assembly("vpmaddwd %2, %1, %1; vpaddd %1, %0, %0", '"+v"(sums), "+v"(both)', '"v"((int$n)(0x10001))'),
    spare_registers=4,
)
AVX2 = (
    dot_product(
        DOT_SHORTS,
        'int$n both;\n  __asm__("vpmaddwd %2, %1, %0" : "=v"(both) : "v"(left), "v"(right));\n  return sums + both;',
    ),
    _AVX_CODES,
    _AVX_PAIRS,
    _AVX_LOOK_UP,
)
AVX512 = (
    # Left to itself, the compiler puts the additions last, and a depthwise layer's products then spill.
    dot_product(DOT_SHORTS, _multiply_then_add("vpmaddwd", "vpaddd", '"v"(left), "v"(right)'), spare_registers=3),
    _AVX_CODES,
    _AVX_PAIRS,
    _AVX512_LOOK_UP,
    _AVX512_POWER_OF_TWO,
)
AVX_VNNI = (*_vnni("%{vex%} ", "x"), _AVX_LOOK_UP)
AVX512_VNNI = (*_vnni("", "v"), _AVX512_LOOK_UP, _AVX512_POWER_OF_TWO)
AVX512_VBMI = (*_vnni("", "v"), _VBMI_LOOK_UP, _AVX512_POWER_OF_TWO)

# Arm needs no DOT_SHORTS: for plain products of narrow integers the compiler picks `smlal` itself.
NEON_DOT = _neon(
    # Left to itself, the compiler copies the word to every lane, which takes a turn of the units that multiply.
    _assembly("sdot %0.4s, %1.16b, %2.4b[0]", '"+w"(sums)', '"w"(right), "w"(as_float(left.s0))'),
    spare_registers=4,
)
NEON_I8MM = (
    dot_product(
        MATRIX_PRODUCT,
        "return smmla(sums, as_char16(left), as_char16(right));",
        'int4 smmla(int4, char16, char16) __asm("llvm.aarch64.neon.smmla.v4i32.v16i8");\n',
    ),
    *NEON_DOT,
)
NEON = _neon(
    """char16 x = as_char16(as_short8(left).s00001111), y = as_char16(as_short8(right).s02461357);
  sums += add_pairs(convert_short8(x.lo) * convert_short8(y.lo));
  __asm__("" : "+w"(sums));
  return sums + add_pairs(convert_short8(x.hi) * convert_short8(y.hi));""",
    spare_registers=10,
    before='int4 add_pairs(short8) __asm("llvm.aarch64.neon.saddlp.v4i32.v8i16");\n',
)
"""A `smull` and a `sadalp` for each half of a word: adding the halves in 16 bits would overflow at -128. The empty
assembly keeps the compiler from regrouping the sums, which would take a third instruction."""
