"""Compile the kernels that a large NVIDIA card would get, and list their registers and spills. Needs no GPU.

    python benchmarks/spills.py [--batch N] [MODEL ...]

Needs clang, libclc and ptxas (PyPI's nvidia-cuda-nvcc-cu12 has one). NVIDIA's driver has its own front end, so its
counts may differ a little. Exits with 1 if a kernel spills, or keeps an array in memory rather than in registers.
"""

from __future__ import annotations

import argparse
import re
import subprocess
import sys
from dataclasses import replace

import table

from delegate import tools, zoo
from delegate.cache import default_folder
from delegate.compiler.pipeline import compile_graph
from delegate.compiler.target import Target
from delegate.devices.interface import storage_in
from delegate.passes import optimize

_H100 = Target(family="gpu", workers=132, lanes=4, group_size=1024, local_bytes=48 * 1024)
_USAGE = re.compile(
    r"properties for (run\d+)\s+(\d+) bytes stack frame, (\d+) bytes spill stores.*?Used (\d+) reg", re.S
)


def main() -> int:
    arguments, faults = _parse_arguments(), []
    table.head("model", "launches", "kernels", "most registers", "spilled bytes", "stack bytes")
    for name in arguments.models:
        graph = tools.load(name, None, arguments.batch).model.subgraphs[0]
        optimize(graph)
        plan = compile_graph(graph, replace(_H100, precision=arguments.precision), storage_in(default_folder()).weights)
        usage = {
            kernel: list(map(int, numbers)) for kernel, *numbers in _USAGE.findall(_assemble(plan.source, arguments))
        }
        routines = {launch.kernel: launch.name for launch in plan.launches}
        if usage.keys() != routines.keys():
            raise RuntimeError(f"ptxas did not report on every kernel of {name}")
        faults += [f"{name}: {routines[x]} has a stack of {usage[x][0]} bytes" for x in usage if usage[x][0]]
        stack, spilled, registers = map(max, zip(*usage.values(), strict=True))
        table.row(name, *map(str, (len(plan.launches), len(usage), registers, spilled, stack)))
    print(*faults, sep="\n", end="\n" * bool(faults), file=sys.stderr)
    return int(bool(faults))


def _assemble(source: str, arguments: argparse.Namespace) -> str:
    """What ptxas says of the source."""
    front = [arguments.clang, "-x", "cl", "-cl-std=CL1.2", "-target", "nvptx64--nvidiacl", "-march=sm_80", "-O3", "-w"]
    # Without the full header, clang 14 declares vload_half only for devices that compute in halves.
    front += ["-cl-no-stdinc", "-Xclang", "-finclude-default-header"]
    front += ["-Xclang", "-mlink-builtin-bitcode", "-Xclang", arguments.libclc, "-S", "-o", "-", "-"]
    assembly = subprocess.run(front, input=source, stdout=subprocess.PIPE, text=True, check=True).stdout
    back = [arguments.ptxas, "-v", "-arch=sm_90", "-o", "/dev/null", "-"]
    return subprocess.run(back, input=assembly, stderr=subprocess.PIPE, text=True, check=True).stderr


def _parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument(
        "models", nargs="*", default=zoo.NAMES, help="files or built-in names; by default, all built in"
    )
    parser.add_argument("--batch", type=int, help="of the built-in models")
    parser.add_argument("--precision", choices=["float32", "float16"], default="float32")
    parser.add_argument("--clang", default="clang")
    parser.add_argument("--libclc", default="/usr/lib/clc/nvptx64--nvidiacl.bc")
    parser.add_argument("--ptxas", default="ptxas")
    return parser.parse_args()


if __name__ == "__main__":
    sys.exit(main())
