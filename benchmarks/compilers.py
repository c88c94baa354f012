"""Build models with the compilers of real GPUs, and list what they make of the kernels. Needs no GPU.

    python benchmarks/compilers.py [--only COMPILER]... [--kernels] [--listings FOLDER] [MODEL ...]

compiler   GPU               needs
nvidia     H100              clang, libclc, ptxas and nvdisasm. NVIDIA's driver has its own front end, so it may differ
rocm       Radeon 7900 XTX   clang and ROCm's device libraries
radeonsi   Radeon 7900 XTX   Mesa's OpenCL driver and its drm-shim, which poses as a GPU that executes nothing
intel      Arc A770          ocloc
freedreno  Adreno 660        as for radeonsi

A compiler that is not installed is left out. A kernel's hot loop is the innermost one with the most multiply-adds, and
its share counts every instruction there, waits included. The table has the least and the median share among the
launches of matrix products. Exits with 1 if a kernel spills, or keeps anything else in scratch memory. Listings
are found by their source, so empty their folder when a compiler changes.
"""

from __future__ import annotations

import argparse
import functools
import hashlib
import logging
import os
import re
import shutil
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple, NoReturn
from unittest import mock

import table

from delegate import tools, zoo
from delegate.cache import default_folder
from delegate.compiler import instructions
from delegate.compiler.pipeline import compile_graph
from delegate.compiler.plan import Plan
from delegate.compiler.target import Target
from delegate.compiler.vendors import ADRENO, DESKTOP, INTEL, NVIDIA
from delegate.delegation.builder import ProgramBuilder
from delegate.delegation.caching.origins import Deferred
from delegate.delegation.caching.plan_cache import optimized
from delegate.delegation.options import Options
from delegate.devices.interface import storage_in
from delegate.errors import DeviceError
from delegate.graph import Graph
from delegate.tools.engines import Engine
from delegate.tools.inputs.samples import sample_feed

_MESA_BUILD = """
import sys, pyopencl as cl
from delegate.devices.opencl.device import build_options
(device,) = (x for platform in cl.get_platforms() if platform.name == "rusticl" for x in platform.get_devices())
context = cl.Context([device])
for source in sys.stdin.read().split("\\0"):
    print(end="\\0", flush=True)
    try:
        cl.Program(context, source).build(build_options(device)).all_kernels()
    except cl.Error as error:
        if "not fully linked" not in str(error):
            raise
"""
_ROUNDED = "-cl-fp32-correctly-rounded-divide-sqrt"


class Syntax(NamedTuple):
    """Patterns for a compiler's listing. Those for numbers may match several times, or not at all."""

    registers: str
    spills: str
    scratch: str
    instruction: str
    multiply_add: str
    label: str
    branch: str


class Compiler(NamedTuple):
    target: Target
    tools: tuple[str, ...]
    """The flags that name what it needs."""
    build: Callable[[list[str], argparse.Namespace], list[str]]
    """A listing for each source. It is empty if the driver lacks a function, as Mesa 26 lacks `sin` and `cos`."""
    syntax: Syntax


class Usage(NamedTuple):
    registers: int
    spills: int
    scratch: int
    share: float | None


def main() -> int:
    arguments, faults = _parse_arguments(), 0
    logging.disable(logging.WARNING)
    chosen = {name: COMPILERS[name] for name in arguments.only or COMPILERS}
    for name, compiler in list(chosen.items()):
        if missing := [f"--{tool}" for tool in compiler.tools if not getattr(arguments, tool)]:
            print(f"Leaving out {name}: nothing was found for {', '.join(missing)}", file=sys.stderr)
            del chosen[name]
    if not chosen:
        return 2
    headings = "launches", "kernels", "most registers", "kernels that spill", "with scratch", "multiply-adds"
    table.head("model", "compiler", *headings)
    with tempfile.TemporaryDirectory() as folder:
        arguments.listings = arguments.listings or Path(folder)
        for model in arguments.models:
            for name, compiler in chosen.items():
                faults += _report(model, name, compiler, arguments)
    return int(faults > 0)


def _report(model: str, name: str, compiler: Compiler, arguments: argparse.Namespace) -> int:
    """Prints the model's row, and gives the number of kernels at fault."""
    launches = list(_launches(model, replace(compiler.target, precision=arguments.precision), arguments.batch))
    functions = {source: function for function, source in launches}
    listings = _listings(list(functions), name, compiler, arguments)
    usage = {source: _usage(listing, compiler.syntax) for source, listing in listings.items() if listing}
    if unbuilt := [function for source, function in functions.items() if source not in usage]:
        print(f"{name} cannot link {', '.join(unbuilt)} of {model}, which the row leaves out", file=sys.stderr)
    products = [usage[source] for function, source in launches if function.startswith("gemm") and source in usage]
    shares = [x.share for x in products if x.share]
    registers = max((x.registers for x in usage.values()), default=0)
    spilling, scratching = sum(x.spills > 0 for x in usage.values()), sum(x.scratch > 0 for x in usage.values())
    counts = map(str, (len(launches), len(usage), registers, spilling, scratching))
    table.row(Path(model).stem, name, *counts, f"{min(shares):.0%}, {statistics.median(shares):.0%}" if shares else "")
    for source, x in usage.items() if arguments.kernels else ():
        share = "" if x.share is None else f"{x.share:.0%}"
        table.row("", functions[source], "", "", *map(str, (x.registers, x.spills, x.scratch)), share)
    return spilling + scratching


def _listings(sources: list[str], name: str, compiler: Compiler, arguments: argparse.Namespace) -> dict[str, str]:
    """Each is kept beside its source, so that a kernel is built once for all models and all runs."""
    paths = {x: arguments.listings / f"{name}-{hashlib.sha256(x.encode()).hexdigest()[:16]}.txt" for x in sources}
    arguments.listings.mkdir(parents=True, exist_ok=True)
    if new := [source for source in sources if not paths[source].exists()]:
        for source, listing in zip(new, compiler.build(new, arguments), strict=True):
            paths[source].with_suffix(".cl").write_text(source)
            paths[source].write_text(listing)
    return {source: path.read_text() for source, path in paths.items()}


def _launches(model: str, target: Target, batch: int | None) -> Iterator[tuple[str, str]]:
    """The name of each launch's first function, and a source that has its kernel alone."""
    for plan in _plans(model, target, batch):
        kernels = {re.findall(r"void (\w+)\(", x)[0]: x for x in re.split(r"(?=__kernel)", plan.code.kernels) if x}
        for launch in plan.launches:
            kernel = kernels[launch.kernel]
            called = tuple(x for x in plan.code.functions if re.findall(r"void (\w+\()", x)[0] in kernel)
            yield launch.name, _anonymous(str(plan.code._replace(functions=called, kernels=kernel)))


def _anonymous(source: str) -> str:
    """Without comments, and with its functions numbered anew, so that equal kernels have equal sources."""
    numbers: dict[str, int] = {}
    return re.sub(
        r"\b(gemm|map|reduction|attention|run)\d+(?=\()",
        lambda name: f"{name[1]}{numbers.setdefault(name[0], len(numbers))}",
        re.sub(r"(?m)^//.*\n", "", source),
    )


def _plans(model: str, target: Target, batch: int | None) -> Iterator[Plan]:
    for graph, states in _partitions(model, batch):
        yield compile_graph(optimized(graph), target, storage_in(default_folder()).weights, states)


@functools.lru_cache(1)
def _partitions(model: str, batch: int | None) -> list[tuple[Graph, int]]:
    """The graphs that the delegate would build for any signature, each with its number of states. NumPy runs them."""
    found = []

    def record(builder: ProgramBuilder, graph: Graph, states: int = 0, deferred: Deferred | None = None) -> NoReturn:
        found.append((deferred.expanded(graph) if deferred else graph, states))
        raise DeviceError("it is only being listed")

    loaded = tools.load(model, None, batch)
    with mock.patch.object(ProgramBuilder, "build", record):
        for part in [replace(loaded, signature=name) for name in loaded.model.signatures] or [loaded]:
            Engine(part, Options(device="cpu", selection="all", strict=False), None).bind(sample_feed(part))()
    if not found:
        raise RuntimeError(f"no part of {model} can be delegated")
    return found


def _usage(listing: str, syntax: Syntax) -> Usage:
    patterns = syntax.registers, syntax.spills, syntax.scratch
    registers, spills, scratch = (max(map(int, re.findall(x, listing, re.MULTILINE)), default=0) for x in patterns)
    if not registers:
        raise RuntimeError(f"no registers are listed in:\n{listing[-2000:]}")
    return Usage(registers, spills, scratch, _hot_share(listing, syntax))


def _hot_share(listing: str, syntax: Syntax) -> float | None:
    """A loop runs from a label to the last branch back to it."""
    are_multiply_adds, starts, ends = list[bool](), dict[str, int](), dict[int, int]()
    for line in listing.splitlines():
        if label := re.match(syntax.label, line):
            starts[label[1]] = len(are_multiply_adds)
        elif re.match(syntax.instruction, line):
            # AMD writes two operations on a line, and Adreno repeats one.
            repeats = 1 + sum(map(int, re.findall(r"\(rpt(\d)\)", line)))
            are_multiply_adds += [bool(re.search(syntax.multiply_add, x)) for x in line.split("::")] * repeats
            if (branch := re.search(syntax.branch, line)) and branch[1] in starts:
                ends[starts[branch[1]]] = len(are_multiply_adds)
    loops = [(start, end) for start, end in ends.items() if any(are_multiply_adds[start:end])]
    innermost = [are_multiply_adds[a:b] for a, b in loops if not any(a < start and end <= b for start, end in loops)]
    return statistics.mean(max(innermost, key=sum)) if innermost else None


def _run(*command: str | Path, source: str | None = None, **environment: str) -> str:
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    done = subprocess.run(command, input=source, text=True, env=os.environ | environment, check=False, **pipes)
    if done.returncode:
        raise RuntimeError(f"{command[0]} failed:\n{done.stdout[-2000:]}")
    return done.stdout


def _each(build: Callable[[Path, argparse.Namespace], str]) -> Callable[[list[str], argparse.Namespace], list[str]]:
    """For a compiler that takes a file, and may write others beside it."""

    def listing(source: str, arguments: argparse.Namespace) -> str:
        with tempfile.TemporaryDirectory() as folder:
            (file := Path(folder, "kernel.cl")).write_text(source)
            return build(file, arguments)

    return lambda sources, arguments: [listing(source, arguments) for source in sources]


def _nvidia(file: Path, arguments: argparse.Namespace) -> str:
    assembly, binary = file.with_suffix(".ptx"), file.with_suffix(".cubin")
    flags = f"-target nvptx64--nvidiacl -march=sm_80 -O3 -w {_ROUNDED}"
    library = "-Xclang", "-mlink-builtin-bitcode", "-Xclang", arguments.libclc
    _run(arguments.clang, *flags.split(), *library, "-S", "-o", assembly, file)
    return _run(arguments.ptxas, "-v", "-arch=sm_90", "-o", binary, assembly) + _run(arguments.nvdisasm, "-c", binary)


def _rocm(file: Path, arguments: argparse.Namespace) -> str:
    flags = f"-target amdgcn-amd-amdhsa -mcpu=gfx1100 -O3 -w {_ROUNDED} --rocm-device-lib-path={arguments.ocml.parent}"
    listing = _run(arguments.clang, *flags.split(), "-S", "-o", "-", file)
    # Clang 21 also builds each kernel as a function for others to call, which none does.
    return re.sub(r"(?s)\n__clang_ocl_kern_imp_\w+:.*?; MemoryBound", "", listing)


def _intel(file: Path, arguments: argparse.Namespace) -> str:
    output = "-out_dir", file.parent, "-output", "kernel", "-output_no_suffix"
    _run(arguments.ocloc, "compile", "-file", file, "-device", "dg2", "-options", f"-cl-std=CL3.0 {_ROUNDED}", *output)
    _run(arguments.ocloc, "disasm", "-file", file.with_suffix(".bin"), "-device", "dg2", "-dump", file.parent)
    return "".join(part.read_text() for part in [file.parent / ".ze_info", *file.parent.glob(".text.run*.asm")])


def _mesa(shim: str, heading: str, **environment: str) -> Callable[[list[str], argparse.Namespace], list[str]]:
    """The driver builds shaders of its own too. A kernel's listing follows the last `heading`."""

    def build(sources: list[str], arguments: argparse.Namespace) -> list[str]:
        settings = {"LD_PRELOAD": str(getattr(arguments, shim)), "MESA_SHADER_CACHE_DISABLE": "true", **environment}
        output = _run(sys.executable, "-c", _MESA_BUILD, source="\0".join(sources), PYOPENCL_NO_CACHE="1", **settings)
        parts = (part.rpartition(heading) for part in output.split("\0")[1:])
        return [listing.replace("MESA: info: ", "") if found else "" for _, found, listing in parts]

    return build


def _with(target: Target, dot: instructions.Instruction, rounds_correctly: bool = True) -> Target:
    return replace(target, instructions=(dot,), rounds_correctly=rounds_correctly)


_RADEON = r"\t[a-z]+_\w+", r"v_(dual_)?(fma[ac]?k?|ma[cd])_f32|v_dot4", r" ?(\.?L?BB\w+):", r"s_c?branch\w* (\S+)"
COMPILERS = {
    "nvidia": Compiler(
        _with(NVIDIA.target(132, 1024, 48 * 1024), instructions.PTX_DP4A),
        ("clang", "libclc", "ptxas", "nvdisasm"),
        _each(_nvidia),
        Syntax(
            *(r"Used (\d+) registers", r"(\d+) bytes spill stores", r"(\d+) bytes stack frame"),
            *(r"\s+/\*\w{4,}\*/", r"FFMA|IDP", r"(\.L\w+):", r"BRA.* `\((\S+)\)"),
        ),
    ),
    "rocm": Compiler(
        _with(DESKTOP.target(48, 256, 64 * 1024), instructions.AMD_SUDOT4),
        ("clang", "ocml"),
        _each(_rocm),
        Syntax(r"; NumVgprs: (\d+)", r"gpr_spill_count: +(\d+)", r"; ScratchSize: (\d+)", *_RADEON),
    ),
    "radeonsi": Compiler(
        _with(DESKTOP.target(96, 1024, 64 * 1024), instructions.KHRONOS_DOT, rounds_correctly=False),
        ("amdgpu_shim",),
        _mesa(
            "amdgpu_shim", "disassembly:", RUSTICL_ENABLE="radeonsi", AMDGPU_GPU_ID="navi31", AMD_DEBUG="cs,asm,stats"
        ),
        Syntax(r"^VGPRS: (\d+)", r"^Spilled .GPRs: (\d+)", r"^Scratch: (\d+)", *_RADEON),
    ),
    "intel": Compiler(
        _with(INTEL.target(32, 1024, 64 * 1024), instructions.KHRONOS_DOT),
        ("ocloc",),
        _each(_intel),
        Syntax(
            *(r"grf_count: +(\d+)", r"spill_size: +(\d+)", r"(?:spill|private)_size: +(\d+)"),
            *(r"(\(\S+\))? +[a-z][\w.]+ ", r"\bmad .*:f\b|dp4a", r"(L\d+):", r"(?:goto(?:\.b)?|jmpi|while) .* (L\d+)"),
        ),
    ),
    "freedreno": Compiler(
        _with(ADRENO.target(3, 2048, 32 * 1024), instructions.KHRONOS_DOT, rounds_correctly=False),
        ("freedreno_shim",),
        _mesa("freedreno_shim", "NIR (final form)", RUSTICL_ENABLE="freedreno", FD_GPU_ID="660", IR3_SHADER_DEBUG="cs"),
        Syntax(
            *(r"(\d+) full,", r"\bstp\.\w+ .*, (\d+)$", r"^scratch: (\d+)"),
            *(r"(\(\w+\))* ?[a-z][\w.]*( |$)", r"mad\.f32|dp[24]acc", r"(l\d+):", r"(?:br\w*|jump) .*#(l\d+)"),
        ),
    ),
}


def _program(name: str) -> Path | None:
    """On the PATH, perhaps with a version after its name."""
    versions = (path for folder in os.get_exec_path() for path in Path(folder).glob(f"{name}-[0-9]*"))
    return Path(found) if (found := shutil.which(name)) else max(versions, default=None)


def _library(*patterns: str) -> Path | None:
    return max((path for pattern in patterns for path in Path("/").glob(pattern)), default=None)


def _parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument(
        "models", nargs="*", default=zoo.NAMES, help="files or built-in names; by default, all built in"
    )
    parser.add_argument("--only", action="append", choices=COMPILERS, help="a compiler to use; by default, all")
    parser.add_argument("--kernels", action="store_true", help="add a row for each kernel, in its compiler's units")
    parser.add_argument("--batch", type=int, help="of the built-in models")
    parser.add_argument("--precision", choices=["float32", "float16"], default="float32")
    parser.add_argument("--listings", type=Path, help="a folder that keeps sources and listings for later runs")
    found = {name: _program(name) for name in ("clang", "ptxas", "nvdisasm", "ocloc")}
    found["libclc"] = _library("usr/lib/clc/nvptx64--nvidiacl.bc")
    found["ocml"] = _library("usr/lib/llvm-*/lib/clang/*/amdgcn/bitcode/ocml.bc", "opt/rocm/amdgcn/bitcode/ocml.bc")
    found |= {f"{name}-shim": _library(f"usr/lib/*/lib{name}_noop_drm_shim.so") for name in ("amdgpu", "freedreno")}
    for name, path in found.items():
        parser.add_argument(f"--{name}", type=Path, default=path, help="default: %(default)s")
    return parser.parse_args()


if __name__ == "__main__":
    sys.exit(main())
