"""A small Llama decoder, in the ops and signatures that litert-torch's exporter gives a language model."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal, TypeAlias

import numpy as np
from flatbuffers import flexbuffers

from delegate.graph import Array, Graph, Model, Shape, Signature, Tensor, TensorType
from delegate.ops import GraphBuilder
from delegate.ops.control.subgraphs import Composite
from delegate.ops.elementwise.activations import Logistic
from delegate.ops.elementwise.arithmetic import Add, Mul
from delegate.ops.elementwise.casting import Cast
from delegate.ops.elementwise.functions import Cos, Rsqrt, Sin
from delegate.ops.elementwise.logic import SelectV2
from delegate.ops.movement.joining import Concatenation, Pack
from delegate.ops.movement.rearranging import Reshape, Slice, Transpose
from delegate.ops.movement.updating import DynamicUpdateSlice
from delegate.ops.nn.batch_matmul import BatchMatMul
from delegate.ops.nn.convolution import FullyConnected
from delegate.ops.nn.embedding import EmbeddingLookup
from delegate.ops.nn.softmax import Softmax
from delegate.ops.reduction.reducers import Mean
from delegate.zoo.quantizing import quantize_blocks_to_int4, quantize_rows_to_int8

WeightFormat: TypeAlias = Literal["float32", "int8", "int4"]

EPSILON = 1e-5
ROPE_BASE = 10000.0
_HIDDEN_SCORE = -1e30
_BY_HEAD = [0, 2, 1, 3]
_BY_HEAD_WITH_TOKENS_LAST = [0, 2, 3, 1]


@dataclass(frozen=True)
class Llama:
    """The sizes and export options of a decoder. Its weights depend on the sizes of its layers alone."""

    weights: WeightFormat = "float32"
    """int8 has a scale for each row, and int4 one for each block of 32."""
    layers: int = 4
    heads: int = 6
    key_value_heads: int = 2
    head_width: int = 64
    hidden_width: int = 1024
    vocabulary: int = 4096
    cache_length: int = 1024
    prefill_lengths: tuple[int, ...] = (128,)
    tied_embeddings: bool = True
    """Whether the output layer shares the embedding table."""
    boolean_mask: bool = False
    separate_embedder: bool = False
    """Whether the signatures take `embeddings`, which `build_embedder` computes, in place of `tokens`."""

    @property
    def width(self) -> int:
        return self.heads * self.head_width

    def build(self) -> Model:
        """The signatures `prefill_N` for each length, which return the cache, and `decode`, which adds logits."""
        lengths = {f"prefill_{length}": length for length in self.prefill_lengths} | {"decode": 1}
        model = Model([Graph() for _ in lengths])
        for index, (key, length) in enumerate(lengths.items()):
            builder = _DecoderBuilder(self, key, length, model.subgraphs)
            outputs = builder.decoder(with_logits=key == "decode")
            model.subgraphs[index] = builder.finish(*outputs.values())
            model.signatures[key] = Signature(index, builder.inputs, outputs)
        return model

    def build_embedder(self) -> Model:
        lengths = {f"prefill_embedder_{length}": length for length in self.prefill_lengths} | {"decode_embedder": 1}
        model = Model([])
        for index, (key, length) in enumerate(lengths.items()):
            builder = _DecoderBuilder(self, key, length, model.subgraphs)
            embeddings = builder.embed("token_ids")
            model.subgraphs.append(builder.finish(embeddings))
            model.signatures[key] = Signature(index, builder.inputs, {"embeddings": embeddings})
        return model


class _DecoderBuilder(GraphBuilder):
    """Builds one signature, for `length` tokens at a time. The bodies of its norms are appended to `subgraphs`."""

    def __init__(self, sizes: Llama, key: str, length: int, subgraphs: list[Graph]) -> None:
        super().__init__(key)
        self._sizes, self._length, self._subgraphs = sizes, length, subgraphs
        self.inputs: dict[str, Tensor] = {}

    def embed(self, name: str) -> Tensor:
        tokens = self._reshape(self._input(name, (1, self._length), TensorType.INT32), self._length)
        rows = self.add(EmbeddingLookup(), tokens, self._embedding_table(), type=TensorType.FLOAT32)
        return self._reshape(rows, 1, self._length, self._sizes.width)

    def decoder(self, with_logits: bool) -> dict[str, Tensor]:
        sizes, length = self._sizes, self._length
        x = self._input("embeddings", (1, length, sizes.width)) if sizes.separate_embedder else self.embed("tokens")
        positions = self._input("input_pos", (length,), TensorType.INT32)
        rotation, mask = self._rotation(positions), self._mask()
        first = self._reshape(positions if length == 1 else self.add(Slice(), positions, [0], [1]))
        key_start, value_start = (self.add(Pack(values_count=4), 0, 0, *pair) for pair in ((first, 0), (0, first)))
        outputs = {}
        for layer in range(sizes.layers):
            normal = self._normalize(x, f"attention_norm_{layer}")
            keys = self._rotate(self._heads(normal, f"key_{layer}", sizes.key_value_heads, _BY_HEAD), rotation)
            values = self._heads(normal, f"value_{layer}", sizes.key_value_heads, _BY_HEAD_WITH_TOKENS_LAST)
            keys = outputs[f"kv_cache_k_{layer}"] = self._cached(f"kv_cache_k_{layer}", keys, key_start, axis=2)
            values = outputs[f"kv_cache_v_{layer}"] = self._cached(f"kv_cache_v_{layer}", values, value_start, axis=3)
            if layer == sizes.layers - 1 and not with_logits:
                return outputs
            queries = self._rotate(self._heads(normal, f"query_{layer}", sizes.heads, _BY_HEAD), rotation)
            x = self.add(Add(), x, self._dense(self._attend(queries, keys, values, mask), f"out_{layer}", sizes.width))
            x = self.add(Add(), x, self._feed_forward(x, layer))
        name = "embedding" if sizes.tied_embeddings else "logits"
        return outputs | {"logits": self._dense(self._normalize(x, "final_norm"), name, sizes.vocabulary)}

    def _mask(self) -> Tensor:
        """Repeated for each query head of a group, since attention stacks a group's queries as rows."""
        sizes = self._sizes
        type = TensorType.BOOL if sizes.boolean_mask else TensorType.FLOAT32
        mask = self._input("mask", (1, 1, self._length, sizes.cache_length), type)
        group = sizes.heads // sizes.key_value_heads
        return mask if group == 1 else self.add(Concatenation(axis=2), *[mask] * group)

    def _attend(self, queries: Tensor, keys: Tensor, values: Tensor, mask: Tensor) -> Tensor:
        sizes, length = self._sizes, self._length
        queries = self.add(Mul(), queries, sizes.head_width**-0.5)
        grouped = self._reshape(queries, 1, sizes.key_value_heads, mask.shape[2], sizes.head_width)
        scores = self.add(BatchMatMul(adj_y=True), grouped, keys)
        if sizes.boolean_mask:
            scores = self.add(SelectV2(), mask, scores, _HIDDEN_SCORE, type=TensorType.FLOAT32)
        else:
            scores = self.add(Add(), scores, mask)
        mixed = self.add(BatchMatMul(adj_y=True), self.add(Softmax(beta=1.0), scores), values)
        if length == 1:
            return self._reshape(mixed, 1, sizes.width)
        by_token = self.add(Transpose(), self._reshape(mixed, *queries.shape), _BY_HEAD)
        return self._reshape(by_token, 1, length, sizes.width)

    def _feed_forward(self, x: Tensor, layer: int) -> Tensor:
        normal = self._normalize(x, f"feed_forward_norm_{layer}")
        gate = self._dense(normal, f"gate_{layer}", self._sizes.hidden_width)
        swish = self.add(Mul(), gate, self.add(Logistic(), gate))
        gated = self.add(Mul(), swish, self._dense(normal, f"up_{layer}", self._sizes.hidden_width))
        return self._dense(gated, f"down_{layer}", self._sizes.width)

    def _cached(self, name: str, update: Tensor, start: Tensor, axis: int) -> Tensor:
        shape = (*update.shape[:axis], self._sizes.cache_length, *update.shape[axis + 1 :])
        return self.add(DynamicUpdateSlice(), self._input(name, shape), update, start)

    def _heads(self, x: Tensor, name: str, count: int, order: list[int]) -> Tensor:
        shape = (1, self._length, count, self._sizes.head_width)
        projected = self._dense(x, name, count * self._sizes.head_width)
        if self._length == 1:
            return self._reshape(projected, *(shape[axis] for axis in order))
        return self.add(Transpose(), self._reshape(projected, *shape), order)

    def _rotation(self, positions: Tensor) -> tuple[Tensor, Tensor]:
        """The cosines and sines of the rotary position embedding (RoPE)."""
        half = self._sizes.head_width // 2
        frequencies = (ROPE_BASE ** -(np.arange(half) / half)).astype(np.float32)
        column = self.add(Cast(), self._reshape(positions, 1, self._length, 1), type=TensorType.FLOAT32)
        angles = self.add(Mul(), column, frequencies)
        angles = self.add(Concatenation(axis=2), angles, angles)
        return self.add(Cos(), angles), self.add(Sin(), angles)

    def _rotate(self, x: Tensor, rotation: tuple[Tensor, Tensor]) -> Tensor:
        (cosines, sines), half = rotation, x.shape[3] // 2
        straight = self.add(Mul(), x, cosines)
        low, high = (self.add(Slice(), x, [0, 0, 0, start], [*x.shape[:3], half]) for start in (0, half))
        turned = self.add(Concatenation(axis=3), self.add(Mul(), high, -1.0), low)
        return self.add(Add(), straight, self.add(Mul(), turned, sines))

    def _normalize(self, x: Tensor, name: str) -> Tensor:
        gain = self.constant(1 + 0.1 * _noise(name, x.shape[-1:]), name)
        attributes = bytes(flexbuffers.Dumps({"epsilon": float(np.float32(EPSILON))}))
        normal = self.add(Composite(len(self._subgraphs), "odml.rms_norm", attributes), x, gain)
        normal.shape = x.shape
        self._subgraphs.append(_rms_norm(x.shape))
        return normal

    def _dense(self, x: Tensor, name: str, channels: int) -> Tensor:
        return self.add(FullyConnected(keep_num_dims=True), x, self._matrix(name, channels, x.shape[-1]), None)

    def _embedding_table(self) -> Tensor:
        """A table of its own is as large as what the layers add to it, so that each token has a say in the next."""
        sizes = self._sizes
        return self._matrix("embedding", sizes.vocabulary, sizes.width, None if sizes.tied_embeddings else 1.0)

    def _matrix(self, name: str, rows: int, columns: int, spread: float | None = None) -> Tensor:
        """By default they keep the variance of their input. Weights of one name are the same in every signature."""
        if known := next((tensor for tensor in self.graph.tensors if tensor.name == name), None):
            return known
        matrix = self.constant(_noise(name, (rows, columns)) * np.float32(spread or columns**-0.5), name)
        if self._sizes.weights == "int8":
            quantize_rows_to_int8(matrix)
        elif self._sizes.weights == "int4":
            self.graph.tensors.append(quantize_blocks_to_int4(matrix).scales)
        return matrix

    def _input(self, name: str, shape: Shape, type: TensorType = TensorType.FLOAT32) -> Tensor:
        self.inputs[name] = self.input(shape, type, f"{self.graph.name}_{name}")
        return self.inputs[name]

    def _reshape(self, x: Tensor, *shape: int) -> Tensor:
        return self.add(Reshape(), x, np.array(shape, np.int32))


def _rms_norm(shape: Shape) -> Graph:
    builder = GraphBuilder("odml.rms_norm.impl")
    x, gain = builder.input(shape), builder.input(shape[-1:])
    mean_square = builder.add(Mean(keep_dims=True), builder.add(Mul(), x, x), [2])
    inverse = builder.add(Rsqrt(), builder.add(Add(), mean_square, [[[EPSILON]]]))
    return builder.finish(builder.add(Mul(), builder.add(Mul(), x, inverse), gain))


def _noise(name: str, shape: Shape) -> Array:
    return np.random.default_rng(list(name.encode())).standard_normal(shape, np.float32)
