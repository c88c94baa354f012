"""State stays on the device and is updated in place, and programs over it still give LiteRT's answers."""

import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from delegate.compiler import pipeline
from delegate.devices.opencl.memory import DeviceBuffer
from delegate.graph import Model, TensorType, listing
from delegate.ops import Activation
from delegate.ops.control.resources import AssignVariable, ReadVariable, VarHandle
from delegate.ops.control.subgraphs import CallOnce
from tests.compiler.compiling import opencl_device, results_of
from tests.support.engines import assert_fully_delegated, assert_same, engine, oracle, run, to_bytes
from tests.support.rewriting import Sketch
from tests.support.subgraphs import call

VARIABLES = "abc"


class Program(Sketch):
    """Over square tensors of whole numbers, which even halves hold exactly. Its inputs are one of those and starts."""

    def __init__(self, size):
        super().__init__()
        self.size = size
        self.x = self.input(size, size)
        self.starts = [self.builder.input((2,), TensorType.INT32) for _ in range(2)]
        self.builder.add_node(CallOnce(1))

    def read(self, name):
        return call(self.builder, ReadVariable(), [_handle(self, name)], [self.x])[0]

    def assign(self, name, value):
        self.builder.add_node(AssignVariable(), _handle(self, name), value)

    def update(self, base, source, shape, starts):
        return self("DYNAMIC_UPDATE_SLICE", base, self("SLICE", source, [0, 0], list(shape)), starts)

    def permute(self, x):
        return self("FULLY_CONNECTED", x, self.random.permutation(np.eye(self.size, dtype=np.float32)), None)

    def content(self, *outputs):
        initializer = Sketch()
        for name in VARIABLES:
            initializer.builder.add_node(AssignVariable(), _handle(initializer, name), self._numbers())
        self.graph = self.finish(*outputs)
        return to_bytes(Model([self.graph, initializer.finish()]))

    def feeds(self, count=4):
        starts = self.random.integers(-1, self.size + 1, (count, 2, 2), np.int32)
        return [[self._numbers(), *pair] for pair in starts]

    def _numbers(self):
        return self.random.integers(-20, 21, (self.size, self.size)).astype(np.float32)


def _handle(sketch, name):
    return sketch.builder.add(VarHandle(shared_name=name), type=TensorType.RESOURCE)


@st.composite
def programs(draw):
    def pick(*choices):
        return draw(st.sampled_from(choices))

    def value():
        return pick(*values[-2:] * 3, *values)

    def update(base):
        shape = pick(1, 2, do.size), pick(do.size, 1, 3)
        return do.update(base, pick(do.x, value()), shape, pick(*do.starts, [0, 0], [1, 1], [do.size, 0]))

    def update_variable():
        name = pick(*VARIABLES)
        values.append(do.read(name))
        for _ in range(pick(1, 1, 2)):
            values.append(update(values[-1]))
        do.assign(pick(name, name, name, *VARIABLES), values[-1])

    def swap():
        values.extend([do.read("a"), do.read("b")])
        do.assign("a", values[-1])
        do.assign("b", values[-2])

    do = Program(pick(4, 5, 16, 96))
    values = [do.x, do.read("a")]
    statements = [
        *[update_variable] * 3,
        *[lambda: values.append(update(value()))] * 2,
        *[lambda: do.assign(pick(*VARIABLES), value())] * 2,
        swap,
        lambda: values.append(do.read(pick(*VARIABLES))),
        lambda: values.append(do("ADD", value(), do.x)),
        lambda: values.append(do("MAXIMUM", value(), value())),
        lambda: values.append(do("TRANSPOSE", value(), [1, 0])),
        lambda: values.append(do("REVERSE_V2", value(), [pick(0, 1)])),
        lambda: values.append(do.permute(value())),
    ]
    for _ in range(draw(st.integers(2, 9))):
        pick(*statements)()
    total = do("ADD", value(), do.read(pick(*VARIABLES)))
    content = do.content(*(x for x in values[1:] if pick(False, False, True)), total)
    return Described(listing(do.graph), content, do.feeds())


class Described:
    """A failing example is printed as its listing."""

    def __init__(self, text, content, feeds):
        self.text, self.content, self.feeds = text, content, feeds

    def __repr__(self):
        return self.text


@pytest.fixture(params=["cpu", "gpu", "cpu-apart"])
def start(request, monkeypatch):
    """Makes an interpreter and its delegate. "cpu-apart" has CPU schedules on a device with memory of its own."""
    options = {}
    if request.param == "cpu-apart":
        monkeypatch.setattr(opencl_device().memory, "shares_addresses", False)
        monkeypatch.setattr(opencl_device().memory, "is_the_hosts", False)
        options["device"] = opencl_device().index
    return lambda content, **more: engine(content, f"{request.param[:3]}-schedules", **options, **more)


def test_random_programs_over_variables(start):
    @settings(max_examples=15)
    @given(programs(), st.sampled_from(["float32", "float16"]), st.sampled_from([(), (), ("ADD",), ("TRANSPOSE",)]))
    def check(program, precision, excluded):
        interpreter, opencl = start(program.content, precision=precision, exclude_ops=excluded)
        results = run(interpreter, *program.feeds), run(oracle(program.content), *program.feeds)
        for got, want in zip(*results, strict=True):
            np.testing.assert_array_equal(got, want)
        assert {refusal.op for refusal in opencl.report().refused} <= {"CALL_ONCE", "VAR_HANDLE", *excluded}

    check()


def key_value_cache(size, starts, updates=1):
    """Stores a row of the input in a variable, and multiplies by the whole variable, as attention does."""
    do = Program(size)
    cache = do.read("a")
    for turn in range(updates):
        cache = do.update(cache, do.x, (1, size), starts or do.starts[turn])
    do.assign("a", cache)
    return do.content(do("BATCH_MATMUL", do("SLICE", do.x, [1, 0], [1, size]), cache)), do.feeds()


@pytest.mark.parametrize("precision", ["float32", "float16"])
@pytest.mark.parametrize(("starts", "updates"), [(None, 1), (None, 2), ([3, 0], 1)], ids=["one", "two", "constant"])
def test_an_update_of_state_costs_only_its_update(start, starts, updates, precision):
    content, feeds = key_value_cache(size := 64, starts, updates)
    with results_of(pipeline, "lower_and_fuse") as computations:
        assert_same(run(start(content, precision=precision)[0], *feeds), run(oracle(content), *feeds))
    (fused,) = (each for each in computations if each.inputs)
    assert sum(step.writes[0].buffer in fused.states for step in fused.steps) == updates
    assert max(math.prod(step.shape) for step in fused.steps) <= size


@pytest.fixture
def copies(monkeypatch):
    """The names of the copies of state between host and device, as they are made."""
    made = []
    for name in ("upload", "download"):
        function = getattr(DeviceBuffer, name)
        monkeypatch.setattr(DeviceBuffer, name, lambda *given, f=function, name=name: made.append(name) or f(*given))
    return made


def test_a_resource_variable_is_not_copied_between_invokes(start, copies):
    content, feeds = key_value_cache(16, None)
    interpreter = start(content)[0]
    results = run(interpreter, feeds[0])
    copies.clear()
    assert_same(results + run(interpreter, *feeds[1:]), run(oracle(content), *feeds))
    assert copies == []


def recurrent():
    """An RNN, and the index of its variable tensor."""
    add = Sketch()
    state = add.builder.constant(np.zeros((2, 8), np.float32))
    state.data, state.is_variable = None, True
    weights = [add.constant(*shape, low=-0.5, high=0.5) for shape in [(8, 4), (8, 8), (8,)]]
    graph = add.finish(add("RNN", add.input(2, 4), *weights, state, fused_activation_function=Activation.TANH))
    return to_bytes(graph), graph.tensor_indices()[state]


STEP = [np.linspace(-1, 1, 8, dtype=np.float32).reshape(2, 4)]
GIVEN = np.linspace(-1, 1, 16, dtype=np.float32).reshape(2, 8)
ACTIONS = {
    "invoke": lambda interpreter, index: run(interpreter, STEP),
    "get": lambda interpreter, index: [interpreter.get_tensor(index)],
    "set": lambda interpreter, index: interpreter.set_tensor(index, GIVEN),
    "look": lambda interpreter, index: [interpreter.tensor(index)().copy()],
    "write": lambda interpreter, index: interpreter.tensor(index)()[1:].fill(0.25),
    "reset": lambda interpreter, index: interpreter.reset_all_variables(),
    "details": lambda interpreter, index: [interpreter.get_tensor_details()[index]["shape"]],
}


def test_a_variable_tensor_is_read_and_written_as_in_litert(start):
    content, index = recurrent()

    @settings(max_examples=25)
    @given(st.lists(st.sampled_from(list(ACTIONS)), max_size=6))
    def check(names):
        (ours, opencl), theirs = start(content), oracle(content)
        for name in ["invoke", *(each for action in names for each in (action, "invoke")), *names, "get"]:
            assert_same(*(ACTIONS[name](interpreter, index) or [] for interpreter in (ours, theirs)))
        assert_fully_delegated(opencl)

    check()


@pytest.mark.parametrize("action", ["get", "set", "reset", "details"])
def test_a_variable_tensor_is_copied_only_when_it_is_asked_for(start, action, copies):
    content, index = recurrent()
    interpreter = start(content)[0]
    run(interpreter, STEP)
    ACTIONS[action](interpreter, index)
    run(interpreter, STEP)
    copies.clear()
    run(interpreter, STEP, STEP)
    assert copies == []


def test_a_view_follows_a_variable_tensor(start):
    content, index = recurrent()
    ours, theirs = start(content)[0], oracle(content)
    run(ours, STEP)
    view = ours.tensor(index)()
    for interpreter in (ours, theirs):
        interpreter.allocate_tensors()
    view[...] = GIVEN
    theirs.set_tensor(index, GIVEN)
    assert_same([*run(ours, STEP, STEP), view], [*run(theirs, STEP, STEP), theirs.get_tensor(index)])
