"""Random ops. With a seed they draw LiteRT's own numbers; with both seeds zero, new ones in each interpreter."""

from __future__ import annotations

import math
import secrets
from dataclasses import dataclass
from functools import partial

import numpy as np

from delegate.graph import Array, Evaluator, Node, Shape, Tensor
from delegate.ops.core.base import FLOAT, KnownOp, require, require_types
from delegate.ops.core.moving import INTEGERS, read_count, read_shape

_WORD = np.uint64(32)
_LOW = np.uint64(2**32 - 1)
_MULTIPLIERS = np.array([[0xD2511F53], [0xCD9E8D57]], np.uint64)
_KEY_STEPS = np.array([[0x9E3779B9], [0xBB67AE85]], np.uint64)


class Philox:
    """Philox4x32-10, keyed as TensorFlow keys it. NumPy has only the 64-bit variant."""

    def __init__(self, key: int, stream: int) -> None:
        self._key, self._stream = (
            np.array([[seed % 2**32], [seed >> 32 & 2**32 - 1]], np.uint64) for seed in (key, stream)
        )
        self._position = 0

    def words(self, count: int, blocks_used: int | None = None) -> Array:
        """32-bit words, which come in blocks of four. The next call starts after them, or after `blocks_used`."""
        blocks = np.arange(-(-count // 4), dtype=np.uint64) + np.uint64(self._position)
        self._position = (self._position + (len(blocks) if blocks_used is None else blocks_used)) % 2**64
        even = np.stack(np.broadcast_arrays(blocks & _LOW, self._stream[0]))
        odd = np.stack(np.broadcast_arrays(blocks >> _WORD, self._stream[1]))
        key = self._key
        for _ in range(10):
            products = (even * _MULTIPLIERS)[::-1]
            even, odd, key = products >> _WORD ^ odd ^ key, products & _LOW, key + _KEY_STEPS & _LOW
        return np.stack([even[0], odd[0], even[1], odd[1]], axis=1).ravel()[:count]

    def floats(self, count: int) -> Array:
        """Uniform in [0, 1)."""
        return (self.words(count) & np.uint64(2**23 - 1)).astype(np.float32) * np.float32(2**-23)


@dataclass(frozen=True)
class Random(KnownOp):
    options_table = "RandomOptions"
    is_pure = False
    seed: int = 0
    seed2: int = 0

    def seeds(self) -> tuple[int, int]:
        """LiteRT narrows them to int32 as it reads them."""
        key, stream = ((seed + 2**31) % 2**32 - 2**31 for seed in (self.seed, self.seed2))
        return key, stream

    def generator(self) -> Philox:
        key, stream = self.seeds()
        return Philox(key, stream) if key or stream else Philox(secrets.randbits(64), secrets.randbits(64))


class RandomFloats(Random):
    static_inputs = (0,)

    def shape(self, sizes: Array) -> Shape:
        return read_shape(sizes)

    def prepare(self, node: Node) -> Evaluator:
        require_types(node.operands, INTEGERS)
        require_types(node.outputs, FLOAT)
        generator = self.generator()
        return lambda sizes: self.draw(generator, math.prod(read_shape(sizes))).reshape(read_shape(sizes))

    def draw(self, generator: Philox, count: int) -> Array:
        raise NotImplementedError


class RandomUniform(RandomFloats):
    name = "RANDOM_UNIFORM"

    def draw(self, generator: Philox, count: int) -> Array:
        return generator.floats(count)


class RandomStandardNormal(RandomFloats):
    name = "RANDOM_STANDARD_NORMAL"

    def draw(self, generator: Philox, count: int) -> Array:
        """The Box-Muller transform."""
        first, second = generator.floats(count + count % 2).reshape(-1, 2).T
        radii = np.sqrt(np.float32(-2) * np.log(np.maximum(first, np.float32(1e-7))))
        angles = (2 * np.pi * second.astype(np.float64)).astype(np.float32)
        return np.stack([np.sin(angles) * radii, np.cos(angles) * radii], axis=1).ravel()[:count]


class Multinomial(Random):
    """Draws classes for each row of logits. One whose logit is not finite is never drawn."""

    name = "MULTINOMIAL"
    static_inputs = (1,)

    def shape(self, logits: Tensor, samples: Array) -> Shape:
        require(
            logits.rank == 2 and logits.shape[1] > 0, f"logits of shape {list(logits.shape)} are not rows of classes"
        )
        count = read_count(samples, "number of samples")
        return (logits.shape[0], count)

    def prepare(self, node: Node) -> Evaluator:
        require_types(node.operands[:1], FLOAT)
        for tensor in (*node.operands[1:], *node.outputs):
            require_types([tensor], INTEGERS)
        return partial(_draw_classes, self.generator())


def _draw_classes(generator: Philox, logits: Array, samples: Array) -> Array:
    shape = rows, count = len(logits), samples.item()
    # TensorFlow reserves far more blocks than it uses, and LiteRT follows it.
    high, low = generator.words(2 * rows * count, rows * -(-count // 4) * 2048).reshape(-1, 2).T
    fractions = (((high & np.uint64(2**20 - 1)) << _WORD | low) * 2.0**-52).reshape(shape)
    logits = np.where(np.isfinite(logits), logits, -np.inf).astype(np.float64)
    totals = np.exp(logits - logits.max(axis=1, keepdims=True, initial=np.finfo(np.float32).min)).cumsum(axis=1)
    drawn = [np.searchsorted(row, row[-1] * at, "right") for row, at in zip(totals, fractions, strict=True)]
    return np.array(drawn, np.intp).reshape(shape)
