"""The platforms that the toolchain builds for, and ways to see what it built."""

import subprocess
import tempfile
from pathlib import Path

from delegate.devices.native import toolchain
from delegate.devices.native.libraries import Platform, _loaded, zig_path
from delegate.devices.native.processors import PROCESSORS

BY_NAME = {processor.name: processor for processor in PROCESSORS}
PLATFORMS = [
    *(Platform(processor, "linux") for processor in PROCESSORS),
    *(
        Platform(BY_NAME[name], system)
        for system in ("darwin", "win32")
        for name in ("x86-64-v2", "x86-64-v3", "armv8-dotprod")
    ),
]
"""Every processor, and each other system on both architectures."""


def platform_name(platform):
    return f"{platform.system}-{platform.processor.name}"


def loaded(units, processor):
    return _loaded(None, toolchain.build_library(units, Platform(processor)))


def assembly(unit, processor):
    with tempfile.TemporaryDirectory() as folder:
        arguments = toolchain._compiling(unit, result := Path(folder, "unit.s"), Platform(processor, "linux"))
        subprocess.run([zig_path(), *arguments, "-S"], cwd=folder, check=True)
        return result.read_text()
