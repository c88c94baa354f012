"""Definitions that routines rely on. A program gets those that it mentions."""

from __future__ import annotations

import re
from collections.abc import Iterable
from importlib import resources
from string import Template

from delegate.compiler.instructions import Instruction


def resource(name: str, package: str | None = __package__) -> str:
    """A file of OpenCL C from this package."""
    return resources.files(package).joinpath(name).read_text(encoding="utf-8")


def with_prelude(body: str, instructions: Iterable[Instruction]) -> str:
    templates = {name: resource(f"{name}.cl") for name in ("hyperbolic_tangent", "exponential")}
    templates |= {instruction.function: instruction.template for instruction in instructions}
    for function, template in templates.items():
        for lanes in sorted(set(map(int, re.findall(rf"\b{function}(\d+)\(", body)))):
            sizes = {"lanes": lanes, "n": lanes if lanes > 1 else "", "shorts": 2 * lanes, "bytes": 4 * lanes}
            body = Template(template).substitute(sizes, bits=32 * lanes) + body
    kinds = sorted(set(re.findall(r"\bunaligned_(\w+)", body)))
    return "".join(f"typedef {kind} __attribute__((aligned(1))) unaligned_{kind};\n" for kind in kinds) + body
