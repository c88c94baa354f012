"""Nothing is filed under a digest that its bytes do not have, however and whenever a loaded model changes."""

import contextlib
import gc
import mmap
import os
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pytest

import delegate
from delegate.cache import default_folder, name_of
from delegate.compiler import pipeline
from delegate.delegation import builder
from delegate.delegation.caching import digests
from delegate.delegation.caching.plan_cache import PlanCache
from delegate.devices import weights
from delegate.devices.interface import storage_in
from delegate.devices.opencl.device import OpenCLDevice
from delegate.graph import TensorType
from delegate.mapping import read_only_maps
from tests.compiler.compiling import results_of
from tests.support.engines import assert_fully_delegated, assert_same, oracle, run, to_bytes
from tests.support.hosts import litert
from tests.support.rewriting import Sketch

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux tells which file an array is mapped from")

ROWS, WIDTH = 1024, 512
FEED = [np.int32([0, 700, ROWS - 1])]
SETTLING_SECONDS = 0.05


def content_of(seed, bias=1):
    """A table that needs no packing, a layer that does, and a small bias. All these files have one size."""
    add, random = Sketch(), np.random.default_rng(seed)
    table, matrix = (random.random((rows, WIDTH), np.float32) for rows in (ROWS, WIDTH))
    rows = add("GATHER", table, add.builder.input((3,), TensorType.INT32))
    return to_bytes(add.finish(add("FULLY_CONNECTED", rows, matrix, np.full(WIDTH, bias, np.float32))))


ORIGINAL, OTHER = content_of(1), content_of(2)
"""Only their large constants differ, so that no small one gives the change away."""


@pytest.fixture(autouse=True)
def _as_separate_processes(monkeypatch):
    """Interpreters have only the cache folder and the device in common, and a file settles quickly."""
    monkeypatch.setattr(builder, "storage_in", storage_in.__wrapped__)
    monkeypatch.setattr(digests, "_SETTLING_NANOSECONDS", SETTLING_SECONDS * 1e9)


def settle():
    time.sleep(SETTLING_SECONDS * 1.2)


@pytest.fixture
def path(tmp_path):
    (path := tmp_path / "model.tflite").write_bytes(ORIGINAL)
    settle()
    return path


def load(host=delegate, schedules="cpu", **source):
    opencl = delegate.OpenCLDelegate(selection="all", schedules=schedules)
    return host.Interpreter(**source, experimental_delegates=[opencl]), opencl


def check(content, **how):
    interpreter, opencl = load(**how)
    assert_same(run(interpreter, FEED), run(oracle(content), FEED))
    assert_fully_delegated(opencl)
    return interpreter


def overwrite(path, content):
    with path.open("r+b") as file:
        file.write(content)


def overwrite_and_restore_times(path, content):
    before = path.stat()
    overwrite(path, content)
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


def replace(path, content):
    path.with_name("draft").write_bytes(content)
    path.with_name("draft").replace(path)


def edit_through_a_map(path, content):
    with path.open("r+b") as file, mmap.mmap(file.fileno(), 0) as memory:
        memory[:] = content


@contextlib.contextmanager
def before_first_call(owner, name, action):
    function, pending = getattr(owner, name), [action]

    def interrupted(*arguments, **keywords):
        while pending:
            pending.pop()()
        return function(*arguments, **keywords)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(owner, name, interrupted)
        yield
    assert not pending


CHANGES = [overwrite, overwrite_and_restore_times, replace, edit_through_a_map]
MOMENTS = {
    "before hashing": (PlanCache, "__init__"),
    "before compiling": (pipeline, "compile_graph"),
    "after compiling": (digests.Digests, "still_hold"),
}


@pytest.mark.parametrize("moment", MOMENTS)
@pytest.mark.parametrize("change", CHANGES)
@pytest.mark.parametrize("host", [delegate, litert], ids=["ours", "litert"])
@pytest.mark.parametrize("is_settled", [True, False], ids=["settled", "fresh"])
def test_a_file_that_changes_while_it_is_loaded(path, is_settled, host, change, moment, monkeypatch):
    if not is_settled:
        monkeypatch.setattr(digests, "_SETTLING_NANOSECONDS", 10**12)
    with before_first_call(*MOMENTS[moment], lambda: change(path, OTHER)):
        load(host, model_path=str(path))[0].allocate_tensors()
    check(ORIGINAL, host=host, model_content=ORIGINAL)
    check(OTHER, host=host, model_path=str(path))
    change(path, ORIGINAL)
    check(ORIGINAL, host=host, model_path=str(path))


@pytest.mark.parametrize("moment", MOMENTS)
def test_a_small_constant_that_changes_while_it_is_loaded(path, moment):
    with before_first_call(*MOMENTS[moment], lambda: overwrite(path, content_of(1, bias=2))):
        load(model_path=path)[0].allocate_tensors()
    check(ORIGINAL, model_content=ORIGINAL)
    check(content_of(1, bias=2), model_path=path)


@pytest.mark.parametrize("moment", MOMENTS)
@pytest.mark.parametrize("kind", ["bytearray", "writable map", "private map", "read-only map"])
def test_content_that_changes_while_it_is_loaded(path, kind, moment):
    access = {"writable map": mmap.ACCESS_WRITE, "private map": mmap.ACCESS_COPY, "read-only map": mmap.ACCESS_READ}
    with path.open("r+b") as file:
        content = mmap.mmap(file.fileno(), 0, access=access[kind]) if kind in access else bytearray(ORIGINAL)

    def change():
        if kind == "read-only map":
            overwrite(path, OTHER)
        else:
            content[:] = OTHER

    with before_first_call(*MOMENTS[moment], change):
        load(model_content=content)[0].allocate_tensors()
    check(ORIGINAL, model_content=ORIGINAL)
    check(OTHER, model_content=content)


@pytest.mark.parametrize("host", [delegate, litert], ids=["ours", "litert"])
def test_a_file_that_changes_and_changes_back_during_a_compile(path, host):
    with (
        before_first_call(*MOMENTS["before compiling"], lambda: overwrite(path, OTHER)),
        before_first_call(*MOMENTS["after compiling"], lambda: overwrite_and_restore_times(path, ORIGINAL)),
    ):
        load(host, model_path=str(path))[0].allocate_tensors()
    check(ORIGINAL, host=host, model_path=str(path))


@pytest.mark.parametrize("host", [delegate, litert], ids=["ours", "litert"])
def test_a_constant_that_changes_between_hashing_and_writing(tmp_path, host):
    """A constant too small to be used from the file, and one that goes to the cache as it is."""

    def adding(seed):
        add = Sketch()
        return to_bytes(add.finish(add("ADD", add.input(1), np.random.default_rng(seed).random(2**17, np.float32))))

    (path := tmp_path / "model.tflite").write_bytes(adding(None))
    with (
        results_of(weights.WeightStore, "add") as added,
        before_first_call(weights.Cache, "get_blob", lambda: overwrite(path, adding(None))),
    ):
        load(host, model_path=str(path))[0].allocate_tensors()
    assert [name_of(weight.data.data) for weight in added] == [weight.name for weight in added] != []


@pytest.mark.parametrize("moment", [MOMENTS["before compiling"], (OpenCLDevice, "load")], ids=["compiling", "loading"])
def test_a_changed_table_is_not_shared_as_the_original_on_a_device(path, moment):
    gc.collect()
    with before_first_call(*moment, lambda: overwrite(path, OTHER)):
        spoiled = load(schedules="gpu", model_path=str(path))[0]
        spoiled.allocate_tensors()
    check(ORIGINAL, schedules="gpu", model_content=ORIGINAL)


@pytest.mark.parametrize("change", CHANGES)
def test_a_file_that_changes_between_starts(path, change):
    for content in (ORIGINAL, OTHER, ORIGINAL):
        change(path, content)
        settle()
        check(content, model_path=path)


@pytest.mark.parametrize("folder", [None, "/dev/shm"], ids=["disk", "memory"])
def test_a_file_that_is_edited_twice_through_one_map(folder):
    """The system notes the time only of the first write to a page since it went to disk."""
    with tempfile.NamedTemporaryFile(dir=folder) as file:
        file.truncate(len(ORIGINAL))
        with mmap.mmap(file.fileno(), 0) as memory:
            for content in (ORIGINAL, OTHER, ORIGINAL):
                memory[:] = content
                settle()
                check(content, model_path=file.name)


@pytest.mark.parametrize("host", [delegate, litert], ids=["ours", "litert"])
def test_a_warm_start_hashes_no_large_weight(path, host, monkeypatch):
    if digests.is_in_memory(path.stat().st_dev):
        pytest.skip("the digests of a file in memory are not kept")
    check(ORIGINAL, host=host, model_path=str(path))
    sizes, sha256 = [], digests.hashlib.sha256

    class Counting:
        def __init__(self, content=b""):
            self._digest = sha256()
            self.digest, self.hexdigest = self._digest.digest, self._digest.hexdigest
            self.update(content)

        def update(self, content):
            sizes.append(memoryview(content).nbytes)
            self._digest.update(content)

    monkeypatch.setattr(digests.hashlib, "sha256", Counting)
    monkeypatch.setattr(pipeline, "compile_graph", None)
    check(ORIGINAL, host=host, model_path=str(path))
    assert 0 < max(sizes) < WIDTH * WIDTH


@pytest.mark.parametrize("host", [delegate, litert], ids=["ours", "litert"])
def test_a_large_table_is_used_from_the_mapped_file(path, host):
    for stage in ("compile", "find"):
        with results_of(PlanCache, stage) as plans:
            interpreter = check(ORIGINAL, host=host, model_path=str(path))
        (table,) = (weight for weight in plans[0].weights if weight.data.nbytes == ROWS * WIDTH * 4)
        (mapped,) = (each for each in read_only_maps() if each.start <= table.data.ctypes.data < each.end)
        assert Path(mapped.path) == path.resolve()
        assert not (default_folder() / "compiled" / table.name).exists()
        del interpreter


def remove(blob):
    blob.unlink()


def cut_short(blob):
    replace(blob, blob.read_bytes()[:-4096])


def scribble(blob):
    overwrite(blob, bytes(4096))


@pytest.mark.parametrize("damage", [remove, cut_short, scribble])
@pytest.mark.parametrize("width", [96, 512], ids=["read", "mapped"])
def test_a_missing_or_damaged_weight_is_made_anew(damage, width):
    add = Sketch()
    add.random = np.random.default_rng()  # No other test may share the weight that this one damages.
    content = to_bytes(add.finish(add.layer("FULLY_CONNECTED", add.input(3, width), width, width)))
    feed = [np.ones((3, width), np.float32)]

    def start():
        with results_of(pipeline, "compile_graph") as plans:
            interpreter = load(model_content=content)[0]
            assert_same(run(interpreter, feed), run(oracle(content), feed))
        return [weight.name for plan in plans for weight in plan.weights]

    (name,) = start()
    damage(blob := default_folder() / "compiled" / name)
    assert [start(), start()] == [[name], []]
    assert name_of(blob.read_bytes()) == name
