"""Layers with seeded weights, scaled on a sample input so that activations keep their variance (as in LSUV)."""

from __future__ import annotations

import dataclasses
import zlib

import numpy as np
from numpy.typing import ArrayLike

from delegate.graph import Array, Graph, Node, Op, Shape, Tensor, TensorType
from delegate.ops import Activation, GraphBuilder, Padding
from delegate.ops.core.applying import evaluator
from delegate.ops.core.weighted import Activated
from delegate.ops.movement.padding import Pad
from delegate.ops.movement.rearranging import Reshape
from delegate.ops.nn.convolution import Conv2D, DepthwiseConv2D, FullyConnected
from delegate.ops.reduction.reducers import Mean
from delegate.zoo.pictures import seeded_picture

CLASSES = 1000
_BIAS_SHARE = 0.1


def rounded(measured: float) -> float:
    """Rounds a measured value to two digits, so that the weights do not depend on the order in which a BLAS sums."""
    return float(f"{measured:.1e}")


class Network:
    """Builds a graph for a batch of one, and runs a sample input through each node as it is added.

    Batch normalisation is taken as folded into the weights and biases, as the converter leaves it.
    """

    def __init__(self, name: str) -> None:
        self.random = np.random.default_rng(zlib.crc32(name.encode()))
        self._builder = GraphBuilder()
        self.activations: dict[Tensor, Array] = {}
        """What each input and computed tensor holds for the sample."""

    def input(self, sample: Array, name: str) -> Tensor:
        tensor = self._builder.input(sample.shape, TensorType.of(sample.dtype), name)
        self.activations[tensor] = sample
        return tensor

    def image(self, size: int) -> Tensor:
        """An RGB input with values from -1 to 1."""
        return self.input(seeded_picture((1, size, size, 3), self.random), "image")

    def finish(self, output: Tensor, name: str = "logits") -> Graph:
        output.name = name
        return self._builder.finish(output)

    def add(self, op: Op, *inputs: Tensor | ArrayLike) -> Tensor:
        node = self._builder.add_node(op, *inputs)
        self.activations[node.outputs[0]] = self._evaluate(node)
        return node.outputs[0]

    def noise(self, shape: Shape, spread: float = 1.0, mean: float = 0.0) -> Array:
        return self.random.standard_normal(shape, np.float32) * spread + mean

    def convolve(
        self,
        x: Tensor,
        channels: int,
        kernel: int | tuple[int, int] = 1,
        stride: int = 1,
        padding: Padding = Padding.SAME,
        activation: Activation = Activation.NONE,
        spread: float = 1.0,
        shift: float = 0.0,
    ) -> Tensor:
        """`spread` is the root mean square of the results before the bias, and `shift` is the mean of the bias."""
        size = (kernel, kernel) if isinstance(kernel, int) else kernel
        op = Conv2D(activation, padding, stride, stride)
        return self._add_layer(op, x, (channels, *size, x.shape[3]), spread, shift)

    def convolve_relu(
        self, x: Tensor, channels: int, kernel: int | tuple[int, int], stride: int = 1, padding: Padding = Padding.SAME
    ) -> Tensor:
        """A convolution with a fused ReLU."""
        return self.convolve(x, channels, kernel, stride, padding, Activation.RELU)

    def depthwise(
        self, x: Tensor, kernel: int, stride: int, activation: Activation = Activation.NONE, spread: float = 1.0
    ) -> Tensor:
        padding = Padding.SAME
        if stride > 1:
            x, padding = self.pad_for_stride(x, kernel), Padding.VALID
        op = DepthwiseConv2D(activation, padding, stride, stride)
        return self._add_layer(op, x, (1, kernel, kernel, x.shape[3]), spread)

    def dense(self, x: Tensor, channels: int, spread: float = 1.0) -> Tensor:
        return self._add_layer(FullyConnected(keep_num_dims=x.rank > 2), x, (channels, x.shape[-1]), spread)

    def pad(self, x: Tensor, before: int, after: int) -> Tensor:
        return self.add(Pad(), x, [[0, 0], [before, after], [before, after], [0, 0]])

    def pad_for_stride(self, x: Tensor, kernel: int) -> Tensor:
        """The explicit padding that Keras puts before a convolution of stride 2."""
        return self.pad(x, kernel // 2 - 1 + x.shape[1] % 2, kernel // 2)

    def reshape(self, x: Tensor, *sizes: int) -> Tensor:
        """`sizes` leave out the batch. OpenVINO reads them from the option, and LiteRT from the operand."""
        return self.add(Reshape(new_shape=(-1, *sizes)), x, [-1, *sizes])

    def average(self, x: Tensor, keep_dims: bool = False) -> Tensor:
        """The mean over all pixels."""
        return self.add(Mean(keep_dims), x, [1, 2])

    def _evaluate(self, node: Node) -> Array:
        with np.errstate(all="ignore"):
            return evaluator(node)(*(self.activations.get(tensor, tensor.data) for tensor in node.operands))[0]

    def _add_layer(self, op: Activated, x: Tensor, shape: Shape, spread: float, shift: float = 0.0) -> Tensor:
        """Adds `op` with random weights of this shape, scaled so that its results on the sample have `spread`."""
        weights = self.noise(shape)
        if not isinstance(op, DepthwiseConv2D):
            # A ReLU's results have a positive mean. Filters that passed it on would make every input's answer alike.
            weights -= weights.mean(axis=tuple(range(1, len(shape))), keepdims=True)
        linear = dataclasses.replace(op, fused_activation_function=Activation.NONE)
        sums = self._evaluate(GraphBuilder().add_node(linear, x, weights))
        weights *= rounded(spread / np.sqrt(np.mean(np.square(sums))))
        return self.add(op, x, weights, self.noise(sums.shape[-1:], _BIAS_SHARE * spread, shift))
