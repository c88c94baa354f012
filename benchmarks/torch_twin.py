"""A built-in float model as PyTorch calls with the same weights, so that its answer can be checked too.

What PyTorch has one call for (a padded convolution, SiLU, layer norm, attention) gets that call.
Padding that is not symmetric has none, and stays a call of its own.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TypeAlias

import torch
from torch.nn import functional

from delegate.graph import Graph, Node, Tensor
from delegate.ops import Activation

Step: TypeAlias = tuple[Callable[..., torch.Tensor], Sequence[Tensor]]

_ACTIVATIONS = {Activation.RELU: torch.relu_, Activation.RELU6: lambda x: x.clamp_(0, 6)}
_PLAIN = {
    "ADD": torch.add,
    "MUL": torch.mul,
    "LOGISTIC": torch.sigmoid,
    "HARD_SWISH": functional.hardswish,
    "GELU": functional.gelu,
    "FULLY_CONNECTED": functional.linear,
    "GATHER": lambda table, indices: functional.embedding(indices, table),
}
# A pattern is an op's name and a pattern for each operand. None takes any tensor, and these are what a match returns.
_SWISH = ("MUL", None, ("LOGISTIC", None))
_ATTENTION = ("BATCH_MATMUL", ("SOFTMAX", ("MUL", ("BATCH_MATMUL", None, None), None)), None)
_LAYER_NORM = ("ADD", ("MUL", None, ("MUL", ("RSQRT", ("ADD", None, None)), None)), ("SUB", None, None))


class Twin:
    """Takes the model's one input as the model does. Inside, images are NCHW in the given memory format."""

    def __init__(self, graph: Graph, device: str, dtype: torch.dtype, layout: torch.memory_format) -> None:
        self._device, self._dtype, self._layout = device, dtype, layout
        (self._input,), (self._output,) = graph.inputs, graph.outputs
        self._has_images, self._producers = self._input.rank == 4, graph.producers()
        self._steps: list[tuple[Callable[..., torch.Tensor], Sequence[Tensor], Tensor, set[Tensor]]] = []
        needed = {self._output}
        for node in reversed(graph.nodes):
            if node.outputs[0] in needed:
                function, operands = self._pattern(node.outputs[0]) or self._single(node)
                last_uses = {tensor for tensor in operands if tensor not in needed}
                self._steps.insert(0, (_activated(function, node), operands, node.outputs[0], last_uses))
                needed.update(operands)
        self._constants = {tensor: self._constant(tensor) for tensor in needed if tensor.is_constant}

    def __call__(self, x: torch.Tensor) -> torch.Tensor:
        if self._has_images:
            x = x.permute(0, 3, 1, 2).to(self._dtype).contiguous(memory_format=self._layout)
        values = {**self._constants, self._input: x}
        for function, operands, output, last_uses in self._steps:
            values[output] = function(*[values[tensor] for tensor in operands])
            for tensor in last_uses:
                del values[tensor]
        return values[self._output].float()

    def _constant(self, tensor: Tensor) -> torch.Tensor:
        return torch.tensor(tensor.data, dtype=self._dtype, device=self._device)

    def _match(self, tensor: Tensor, pattern: tuple | None) -> list[Tensor] | None:
        if pattern is None:
            return [tensor]
        node = self._producers.get(tensor)
        if node is None or node.op.name != pattern[0]:
            return None
        found = [self._match(*pair) for pair in zip(node.operands, pattern[1:], strict=True)]
        return None if None in found else [leaf for leaves in found for leaf in leaves]

    def _pattern(self, tensor: Tensor) -> Step | None:
        if (found := self._match(tensor, _SWISH)) and found[0] is found[1]:
            return functional.silu, found[:1]
        if found := self._match(tensor, _ATTENTION):
            queries, keys, _, values = found
            return functional.scaled_dot_product_attention, [queries, keys, values]
        if found := self._match(tensor, _LAYER_NORM):
            x, _, epsilon, scale, shift, _ = found
            size, small = x.shape[-1:], float(epsilon.data)
            return lambda x, scale, shift: functional.layer_norm(x, size, scale, shift, small), [x, scale, shift]
        return None

    def _single(self, node: Node) -> Step:
        op, first, shape = node.op, node.operands[:1], node.outputs[0].shape
        match op.name:
            case "CONV_2D" | "DEPTHWISE_CONV_2D":
                return self._convolution(node)
            case "MAX_POOL_2D" | "AVERAGE_POOL_2D":
                return self._pool(node)
            case "MEAN":
                return lambda x: x.mean((2, 3), keepdim=op.keep_dims), first
            case "CONCATENATION":
                return lambda *parts: torch.cat(parts, 1), node.operands
            case "RESHAPE":
                shape = (shape[0], shape[3], *shape[1:3]) if self._has_images and len(shape) == 4 else shape
                return lambda x: x.reshape(shape), first
            case "TRANSPOSE":
                order = node.operands[1].data.tolist()
                return lambda x: x.permute(order), first
        return _PLAIN[op.name], node.operands

    def _convolution(self, node: Node) -> Step:
        _, stored, bias = node.operands
        is_depthwise, stride = node.op.name == "DEPTHWISE_CONV_2D", node.op.stride_h
        weights = self._constant(stored).permute((3, 0, 1, 2) if is_depthwise else (0, 3, 1, 2))
        weights, groups = weights.clone(memory_format=self._layout), stored.shape[3] if is_depthwise else 1
        bias = self._constant(bias)
        return self._window(
            node, stored.shape[1:3], lambda x, padding: functional.conv2d(x, weights, bias, stride, padding, 1, groups)
        )

    def _pool(self, node: Node) -> Step:
        size, stride = (node.op.filter_height, node.op.filter_width), node.op.stride_h
        if node.op.name == "MAX_POOL_2D":
            # The zoo pads only rectified values before a maximum, and for those zero is as good as minus infinity.
            return self._window(node, size, lambda x, padding: functional.max_pool2d(x, size, stride, padding))
        return self._window(
            node, size, lambda x, padding: functional.avg_pool2d(x, size, stride, padding, count_include_pad=False)
        )

    def _window(self, node: Node, size: Sequence[int], slide: Callable[..., torch.Tensor]) -> Step:
        """Take in the PAD before the node, or else work out the node's own padding."""
        x = node.operands[0]
        if found := self._match(x, ("PAD", None, None)):
            x, (before, after) = found[0], found[1].data[1:3].T.tolist()
        else:
            axes = zip(x.shape[1:3], node.outputs[0].shape[1:3], size, strict=True)
            totals = [max((made - 1) * node.op.stride_h + window - given, 0) for given, made, window in axes]
            before, after = [total // 2 for total in totals], [total - total // 2 for total in totals]
        if before == after:
            return lambda x: slide(x, before), [x]
        amounts = [before[1], after[1], before[0], after[0]]
        return lambda x: slide(functional.pad(x, amounts), 0), [x]


def _activated(function: Callable[..., torch.Tensor], node: Node) -> Callable[..., torch.Tensor]:
    activate = _ACTIVATIONS.get(getattr(node.op, "fused_activation_function", None))
    return function if activate is None else lambda *operands: activate(function(*operands))
