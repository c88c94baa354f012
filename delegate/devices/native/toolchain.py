"""Compiling and linking with the clang and the linkers in the `ziglang` package. They run in child processes."""

from __future__ import annotations

import contextlib
import os
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path

from delegate.cancelling import stop_if_unwanted
from delegate.devices.interface import gist
from delegate.devices.native.builtins import header_for
from delegate.devices.native.libraries import Platform, Unit, zig_path
from delegate.errors import DeviceError

_OLDEST_MACOS = "11.0"
_TRIPLES = {"linux": "linux-gnu", "darwin": f"macos{_OLDEST_MACOS}", "win32": "windows-gnu"}
_FLAGS = "-O2 -fPIC -w -fno-stack-protector -fno-asynchronous-unwind-tables -fvisibility=hidden -ffreestanding"
_LANGUAGES = {
    "c": "-x c -std=c11",
    # The source is written in vectors already. Vectorising it again would only take time.
    "cl": "-x cl -cl-std=CL1.2 -cl-no-stdinc -fno-vectorize -fno-slp-vectorize",
}
_PATIENCE = 0.05
"""Seconds between looks at whether a build is still wanted."""
_EXPORTS = {"win32": "__attribute__((dllexport))"}


def build_library(units: Sequence[Unit], platform: Platform) -> bytes:
    """A shared library that needs no other, but for libSystem on macOS. Raises DeviceError on any failure."""
    try:
        with tempfile.TemporaryDirectory(prefix="delegate-") as name:
            folder = Path(name)
            objects = [f"unit{number}.o" for number in range(len(units))]
            _run_all([_compiling(unit, folder / x, platform) for unit, x in zip(units, objects, strict=True)], folder)
            _run_all([_linking(objects, "library", platform)], folder)
            return (folder / "library").read_bytes()
    except OSError as error:
        raise DeviceError(f"the compiler could not be run: {error}") from error


def predefined_macros(architecture: str, cpu: str) -> set[str] | None:
    """What clang says of a processor that it knows by this name, or None if it does not."""
    flag = f"-march={cpu}" if architecture == "x86_64" else f"-mcpu={cpu}"
    command = [_zig(), "clang", f"--target={architecture}-linux-gnu", flag, "-x", "c", "-E", "-dM", "-"]
    done = subprocess.run(command, input="", capture_output=True, text=True, check=False)
    return None if done.returncode else {line.split()[1] for line in done.stdout.splitlines()}


def _compiling(unit: Unit, result: Path, platform: Platform) -> list[str]:
    source = result.with_suffix(".source")
    source.write_text(header_for(unit.source) + unit.source if unit.language == "cl" else unit.source, "utf-8")
    export = _EXPORTS.get(platform.system, '__attribute__((visibility("default")))')
    flags = f"{_LANGUAGES[unit.language]} {_FLAGS} {platform.processor.flags}".split()
    return [
        "clang",
        f"--target={platform.processor.architecture}-{_TRIPLES[platform.system]}",
        *flags,
        f"-DEXPORTED={export}",
        "-c",
        source.name,
        "-o",
        result.name,
    ]


def _linking(objects: list[str], result: str, platform: Platform) -> list[str]:
    if platform.system == "win32":
        return ["lld-link", "-lldmingw", "-dll", "-noentry", "-nodefaultlib", *objects, f"-out:{result}"]
    if platform.system == "darwin":
        # Zig's own linker signs the library. Unless told, it first spends ten seconds building run-time libraries.
        flags = ["-dynamic", "-fno-compiler-rt", "-fno-ubsan-rt", "-fno-allow-shlib-undefined", "-fstrip"]
        target = f"{platform.processor.architecture}-macos.{_OLDEST_MACOS}"
        return ["build-lib", *flags, "-target", target, *objects, f"-femit-bin={result}"]
    return ["ld.lld", "-shared", "--no-undefined", "-z", "noexecstack", *objects, "-o", result]


def _run_all(commands: list[list[str]], folder: Path) -> None:
    environment = os.environ | {"ZIG_GLOBAL_CACHE_DIR": str(folder), "ZIG_LOCAL_CACHE_DIR": str(folder)}
    children: list[subprocess.Popen[bytes]] = []
    try:
        for arguments in commands:
            pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
            children.append(subprocess.Popen([_zig(), *arguments], cwd=folder, env=environment, **pipes))  # type: ignore[call-overload]
        for child in children:
            log = _output_of(child).decode(errors="replace")
            if child.returncode:
                raise DeviceError(f"the compiler failed: {gist(log) or f'its exit status was {child.returncode}'}")
    finally:
        for child in children:
            with child:
                child.kill()


def _output_of(child: subprocess.Popen[bytes]) -> bytes:
    while True:
        stop_if_unwanted()
        with contextlib.suppress(subprocess.TimeoutExpired):
            return child.communicate(timeout=_PATIENCE)[0]


def _zig() -> str:
    if (path := zig_path()) is None:
        raise DeviceError("no compiler is installed")
    return str(path)
