"""ResNet-50 in its first form, with the stride on a block's first convolution."""

from __future__ import annotations

from delegate.graph import Graph, Tensor
from delegate.ops import Activation, Padding
from delegate.ops.elementwise.arithmetic import Add
from delegate.ops.nn.pooling import MaxPool2D
from delegate.zoo.network import CLASSES, Network

_STAGES = [(64, 3, 1), (128, 4, 2), (256, 6, 2), (512, 3, 2)]  # narrow channels, blocks, stride


def resnet50(network: Network) -> Graph:
    x = network.convolve_relu(network.pad(network.image(224), 3, 3), 64, 7, 2, Padding.VALID)
    x = network.add(MaxPool2D(Padding.VALID, 2, 2, 3, 3), network.pad(x, 1, 1))
    for channels, blocks, stride in _STAGES:
        x = _bottleneck(network, x, network.convolve(x, 4 * channels, 1, stride, Padding.VALID), stride)
        for _ in range(blocks - 1):
            x = _bottleneck(network, x, x, 1)
    return network.finish(network.dense(network.average(x), CLASSES))


def _bottleneck(network: Network, x: Tensor, shortcut: Tensor, stride: int) -> Tensor:
    channels = shortcut.shape[3]
    x = network.convolve_relu(x, channels // 4, 1, stride, Padding.VALID)
    x = network.convolve_relu(x, channels // 4, 3)
    x = network.convolve(x, channels, padding=Padding.VALID, spread=0.5)
    return network.add(Add(Activation.RELU), shortcut, x)
