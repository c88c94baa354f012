"""Whole programs under `delegate exec` and `delegate.install()`."""

import os
import re
import signal
import subprocess
import sys
import sysconfig
import textwrap
import venv
from pathlib import Path

import pytest

import delegate
from delegate.redirect.environment import STARTUP_FOLDER
from tests.support.redirecting import small_graph

ROOT = Path(delegate.__file__).parents[1]
EXEC = [sys.executable, "-m", "delegate", "exec"]
USE = """
def delegated(make):
    interpreter = make("model.tflite")
    interpreter.allocate_tensors()
    interpreter.invoke()
    return interpreter.report().delegated_nodes
"""


@pytest.fixture(autouse=True)
def _folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    monkeypatch.setenv("DELEGATE_SELECTION", "all")
    delegate.save(small_graph(), "model.tflite")


def new_python(folder, hidden=None):
    """A Python with no package, or with all of this one's but those whose names begin with `hidden`."""
    venv.create(folder, symlinks=True)
    (packages,) = folder.glob("lib/*/site-packages")
    for entry in Path(sysconfig.get_path("purelib")).iterdir() if hidden else ():
        if not entry.name.startswith(hidden):
            (packages / entry.name).symlink_to(entry)
    return str(folder / "bin" / "python")


@pytest.fixture(scope="module")
def without_litert(tmp_path_factory):
    return new_python(tmp_path_factory.mktemp("python"), ("ai_edge_litert", "tflite_runtime", "tensorflow"))


def write(name, text):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_text(textwrap.dedent(text))


def finished(*command, status=0):
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert done.returncode == status, done.stderr
    return done


def redirected(*command, monkeypatch):
    """As under `exec`, which takes longer to start."""
    monkeypatch.setenv("PYTHONPATH", os.pathsep.join([STARTUP_FOLDER, os.environ["PYTHONPATH"]]))
    return finished(*command)


@pytest.mark.parametrize("way", ["exec", "install"])
def test_children_of_every_kind_get_it_and_its_options(way):
    write(
        "library.py",
        "from ai_edge_litert.interpreter import Interpreter\n" + USE + "def work(): return delegated(Interpreter)",
    )
    write(
        "program.py",
        f"""
        import multiprocessing, subprocess, sys
        import library
        if __name__ == "__main__":
            if {way == "install"}:
                import delegate
                delegate.install(exclude_ops=["NEG"])
            print(library.work(), flush=True)
            for method in ("fork", "spawn", "forkserver"):
                with multiprocessing.get_context(method).Pool(1) as pool:
                    print(pool.apply(library.work), flush=True)
            subprocess.run([sys.executable, "-c", "import library; print(library.work())"])
        """,
    )
    prefix = [*EXEC, "--exclude-ops", "NEG", "--"] if way == "exec" else []
    assert finished(*prefix, sys.executable, "-m", "program").stdout.split() == ["1"] * 5


def test_importing_our_package_changes_nothing():
    program = """if True:
        import os, sys
        before = dict(os.environ), list(sys.meta_path)
        import delegate, ai_edge_litert.interpreter as litert
        install, opencl = delegate.install, delegate.OpenCLDelegate(exclude_ops="NEG")
        delegate.Interpreter("model.tflite", num_threads=1, experimental_delegates=[opencl]).allocate_tensors()
        print(before == (os.environ, sys.meta_path), hasattr(litert.Interpreter, "report"))
    """
    assert finished(sys.executable, "-c", program).stdout.split() == ["True", "False"]


def test_every_spelling_works_where_no_package_is_installed(without_litert, monkeypatch):
    write("a.py", "import tensorflow as tf\nmake = lambda path: tf.lite.Interpreter(path)\ntf.__version__")
    write("b.py", "from tensorflow import lite\nmake = lite.Interpreter\nlite.experimental.OpResolverType.AUTO")
    write("c.py", "from tensorflow.lite.python.interpreter import Interpreter as make, load_delegate")
    write("d.py", "import tensorflow.lite\nmake = tensorflow.lite.Interpreter")
    write("e.py", "def make(path):\n    import tensorflow as tf\n    return tf.lite.Interpreter(path)")
    write("f.py", "import tflite_runtime.interpreter as tflite\nmake = tflite.Interpreter")
    write("g.py", "import importlib\nmake = importlib.import_module('ai_edge_litert.interpreter').Interpreter")
    program = f"""{USE}
import importlib.util
print(*(delegated(__import__(name).make) for name in "cabdefg"), bool(importlib.util.find_spec("tflite_runtime")))

from ai_edge_litert.compiled_model import CompiledModel, CpuOptions, Environment, Options
options = Options(cpu_options=CpuOptions(num_threads=2))
model = CompiledModel.from_file("model.tflite", environment=Environment.create(), options=options)
outputs = model.create_output_buffers(0)
model.run_by_index(0, model.create_input_buffers(0), outputs)
print(*outputs[0].read(1, "float32"), model.report().delegated_nodes)

from delegate.tools.engines import has_litert
print(has_litert())
"""
    done = redirected(without_litert, "-c", program, monkeypatch=monkeypatch)
    assert (done.stdout.splitlines(), done.stderr) == (["2 2 2 2 2 2 2 True", "-1.5 2", "False"], "")


def test_code_that_wants_more_of_tensorflow_still_finds_it_missing(without_litert, monkeypatch):
    wishes = [
        "import tensorflow",
        "import tensorflow as tf; f = lambda: (tf.lite.Interpreter, tf.keras)",
        "import tensorflow as tf; f = lambda: tf.lite.TFLiteConverter",
        "from tensorflow import keras, lite",
        "import tensorflow.keras",
        "import tensorflow.lite.python.schema_py_generated",
        "from ai_edge_litert import schema_py_generated",
    ]
    program = f"""if True:
        import importlib.util, sys
        for _ in range(2):
            for wish in {wishes}:
                try:
                    exec(wish, {{}})
                    print(wish)
                except ImportError:
                    pass
            print(importlib.util.find_spec("tensorflow"), "tensorflow" in sys.modules)
            exec("import tensorflow as tf; tf.lite.Interpreter", {{}})
    """
    assert redirected(without_litert, "-c", program, monkeypatch=monkeypatch).stdout.split() == ["None", "False"] * 2


def test_a_stand_in_leaves_a_model_to_whichever_package_is_installed(monkeypatch):
    program = """if True:
        import tflite_runtime.interpreter as tflite
        reference = tflite.OpResolverType.BUILTIN_REF
        interpreter = tflite.Interpreter("model.tflite", experimental_op_resolver_type=reference)
        print(interpreter.report(), type(interpreter._interpreter).__module__.split(".")[0])
    """
    assert redirected(sys.executable, "-c", program, monkeypatch=monkeypatch).stdout.split() == [
        "None",
        "ai_edge_litert",
    ]


def test_the_users_own_customisations_run_and_a_start_imports_one_module_more(monkeypatch):
    write("mine/sitecustomize.py", "print('mine')")
    monkeypatch.setenv("PYTHONPATH", os.pathsep.join([os.path.abspath("mine"), str(ROOT)]))  # noqa: PTH100
    program = "import sys; print(sys.modules['sitecustomize'].__file__, sys.path); print(*sys.modules)"
    *plain, plain_modules = finished(sys.executable, "-c", program).stdout.splitlines()
    *under, modules = finished(*EXEC, "--", *EXEC, "--", sys.executable, "-c", program).stdout.splitlines()
    assert under == ["mine", "mine", *plain]
    assert {*modules.split()} ^ {*plain_modules.split()} == {"_delegate_trigger"}


def test_a_python_that_lacks_us_runs_as_before_and_is_told_why(tmp_path, monkeypatch):
    write("packages/tflite_runtime/__init__.py", "")
    write("packages/tflite_runtime/interpreter.py", "class Interpreter: is_real = True")
    python = new_python(tmp_path / "other")
    program = "from tflite_runtime.interpreter import Interpreter; print(Interpreter.is_real)"
    # The second can import our package, and not NumPy.
    for path, why in (("packages", "not installed there"), (f"packages{os.pathsep}{ROOT}", "No module named")):
        monkeypatch.setenv("PYTHONPATH", path)
        assert redirected(python, "-c", "pass", monkeypatch=monkeypatch).stderr == ""
        done = redirected(python, "-c", program, monkeypatch=monkeypatch)
        (warning,) = done.stderr.splitlines()
        assert (done.stdout, why in warning) == ("True\n", True)


@pytest.mark.parametrize("name", ["delegate.py", "tflite.py"])
def test_a_script_with_the_name_of_a_package_of_ours_runs_once(name, monkeypatch):
    write(name, "import ai_edge_litert.interpreter\nprint('ran')")
    done = redirected(sys.executable, name, monkeypatch=monkeypatch)
    assert (done.stdout, name in done.stderr) == ("ran\n", True)


def test_arguments_and_the_exit_status_pass_through():
    words = ["--strict=true", "--num_threads", "-h", "--", "two words", "$HOME"]
    for separator in (["--"], []):
        done = finished(*EXEC, *separator, "sh", "-c", 'printf "%s\\n" "$@"; exit 7', "sh", *words, status=7)
        assert done.stdout.splitlines() == words


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGPIPE])
def test_a_signal_reaches_the_program_itself(number):
    with subprocess.Popen([*EXEC, "--", "sh", "-c", "echo $$; exec sleep 60"], stdout=subprocess.PIPE) as child:
        assert int(child.stdout.readline()) == child.pid
        child.send_signal(number)
        assert child.wait() == -number


@pytest.mark.parametrize(
    ("words", "status", "message"),
    [
        (["--", "no-such-program"], 127, "no-such-program: No such file"),
        (["--", "./model.tflite"], 126, "Permission denied"),
        (["--precision", "half", "--", "true"], 1, "precision must be one of"),
        ([], 2, "COMMAND"),
    ],
)
def test_a_command_that_cannot_start_is_one_line(words, status, message):
    (line,) = finished(*EXEC, *words, status=status).stderr.splitlines()
    assert message in line


def test_the_manuals_example():
    (example,) = re.findall(r"```python\n(.*?)```", (ROOT / "docs" / "exec.md").read_text("utf-8"), re.DOTALL)
    assert finished(sys.executable, "-c", f"{example}{USE}print(delegated(Interpreter))").stdout == "2\n"
