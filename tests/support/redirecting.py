"""Small models for the tests of redirection."""

import numpy as np

from delegate.graph import TensorType
from delegate.ops import GraphBuilder
from tests.cases.control import running_sum
from tests.support.rewriting import Sketch

X = np.float32([[1, 2, 3]])
Y = -(X + np.float32(1.5))


def small_graph():
    add = Sketch()
    return add.finish(add("NEG", add("ADD", add.input(1, 3), 1.5)))


def counter():
    """Its second output is 2 plus the sum of its inputs so far."""
    builder = GraphBuilder()
    return running_sum(builder, None, builder.input(X.shape, TensorType.FLOAT32))


def fail_with(error):
    def fail(*arguments, **keywords):
        raise error

    return fail
