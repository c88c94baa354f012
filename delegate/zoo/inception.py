"""Inception v3."""

from __future__ import annotations

from typing import TypeAlias

from delegate.graph import Graph, Tensor
from delegate.ops import Padding
from delegate.ops.movement.joining import Concatenation
from delegate.ops.nn.pooling import AveragePool2D, MaxPool2D
from delegate.zoo.network import CLASSES, Network

_Layer: TypeAlias = tuple[int, int, int]
"""Channels, kernel height and kernel width."""


def inception_v3(network: Network) -> Graph:
    x = _stem(network, network.image(299))
    for pooled in (32, 64, 64):
        x = _inception_block(
            network, x, pooled, [(64, 1, 1)], [(48, 1, 1), (64, 5, 5)], [(64, 1, 1), (96, 3, 3), (96, 3, 3)]
        )
    narrow = _chain(network, x, [(64, 1, 1), (96, 3, 3)])
    x = _concatenate(network, _downsample(network, x, 384), _downsample(network, narrow, 96), _max_pool(network, x))
    for width in (128, 160, 160, 192):
        point, row, column = (width, 1, 1), (width, 1, 7), (width, 7, 1)
        x = _inception_block(
            network, x, 192, [(192, 1, 1)], [point, row, (192, 7, 1)], [point, column, row, column, (192, 1, 7)]
        )
    short, long = _chain(network, x, [(192, 1, 1)]), _chain(network, x, [(192, 1, 1), (192, 1, 7), (192, 7, 1)])
    x = _concatenate(network, _downsample(network, short, 320), _downsample(network, long, 192), _max_pool(network, x))
    for _ in range(2):
        short, long = _fork(network, x, [(384, 1, 1)]), _fork(network, x, [(448, 1, 1), (384, 3, 3)])
        x = _concatenate(network, _chain(network, x, [(320, 1, 1)]), short, long, _pool_branch(network, x, 192))
    return network.finish(network.dense(network.average(x), CLASSES))


def _stem(network: Network, x: Tensor) -> Tensor:
    x = network.convolve_relu(_downsample(network, x, 32), 32, 3, 1, Padding.VALID)
    x = _max_pool(network, _chain(network, x, [(64, 3, 3)]))
    x = network.convolve_relu(x, 80, 1, 1, Padding.VALID)
    return _max_pool(network, network.convolve_relu(x, 192, 3, 1, Padding.VALID))


def _inception_block(network: Network, x: Tensor, pooled: int, *branches: list[_Layer]) -> Tensor:
    return _concatenate(network, *(_chain(network, x, branch) for branch in branches), _pool_branch(network, x, pooled))


def _fork(network: Network, x: Tensor, trunk: list[_Layer]) -> Tensor:
    x = _chain(network, x, trunk)
    return _concatenate(network, _chain(network, x, [(384, 1, 3)]), _chain(network, x, [(384, 3, 1)]))


def _chain(network: Network, x: Tensor, layers: list[_Layer]) -> Tensor:
    for channels, height, width in layers:
        x = network.convolve_relu(x, channels, (height, width))
    return x


def _downsample(network: Network, x: Tensor, channels: int) -> Tensor:
    return network.convolve_relu(x, channels, 3, 2, Padding.VALID)


def _max_pool(network: Network, x: Tensor) -> Tensor:
    return network.add(MaxPool2D(Padding.VALID, 2, 2, 3, 3), x)


def _pool_branch(network: Network, x: Tensor, channels: int) -> Tensor:
    return _chain(network, network.add(AveragePool2D(Padding.SAME, 1, 1, 3, 3), x), [(channels, 1, 1)])


def _concatenate(network: Network, *branches: Tensor) -> Tensor:
    return network.add(Concatenation(axis=3), *branches)
