"""Random Flex ops. With a seed they draw TensorFlow's own numbers."""

from __future__ import annotations

from dataclasses import dataclass

from delegate.graph import Array
from delegate.ops.flex.base import FlexOp
from delegate.ops.nn.sampling import Multinomial, Philox, Random, RandomFloats, RandomStandardNormal, RandomUniform

_BLOCKS_PER_VALUE = 256
"""How far TensorFlow moves its generator on for each value, of which a call uses only the start."""


@dataclass(frozen=True)
class _Random(FlexOp, Random):
    def seeds(self) -> tuple[int, int]:
        return self.seed, self.seed2


class _RandomFloats(_Random, RandomFloats):
    def draw(self, generator: Philox, count: int) -> Array:
        values = super().draw(generator, count)
        generator.words(0, blocks_used=count * _BLOCKS_PER_VALUE - -(-count // 4))
        return values


class FlexMultinomial(_Random, Multinomial):
    name = "FlexMultinomial"


class FlexRandomUniform(_RandomFloats, RandomUniform):
    name = "FlexRandomUniform"


class FlexRandomStandardNormal(_RandomFloats, RandomStandardNormal):
    name = "FlexRandomStandardNormal"
