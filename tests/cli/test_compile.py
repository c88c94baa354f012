"""A cache that is filled ahead, and a machine with no compiler that starts from it."""

import os
import shutil
import stat
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import delegate
from delegate.delegation.caching import fingerprints
from delegate.devices.native.cross import processor_named
from tests.support.engines import oracle, run, to_bytes
from tests.support.rewriting import Sketch

CONTAINER = """
import os, platform, sys
sys.modules["ziglang"] = None
platform.node = lambda: "elsewhere"
import numpy, delegate
from ai_edge_litert.interpreter import Interpreter

host, threads, rows = sys.argv[1] == "host", int(sys.argv[2]), int(sys.argv[3])
opencl = delegate.OpenCLDelegate(selection="all", device="native", strict=False)
make = Interpreter if host else delegate.Interpreter
interpreter = make("model.tflite", num_threads=threads, experimental_delegates=[opencl])
interpreter.resize_tensor_input(0, (rows, 512))
interpreter.allocate_tensors()
interpreter.set_tensor(0, numpy.ones((rows, 512), "f"))
interpreter.invoke()
numpy.save("result.npy", interpreter.get_tensor(interpreter.get_output_details()[0]["index"]))
print(opencl.report().device, opencl.report().kernels, "pyopencl" in sys.modules)
"""


def model(rows=8):
    add = Sketch()
    return add.finish(add("TANH", add.layer("FULLY_CONNECTED", add.input(rows, 512), 256, 512)))


@pytest.fixture
def ship(command, monkeypatch):
    """Compiles with these flags, and copies the cache as a container's build would, with new times."""
    monkeypatch.setattr(fingerprints, "GENERATOR", f"{fingerprints.SOURCE_DIGEST} {np.__version__}")
    delegate.save(model(), "model.tflite")

    def compile(*flags):
        result = command("compile", "model.tflite", "--cache-dir", "filled", *flags)
        shutil.copytree("filled", "shipped", copy_function=shutil.copy)
        return result

    return compile


def start(way="own", threads=2, rows=8):
    environment = os.environ | {"DELEGATE_CACHE_DIR": "shipped", "PYTHONPATH": str(Path(delegate.__file__).parents[1])}
    command = [sys.executable, "-c", CONTAINER, way, str(threads), str(rows)]
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    if done.returncode == 0:
        (expected,) = run(oracle(to_bytes(model(rows))), [np.ones((rows, 512), np.float32)])
        np.testing.assert_allclose(np.load("result.npy"), expected, atol=1e-4)
    return done


def test_a_machine_with_no_compiler_starts_from_the_folder(ship):
    assert "3 threads, 502 shapes" in ship("--shape", "8-508,512", "--shape", "20,512", "--num-threads", "3").out
    assert all(path.stat().st_mode & stat.S_IROTH for path in Path("filled").rglob("*"))
    for way, threads, rows in [("own", 2, 9), ("own", 1, 377), ("host", 2, 8), ("host", 2, 41)]:
        done = start(way, threads, rows)
        assert done.stdout.split()[-2:] == ["1", "False"], done.stderr


def test_a_shape_that_was_not_compiled_is_named(ship):
    ship("--shape", "20,512")
    assert start(rows=20).stdout.split()[-2] == "1"
    assert "no compiler is installed" in start(rows=10).stderr


def test_a_range_without_an_open_plan_is_compiled_shape_by_shape(command):
    add = Sketch()
    delegate.save(add.finish(add("MATRIX_DIAG", add.input(4, 64))), "model.tflite")
    flags = ["compile", "model.tflite", "--cache-dir", "c", "--selection", "all", "--shape"]
    assert "3 shapes" in command(*flags, "4,8-10").out
    assert "MATRIX_DIAG needs to know" in command(*flags, "4,1-999", status=1).err


def test_code_for_an_older_processor_serves_and_code_for_another_does_not(ship):
    is_x86 = processor_named("native").architecture == "x86_64"
    ship("--cpu", "cortex-a72" if is_x86 else "haswell")
    assert "has no code for this processor" in start().stderr
    shutil.rmtree("shipped")
    ship("--cpu", older := "x86-64-v2" if is_x86 else "armv8")
    assert start().stdout.startswith(f"native CPU ({older}) 1")


def test_damaged_code_is_never_loaded(ship):
    ship()
    libraries = [path for path in Path("shipped/compiled").iterdir() if path.read_bytes().startswith(b"\x7fELF")]
    largest = max(libraries, key=lambda path: b"entry" in path.read_bytes())
    largest.write_bytes(largest.read_bytes()[:-1] + b"\1")
    assert "no compiler is installed" in start().stderr


@pytest.mark.parametrize(
    ("name", "kind"),
    [("haswell", "x86-64-v3"), ("znver4", "x86-64-v4-vbmi"), ("alderlake", "x86-64-v3-vnni"), ("cortex-a72", "armv8")],
)
def test_a_processor_goes_by_the_name_that_clang_has_for_it(name, kind):
    assert processor_named(name).name == kind


@pytest.mark.parametrize(
    ("flags", "status", "reason"),
    [
        ([], 2, "--cache-dir"),
        (["--cache-dir", "c", "--cpu", "pentium4"], 1, "pentium4"),
        (["--cache-dir", "c", "--shape", "9-3,512"], 2, "rising ranges"),
        (["--cache-dir", "c", "--shape", "1-999,511"], 1, "do not fit"),
        (["--cache-dir", "c", "--shape", "nothing=1,512"], 1, "nothing"),
        (["--cache-dir", "c", "--schedules", "gpu"], 1, "native CPU device"),
        (["--cache-dir", "model.tflite/c"], 1, "cannot be written"),
    ],
)
def test_a_bad_request_is_named(command, flags, status, reason):
    delegate.save(model(), "model.tflite")
    assert reason in command("compile", "model.tflite", *flags, status=status).err
