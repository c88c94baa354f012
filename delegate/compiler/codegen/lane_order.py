"""The order in which a vector holds its lanes.

A vector of 64-bit lanes fills two registers of AVX2 or AVX-512, and moving values across a register's parts is slow. So
the first register holds the even lanes and the second the odd ones, which a shift or a blend takes from 32-bit lanes
and back. Elementwise work is the same in any order; only conversions, loads and stores must know.
"""

from __future__ import annotations

_SPLIT = {"long8": 8, "ulong8": 8, "long16": 16, "ulong16": 16}


def from_memory(text: str, kind: str) -> str:
    if not (lanes := _SPLIT.get(kind)):
        return text
    return _swizzled(text, [*range(0, lanes, 2), *range(1, lanes, 2)])


def to_memory(text: str, kind: str) -> str:
    if not (lanes := _SPLIT.get(kind)):
        return text
    return _swizzled(text, [lane // 2 + lane % 2 * lanes // 2 for lane in range(lanes)])


def converted(text: str, kind: str, wanted: str) -> str:
    """From one of OpenCL's types to another with as many lanes."""
    if (lanes := _SPLIT.get(wanted)) and kind == f"int{lanes}":
        pairs = f"as_long{lanes // 2}({text})"
        return f"as_{wanted}((long{lanes})({pairs} << 32 >> 32, {pairs} >> 32))"
    if (lanes := _SPLIT.get(kind)) and wanted == f"int{lanes}":
        return f"as_{wanted}((({text}).lo & 0xffffffff) | ({text}).hi << 32)"
    return from_memory(f"convert_{wanted}({to_memory(text, kind)})", wanted)


def _swizzled(text: str, order: list[int]) -> str:
    return f"({text}).s{''.join(f'{lane:x}' for lane in order)}"
