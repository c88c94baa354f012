"""The vocabulary of the table of op cases."""

import zlib
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from delegate.graph import Graph, Model, Quantization, Tensor, TensorType
from delegate.ops import GraphBuilder


@dataclass(frozen=True)
class Operand:
    """An input or a constant, filled with seeded values between `low` and `high` unless it has `values`."""

    shape: tuple
    dtype: type = np.float32
    low: float | None = None
    high: float | None = None
    scale: object = None
    zero_point: object = 0
    axis: int = 0
    values: object = None
    is_constant: bool = False

    @property
    def quantization(self):
        if self.scale is None:
            return None
        scales = np.atleast_1d(np.asarray(self.scale, np.float32))
        return Quantization(scales, np.broadcast_to(self.zero_point, scales.shape).astype(np.int64), self.axis)

    def sample(self, random):
        dtype = np.dtype(self.dtype)
        if self.values is not None:
            return np.asarray(self.values, dtype).reshape(self.shape)
        if dtype.kind == "b":
            return np.asarray(random.random(self.shape) < 0.5)
        low, high = _usual_range(dtype)
        low, high = low if self.low is None else self.low, high if self.high is None else self.high
        if dtype.kind in "iu":
            return np.asarray(random.integers(low, high, self.shape, endpoint=True), dtype)
        return np.asarray(random.uniform(low, high, self.shape), dtype)

    def add_to(self, builder, random):
        if not self.is_constant:
            return builder.input(self.shape, TensorType.of(self.dtype), quantization=self.quantization)
        tensor = builder.constant(self.sample(random))
        tensor.quantization = self.quantization
        return tensor


def _usual_range(dtype):
    if dtype.kind not in "iu":
        return -4, 4
    return (np.iinfo(dtype).min, np.iinfo(dtype).max) if dtype.itemsize < 4 else (-1000 * (dtype.kind == "i"), 1000)


def fed(*shape, **fields):
    """An input of the model."""
    return Operand(shape, **fields)


def stored(*shape, **fields):
    """A constant of the model."""
    return Operand(shape, is_constant=True, **fields)


def result(dtype, scale=None, zero_point=0):
    """The type and quantization of an output."""
    return Operand((), dtype, scale=scale, zero_point=zero_point)


@dataclass(frozen=True)
class Case:
    """A model and its inputs. `build` takes a builder, a random generator and one tensor for each operand.

    It returns the output tensor, a list of them, or a whole Model around the builder's graph.
    """

    name: str
    build: Callable
    operands: tuple
    delegated: bool = True
    """Whether the device takes every node. If not, the device paths are not run."""
    left_to_host: bool = False
    """Whether the device takes it only in our own interpreter."""
    resolver: str = "BUILTIN_REF"
    """Another resolver, for what the reference one cannot run."""
    expected: Callable | None = field(default=None, repr=False)
    """From the fed arrays to the outputs, where LiteRT is provably wrong or is random."""

    def model(self):
        builder, random = GraphBuilder(), self._random(0)
        tensors = [x.add_to(builder, random) if isinstance(x, Operand) else x for x in self.operands]
        built = self.build(builder, random, *tensors)
        if isinstance(built, Tensor):
            built = [built]
        if isinstance(built, list):
            built = builder.finish(*built)
        return Model([built]) if isinstance(built, Graph) else built

    def feeds(self):
        """Two sets of inputs, so that stale buffers and lost state show."""
        inputs = [x for x in self.operands if isinstance(x, Operand) and not x.is_constant]
        return [[x.sample(random) for x in inputs] for random in map(self._random, (1, 2))]

    def _random(self, stream):
        return np.random.default_rng([zlib.crc32(self.name.encode()), stream])


def case(label, op, *operands, out=None, **fields):
    """One node. Operands that are plain values become constants, and None is an omitted one.

    Outputs are like `out` (a `result` or a list of them), or else like the first data input.
    """

    def build(builder, random, *tensors):
        node = builder.add_node(op, *tensors)
        first = next((x for x in node.operands if x not in node.static_operands), None)
        wanted = out if isinstance(out, list) else [out] * len(node.outputs)
        for tensor, like in zip(node.outputs, wanted, strict=True):
            tensor.type = TensorType.of(like.dtype) if like else tensor.type
            tensor.quantization = (like or first).quantization if like or first else None
        return node.outputs

    return Case(f"{op.name}-{label}", build, operands, **fields)
