"""A C program loads the plugin, which starts Python. The library in `litert-lm-api` supplies TFLite's C API."""

import importlib.util
import os
import shutil
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import numpy as np
import pytest

import delegate
from delegate.ops import GraphBuilder
from tests.host.models import noise, op
from tests.host.test_library import needs_library
from tests.support.engines import assert_same, oracle, run, to_bytes
from tests.support.hosts import HOST

C_API = importlib.util.find_spec("litert_lm")
pytestmark = [
    needs_library,
    pytest.mark.skipif(sys.platform != "linux" or HOST != "ai-edge-litert", reason="it runs on Linux, and only once"),
    pytest.mark.skipif(C_API is None and "CI" not in os.environ, reason="needs `pip install litert-lm-api`"),
]
FEED = noise(1, 32, 32, 16)
# Printed whenever the host invokes a partition of ours.
WITNESS = """
import os, sys
def note(frame, event, argument):
    if event == "call" and frame.f_code.co_name == "_invoke_kernel":
        os.write(2, f"invoked in {sys.prefix}\\n".encode())
sys.setprofile(note)
"""


def model():
    """Large enough for the workers to start."""
    builder = GraphBuilder()
    convolution = op("CONV_2D", stride_w=1, stride_h=1)
    x = builder.add(convolution, builder.input(FEED.shape), noise(64, 3, 3, 16, seed=1), noise(64, seed=2))
    return to_bytes(builder.finish(builder.add(op("TANH"), x)))


@pytest.fixture(scope="module")
def c_host(tmp_path_factory):
    """Runs the program with no Python on its PATH, in a locale that Python would adopt."""
    folder, library = tmp_path_factory.mktemp("c_host"), Path(C_API.origin).with_name("liblitert-lm.so")
    source = Path(__file__).with_name("c_host.c")
    linking = [library, f"-Wl,-rpath,{library.parent}", "-ldl", "-pthread"]
    subprocess.run(["cc", source, "-o", folder / "program", *linking], check=True)
    (folder / "model.tflite").write_bytes(model())
    FEED.tofile(folder / "input")
    base = {name: os.environ[name] for name in ("XDG_CACHE_HOME", "DELEGATE_STRICT")} | {"PATH": "", "LANG": "C.UTF-8"}

    def start(scenario, plugin, *options, **environment):
        command = [folder / "program", scenario, plugin, "model.tflite", "input", *options]
        done = subprocess.run(command, cwd=folder, env=base | environment, capture_output=True, timeout=300)
        done.stderr = done.stderr.decode()
        return done

    return start


def install(folder):
    """Lays the package out as a wheel's install does, and gives its library."""
    package = Path(delegate.__file__).parent
    shutil.copytree(package, folder / "delegate")
    return folder / "delegate" / "host" / Path(delegate.library_path()).name


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    """A virtual environment of its own, which borrows the dependencies, and the library in it."""
    prefix = tmp_path_factory.mktemp("c_host") / "an environment's földer"
    venv.create(prefix, symlinks=True)
    packages = Path(sysconfig.get_path("purelib", "venv", {"base": prefix}))
    (packages / "dependencies.pth").write_text("\n".join(entry for entry in sys.path if entry.endswith("-packages")))
    (packages / "sitecustomize.py").write_text(WITNESS)
    return prefix, install(packages)


def assert_ran(done, times):
    assert done.returncode == 0, done.stderr
    assert "Traceback" not in done.stderr
    (expected,) = run(oracle(model()), [FEED])
    assert_same(list(np.frombuffer(done.stdout, np.float32).reshape(-1, *expected.shape)), [expected] * times)


@pytest.mark.parametrize(("scenario", "runs"), [("once", 1), ("threads", 5), ("fork", 4)])
def test_a_program_runs_in_the_environment_of_the_library(c_host, installed, scenario, runs):
    prefix, library = installed
    done = c_host(scenario, library, "selection", "all")
    assert_ran(done, runs)
    assert f"invoked in {prefix}\n" in done.stderr


def test_an_opencl_driver_works_beside_the_hosts_cpp_runtime(c_host, installed):
    """The host's library exports LLVM's, and pyopencl throws exceptions with GNU's."""
    prefix, library = installed
    done = c_host("threads", library, "selection", "all", "schedules", "gpu", PATH=os.defpath)
    assert_ran(done, 5)
    assert f"invoked in {prefix}\n" in done.stderr


def test_a_link_to_the_library_needs_no_options(c_host, installed, tmp_path):
    prefix, library = installed
    (link := tmp_path / "libdelegate.so").symlink_to(library)
    done = c_host("once", link)
    assert_ran(done, 1)
    assert f"invoked in {prefix}\n" in done.stderr


def test_the_library_as_it_was_installed(c_host):
    assert_ran(c_host("once", delegate.library_path(), "selection", "all"), 1)


@pytest.mark.parametrize(("scenario", "start"), [("once", "reported"), ("no-callback", "OpenCL delegate")])
def test_a_bad_option_is_named(c_host, installed, scenario, start):
    done = c_host(scenario, installed[1], "precision", "half")
    assert done.returncode == 2
    assert f"{start}: precision must be" in done.stderr


def test_a_python_without_a_shared_library_is_explained(c_host, installed, tmp_path):
    prefix, library = installed
    static = "import sysconfig; sysconfig.get_config_vars().update(INSTSONAME='libpython3.a', LDVERSION='3')"
    (tmp_path / "sitecustomize.py").write_text(static)
    done = c_host("once", library, PYTHONPATH=str(tmp_path))
    assert done.returncode == 2
    assert f"reported: {prefix}/bin/python{sysconfig.get_python_version()} has no shared library" in done.stderr


@pytest.mark.parametrize("variable", ["DELEGATE_PYTHON", "PYTHONHOME"])
def test_a_python_that_cannot_start_does_not_end_the_program(c_host, installed, tmp_path, variable):
    done = c_host("once", installed[1], **{variable: str(tmp_path / "missing")})
    assert done.returncode == 2
    assert "could not be run. Set DELEGATE_PYTHON" in done.stderr


def test_a_missing_dependency_is_named(c_host, installed, tmp_path):
    venv.create(tmp_path, symlinks=True)
    done = c_host("once", installed[1], DELEGATE_PYTHON=str(tmp_path / "bin" / "python"))
    assert done.returncode == 2
    assert f"reported: the Python at '{tmp_path}/bin/python' failed with ModuleNotFoundError" in done.stderr


def test_a_copy_of_the_library_is_explained(c_host, tmp_path):
    done = c_host("once", shutil.copy(delegate.library_path(), tmp_path))
    assert done.returncode == 2
    assert "load the library where it was installed" in done.stderr
