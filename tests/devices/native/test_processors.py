"""Which code each kind of machine is given."""

import io
from types import SimpleNamespace

import pytest

from delegate.devices.native import processors

AVX2 = ["SSSE3", "SSE41", "SSE42", "POPCNT", "AVX", "AVX2", "FMA3", "F16C"]
AVX512 = [*AVX2, "AVX512F", "AVX512BW", "AVX512CD", "AVX512DQ", "AVX512VL"]


def best(monkeypatch, system, machine, numpy_finds=(), cpuinfo="", bits=64, windows_build="", windows_finds=()):
    core = SimpleNamespace(__cpu_features__={"AVX512F": False} | dict.fromkeys(numpy_finds, True))
    kernel = SimpleNamespace(IsProcessorFeaturePresent=lambda number: number in windows_finds)
    stand_ins = {
        "sys": SimpleNamespace(platform=system, maxsize=2 ** (bits - 1) - 1),
        "platform": SimpleNamespace(machine=lambda: machine),
        "sysconfig": SimpleNamespace(get_platform=lambda: windows_build),
        "importlib": SimpleNamespace(import_module=lambda _: core),
        "ctypes": SimpleNamespace(windll=SimpleNamespace(kernel32=kernel)),
        "Path": lambda _: SimpleNamespace(open=lambda: io.StringIO(f"processor\t: 0\n{cpuinfo}\n")),
        "_features": processors._features.__wrapped__,
    }
    for name, stand_in in stand_ins.items():
        monkeypatch.setattr(processors, name, stand_in)
    return next((processor.name for processor in processors.usable_processors()), None)


@pytest.mark.parametrize(
    ("expected", "system", "machine", "details"),
    [
        (None, "linux", "x86_64", {"numpy_finds": AVX2[:1]}),
        ("x86-64-v2", "linux", "x86_64", {"numpy_finds": AVX2[:5]}),
        ("x86-64-v3", "linux", "x86_64", {"numpy_finds": AVX2}),
        ("x86-64-v3-vnni", "linux", "x86_64", {"numpy_finds": AVX2, "cpuinfo": "flags\t: avx2 avx_vnni"}),
        ("x86-64-v4", "linux", "x86_64", {"numpy_finds": AVX512}),
        ("x86-64-v4-vbmi", "linux", "x86_64", {"numpy_finds": [*AVX512, "AVX512VNNI", "AVX512VBMI"]}),
        ("x86-64-v4-vnni", "linux", "x86_64", {"numpy_finds": [*AVX512, "AVX512VNNI"]}),
        ("armv8", "linux", "aarch64", {"numpy_finds": ["ASIMD"]}),
        ("armv8-dotprod", "linux", "aarch64", {"numpy_finds": ["ASIMD", "ASIMDDP"]}),
        ("armv8-i8mm", "linux", "aarch64", {"numpy_finds": ["ASIMD", "ASIMDDP"], "cpuinfo": "Features\t: fp i8mm"}),
        (None, "linux", "aarch64", {"numpy_finds": ["ASIMD", "ASIMDDP"], "bits": 32}),
        (None, "linux", "riscv64", {}),
        ("armv8-dotprod", "darwin", "arm64", {}),
        ("x86-64-v3", "darwin", "x86_64", {"numpy_finds": AVX2}),
        ("x86-64-v3", "win32", "AMD64", {"windows_build": "win-amd64", "numpy_finds": AVX2}),
        ("x86-64-v2", "win32", "ARM64", {"windows_build": "win-amd64", "numpy_finds": AVX2[:4], "windows_finds": [43]}),
        ("armv8", "win32", "ARM64", {"windows_build": "win-arm64"}),
        ("armv8-dotprod", "win32", "ARM64", {"windows_build": "win-arm64", "windows_finds": [43]}),
    ],
)
def test_a_machine_gets_the_best_code_that_it_can_run(monkeypatch, expected, system, machine, details):
    assert best(monkeypatch, system, machine, **details) == expected
