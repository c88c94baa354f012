"""The MobileNets and EfficientNet, which are all made of depthwise convolutions between pointwise ones."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from delegate.graph import Graph, Tensor
from delegate.ops import Activation, Padding
from delegate.ops.elementwise.activations import Logistic
from delegate.ops.elementwise.arithmetic import Add, Mul
from delegate.ops.elementwise.rectifiers import HardSwish
from delegate.zoo.network import CLASSES, Network

_RESIDUAL_SPREAD = 0.5


@dataclass(frozen=True)
class _Nonlinearity:
    """An activation that is fused into a layer, or follows it as nodes of its own."""

    fused: Activation = Activation.NONE
    follow: Callable[[Network, Tensor], Tensor] = lambda network, x: x
    spread: float = 1.0

    def after(self, network: Network, layer: Callable[..., Tensor], *arguments: Any) -> Tensor:
        return self.follow(network, layer(*arguments, activation=self.fused, spread=self.spread))


_RELU = _Nonlinearity(Activation.RELU)
_RELU6 = _Nonlinearity(Activation.RELU6, spread=2.0)
# Near zero, a swish damps small values more than large ones, which compounds with depth. A large spread avoids that.
_SWISH = _Nonlinearity(follow=lambda network, x: network.add(Mul(), x, network.add(Logistic(), x)), spread=6.0)
_HARD_SWISH = _Nonlinearity(follow=lambda network, x: network.add(HardSwish(), x), spread=6.0)


_V1_BLOCKS = [(64, 1), (128, 2), (128, 1), (256, 2), (256, 1), (512, 2), *[(512, 1)] * 5, (1024, 2), (1024, 1)]


def mobilenet_v1(network: Network) -> Graph:
    x = _RELU6.after(network, network.convolve, network.image(224), 32, 3, 2)
    for channels, stride in _V1_BLOCKS:
        x = _RELU6.after(network, network.depthwise, x, 3, stride)
        x = _RELU6.after(network, network.convolve, x, channels)
    return _classify_by_convolution(network, network.average(x, keep_dims=True))


_V2_STAGES = [  # expansion, channels, blocks, stride
    (1, 16, 1, 1),
    (6, 24, 2, 2),
    (6, 32, 3, 2),
    (6, 64, 4, 2),
    (6, 96, 3, 1),
    (6, 160, 3, 2),
    (6, 320, 1, 1),
]


def mobilenet_v2(network: Network) -> Graph:
    x = _RELU6.after(network, network.convolve, network.image(224), 32, 3, 2)
    for expansion, channels, blocks, first_stride in _V2_STAGES:
        for stride in [first_stride] + [1] * (blocks - 1):
            x = _project(network, x, _expand(network, x, expansion * x.shape[3], 3, stride, _RELU6), channels)
    x = _RELU6.after(network, network.convolve, x, 1280)
    return network.finish(network.dense(network.average(x), CLASSES))


_V3_SMALL_BLOCKS = [  # kernel, expanded channels, squeezed channels, channels, stride, nonlinearity
    (3, 16, 8, 16, 2, _RELU),
    (3, 72, 0, 24, 2, _RELU),
    (3, 88, 0, 24, 1, _RELU),
    (5, 96, 24, 40, 2, _HARD_SWISH),
    (5, 240, 64, 40, 1, _HARD_SWISH),
    (5, 240, 64, 40, 1, _HARD_SWISH),
    (5, 120, 32, 48, 1, _HARD_SWISH),
    (5, 144, 40, 48, 1, _HARD_SWISH),
    (5, 288, 72, 96, 2, _HARD_SWISH),
    (5, 576, 144, 96, 1, _HARD_SWISH),
    (5, 576, 144, 96, 1, _HARD_SWISH),
]


def mobilenet_v3_small(network: Network) -> Graph:
    x = _HARD_SWISH.after(network, network.convolve, network.image(224), 16, 3, 2)
    for kernel, expanded, squeezed, channels, stride, nonlinearity in _V3_SMALL_BLOCKS:
        wide = _expand(network, x, expanded, kernel, stride, nonlinearity)
        x = _project(network, x, _excite_hard(network, wide, squeezed) if squeezed else wide, channels)
    x = _HARD_SWISH.after(network, network.convolve, x, 576)
    x = _HARD_SWISH.after(network, network.convolve, network.average(x, keep_dims=True), 1024)
    return _classify_by_convolution(network, x)


_B0_STAGES = [  # kernel, expansion, channels, blocks, stride
    (3, 1, 16, 1, 1),
    (3, 6, 24, 2, 2),
    (5, 6, 40, 2, 2),
    (3, 6, 80, 3, 2),
    (5, 6, 112, 3, 1),
    (5, 6, 192, 4, 2),
    (3, 6, 320, 1, 1),
]


def efficientnet_b0(network: Network) -> Graph:
    x = network.pad_for_stride(network.image(224), 3)
    x = _SWISH.after(network, network.convolve, x, 32, 3, 2, Padding.VALID)
    for kernel, expansion, channels, blocks, first_stride in _B0_STAGES:
        for stride in [first_stride] + [1] * (blocks - 1):
            wide = _expand(network, x, expansion * x.shape[3], kernel, stride, _SWISH)
            x = _project(network, x, _excite(network, wide, x.shape[3] // 4), channels)
    x = _SWISH.after(network, network.convolve, x, 1280)
    return network.finish(network.dense(network.average(x), CLASSES))


def _expand(
    network: Network, x: Tensor, channels: int, kernel: int, stride: int, nonlinearity: _Nonlinearity
) -> Tensor:
    if channels != x.shape[3]:
        x = nonlinearity.after(network, network.convolve, x, channels)
    return nonlinearity.after(network, network.depthwise, x, kernel, stride)


def _project(network: Network, x: Tensor, wide: Tensor, channels: int) -> Tensor:
    """The end of the block that began at `x`, with a shortcut if it has kept its shape."""
    if (*wide.shape[:3], channels) != x.shape:
        return network.convolve(wide, channels)
    return network.add(Add(), x, network.convolve(wide, channels, spread=_RESIDUAL_SPREAD))


def _excite(network: Network, x: Tensor, squeezed: int) -> Tensor:
    """Squeeze-and-excite: scales each channel by a gate that is computed from the means of all channels."""
    summary = network.reshape(network.average(x), 1, 1, x.shape[3])
    summary = _SWISH.after(network, network.convolve, summary, squeezed)
    gate = network.add(Logistic(), network.convolve(summary, x.shape[3]))
    return network.add(Mul(), x, gate)


def _excite_hard(network: Network, x: Tensor, squeezed: int) -> Tensor:
    """Squeeze-and-excite with the gate relu6(x + 3) / 6. The converter folds all but the division into the layer."""
    summary = _RELU.after(network, network.convolve, network.average(x, keep_dims=True), squeezed)
    gate = network.convolve(summary, x.shape[3], activation=Activation.RELU6, spread=0.5, shift=3.0)
    return network.add(Mul(), x, network.add(Mul(), gate, 1 / 6))


def _classify_by_convolution(network: Network, features: Tensor) -> Graph:
    return network.finish(network.reshape(network.convolve(features, CLASSES), CLASSES))
