"""Running a model at one input size after another."""

import contextlib
import functools
from unittest import mock

import numpy as np
import pyopencl as cl

from delegate.devices.native.program import NativeProgram
from delegate.devices.opencl.program import OpenCLProgram
from delegate.errors import PreparationError
from delegate.passes.shape_inference import infer_shapes
from tests.support.engines import run

LENGTHS = [19, 12, 1, 2, 3, 4, 5, 7, 8, 9, 16, 17, 33, 70]
"""The first two make the open plan. The others lie on either side of the sizes of vectors, tiles and blocks."""


def run_resized(interpreter, feed):
    for detail, value in zip(interpreter.get_input_details(), feed, strict=True):
        interpreter.resize_tensor_input(detail["index"], value.shape)
    return run(interpreter, feed)


def tied_axes(graph):
    """Sets of axes that might vary together: each alone, with those of other inputs, and with all of its length."""
    axes = [(place, axis, size) for place, x in enumerate(graph.inputs) for axis, size in enumerate(x.shape)]
    groups = []
    for place, axis, size in axes:
        alike = [(other, each) for other, each, length in axes if length == size]
        from_end = axis - graph.inputs[place].rank
        aligned = [(other, each) for other, each in alike if each - graph.inputs[other].rank == from_end]
        groups += [((place, axis),), tuple(aligned), tuple(alike)]
    return list(dict.fromkeys(groups))


def shapes_with(graph, lengths):
    """Input shapes with a length for some pairs of an input and an axis, or None if the graph cannot take them."""
    trial = graph.copy()
    for place, tensor in enumerate(trial.inputs):
        tensor.shape = tuple(lengths.get((place, axis), size) for axis, size in enumerate(tensor.shape))
    with contextlib.suppress(PreparationError):
        infer_shapes(trial)
        return [tensor.shape for tensor in trial.inputs]
    return None


@contextlib.contextmanager
def spoiled_arenas():
    """Each size finds NaN in the arena, so a kernel that reads past a true edge shows."""

    def on_host(program):
        program._arena[program.plan.header_bytes :] = 0xFF

    def on_driver(program):
        start, arena = program.plan.header_bytes, program._arena
        if arena.size > start:
            cl.enqueue_fill_buffer(program._memory.queue, arena, np.uint8(0xFF), start, arena.size - start).wait()

    def spoiling(kind, spoil):
        @functools.wraps(resize := kind.resized)
        def resized(self, plan):
            spoil(program := resize(self, plan))
            return program

        return mock.patch.object(kind, "resized", resized)

    with spoiling(NativeProgram, on_host), spoiling(OpenCLProgram, on_driver):
        yield
