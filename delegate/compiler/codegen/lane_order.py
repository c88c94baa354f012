"""The order in which a vector holds its lanes.

Eight lanes of 64 bits fill two AVX2 registers, and moving values across a register's halves is slow. So the first
register holds the even lanes and the second the odd ones, which a shift or a blend takes from 32-bit lanes and back.
Elementwise work is the same in any order; only conversions, loads and stores must know.
"""

from __future__ import annotations

_SPLIT = {"long8", "ulong8"}


def from_memory(text: str, kind: str) -> str:
    return f"({text}).s02461357" if kind in _SPLIT else text


def to_memory(text: str, kind: str) -> str:
    return f"({text}).s04152637" if kind in _SPLIT else text


def converted(text: str, kind: str, wanted: str) -> str:
    """From one of OpenCL's types to another with as many lanes."""
    if kind == "int8" and wanted in _SPLIT:
        return f"as_{wanted}((long8)(as_long4({text}) << 32 >> 32, as_long4({text}) >> 32))"
    if kind in _SPLIT and wanted == "int8":
        return f"as_int8((({text}).lo & 0xffffffff) | ({text}).hi << 32)"
    return from_memory(f"convert_{wanted}({to_memory(text, kind)})", wanted)
