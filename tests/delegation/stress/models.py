"""A small model that takes any batch, with a partition on each side of an op that is left out."""

import numpy as np

from tests.support.comparing import delegated_nodes
from tests.support.engines import assert_same, engine, run, to_bytes
from tests.support.rewriting import Sketch

PATHS = ["cpu-schedules", "host"]
WIDTH = 256


def _content():
    add = Sketch()
    return to_bytes(add.finish(add("MUL", add("NEG", add("ADD", add.input(1, WIDTH), 1.0)), 2.0)))


CONTENT = _content()


def start(path):
    return engine(CONTENT, path, exclude_ops=["NEG"])


def check(interpreter, value=1, batch=1):
    x = np.full((batch, WIDTH), value, np.float32)
    interpreter.resize_tensor_input(0, x.shape)
    assert_same(run(interpreter, [x]), [-2 * (x + 1)])


def check_on_device(interpreter, opencl, value=1, batch=1):
    check(interpreter, value, batch)
    assert delegated_nodes(opencl.report()) == [[0], [2]]
