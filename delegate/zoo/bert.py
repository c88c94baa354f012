"""A small BERT encoder, with the dimensions of MiniLM-L6, in the ops that the converter gives it."""

from __future__ import annotations

import numpy as np

from delegate.graph import Graph, Tensor
from delegate.ops.elementwise.activations import Gelu
from delegate.ops.elementwise.arithmetic import Add, Mul, SquaredDifference, Sub
from delegate.ops.elementwise.functions import Rsqrt
from delegate.ops.movement.gathering import Gather
from delegate.ops.movement.rearranging import Transpose
from delegate.ops.nn.batch_matmul import BatchMatMul
from delegate.ops.nn.softmax import Softmax
from delegate.ops.reduction.reducers import Mean
from delegate.zoo.network import Network

_LAYERS, _WIDTH, _HEADS, _TOKENS, _VOCABULARY = 6, 384, 12, 128, 30522
_HEAD_WIDTH = _WIDTH // _HEADS
_RESIDUAL_SPREAD = 0.5
_EPSILON = 1e-12
_SWAP_TOKENS_AND_HEADS = [0, 2, 1, 3]


def bert(network: Network) -> Graph:
    tokens = network.input(network.random.integers(_VOCABULARY, size=(1, _TOKENS), dtype=np.int32), "tokens")
    x = network.add(Gather(), network.noise((_VOCABULARY, _WIDTH)), tokens)
    x = _normalize(network, network.add(Add(), x, network.noise((1, _TOKENS, _WIDTH))))
    for _ in range(_LAYERS):
        x = _add_and_normalize(network, x, _attend(network, x))
        x = _add_and_normalize(network, x, network.add(Gelu(), network.dense(x, 4 * _WIDTH)))
    return network.finish(x, "encoding")


def _attend(network: Network, x: Tensor) -> Tensor:
    queries, keys, values = (_split_heads(network, network.dense(x, _WIDTH)) for _ in range(3))
    scores = network.add(Mul(), network.add(BatchMatMul(adj_y=True), queries, keys), _HEAD_WIDTH**-0.5)
    mixed = network.add(BatchMatMul(), network.add(Softmax(beta=1.0), scores), values)
    return network.reshape(network.add(Transpose(), mixed, _SWAP_TOKENS_AND_HEADS), _TOKENS, _WIDTH)


def _split_heads(network: Network, x: Tensor) -> Tensor:
    x = network.reshape(x, _TOKENS, _HEADS, _HEAD_WIDTH)
    return network.add(Transpose(), x, _SWAP_TOKENS_AND_HEADS)


def _add_and_normalize(network: Network, x: Tensor, branch: Tensor) -> Tensor:
    return _normalize(network, network.add(Add(), x, network.dense(branch, _WIDTH, _RESIDUAL_SPREAD)))


def _normalize(network: Network, x: Tensor) -> Tensor:
    """Keras's layer normalization: x * factor + (shift - mean * factor)."""
    mean = network.add(Mean(keep_dims=True), x, [2])
    variance = network.add(Mean(keep_dims=True), network.add(SquaredDifference(), x, mean), [2])
    inverse = network.add(Rsqrt(), network.add(Add(), variance, _EPSILON))
    factor = network.add(Mul(), inverse, network.noise((_WIDTH,), 0.1, mean=1.0))
    offset = network.add(Sub(), network.noise((_WIDTH,), 0.1), network.add(Mul(), mean, factor))
    return network.add(Add(), network.add(Mul(), x, factor), offset)
