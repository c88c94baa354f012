"""Definitions that kernels rely on. A program gets those that it mentions."""

from __future__ import annotations

import re
import sys
from collections.abc import Iterable
from pathlib import Path
from string import Template

from delegate.compiler.instructions import Instruction

WIDEST_JOINED = 64
"""Lanes of the widest vector. Only clang has more than 16."""
_JOINED_TYPE = Template(
    "typedef $kind $kind$n __attribute__((ext_vector_type($n)));\n"
    "#define as_$kind$n(x) __builtin_astype(x, $kind$n)\n"
    "#define convert_$kind$n(x) __builtin_convertvector(x, $kind$n)\n"
)
_JOINED_KINDS = ("float", "int", "uint", "short", "char", "uchar")
_FUNCTIONS = (
    "hyperbolic_tangent", "exponential", "power_of_two", "multiply_add", "rounded_quotient", "rounded_root",
    "widen_bytes",
)  # fmt: skip
"""Each has a file, and may call those that follow it."""


def resource(package: str, name: str) -> str:
    """A file of source code that is installed with a package, which must have been imported."""
    return Path(sys.modules[package].__path__[0], name).read_text(encoding="utf-8")


def prelude_for(body: str, instructions: Iterable[Instruction]) -> str:
    templates = {name: resource("delegate.compiler.codegen", f"{name}.cl") for name in _FUNCTIONS}
    templates |= {instruction.function: instruction.template for instruction in instructions}
    prelude = ""
    for function, template in templates.items():
        for lanes in sorted(set(map(int, re.findall(rf"{function}(\d+)\(", prelude + body)))):
            sizes = {"lanes": lanes, "n": lanes if lanes > 1 else "", "shorts": 2 * lanes, "bytes": 4 * lanes}
            prelude = Template(template).substitute(sizes, bits=32 * lanes) + prelude
    kinds = sorted(set(re.findall(r"unaligned_(\w+)", body)))
    wide = sorted(set(re.findall(r"(?:float|int|short)(32|64)\b", body)))
    joined = "".join(_JOINED_TYPE.substitute(kind=kind, n=lanes) for lanes in wide for kind in _JOINED_KINDS)
    unaligned = "".join(f"typedef {kind} __attribute__((aligned(1))) unaligned_{kind};\n" for kind in kinds)
    return joined + unaligned + prelude
