"""Non-maximum suppression: choosing the best boxes among those that overlap."""

from __future__ import annotations

import numpy as np

from delegate.graph import Array, Evaluator, Node, Shape, Tensor, TensorType
from delegate.ops.core.base import FLOAT, require, require_types
from delegate.ops.core.moving import Moving, read_count, require_scalar

SUPPRESSED = np.float32(-np.inf)
"""The score of a candidate that can no longer be chosen."""


class Boxes:
    """Boxes given by their least and greatest corners, each of shape (2, count). All arithmetic is in float32."""

    def __init__(self, least: Array, greatest: Array) -> None:
        self._least, self._greatest = np.ascontiguousarray(least), np.ascontiguousarray(greatest)
        height, width = self._greatest - self._least
        self._areas = height * width

    def overlaps(self, index: int) -> Array:
        """The intersection over union of one box with each box. It is zero where either has no area."""
        far = np.minimum(self._greatest, self._greatest[:, index, None])
        height, width = np.maximum(far - np.maximum(self._least, self._least[:, index, None]), np.float32(0))
        shared = height * width
        return np.where(shared > 0, shared / (self._areas[index] + self._areas - shared), np.float32(0))


class NonMaxSuppression(Moving):
    """Gives the indices of the chosen boxes, padded with zeros, and their number. A tie goes to the earlier box."""

    types = FLOAT
    static_inputs = (2,)

    def prepare(self, node: Node) -> Evaluator:
        self.require_operands(node, node.outputs[1:-1])
        require_types([node.outputs[0], node.outputs[-1]], frozenset({TensorType.INT32}))
        return self.evaluate


class NonMaxSuppressionV4(NonMaxSuppression):
    name = "NON_MAX_SUPPRESSION_V4"

    def shape(self, boxes: Tensor, scores: Tensor, most: Array, overlap: Tensor, least: Tensor) -> list[Shape]:
        return [_chosen_shape(boxes, scores, most, overlap, least), ()]

    def evaluate(self, boxes: Array, scores: Array, most: Array, overlap: Array, least: Array) -> list[Array]:
        indices, _, count = _choose(boxes, scores, most, overlap, least, np.zeros((), np.float32))
        return [indices, count]


class NonMaxSuppressionV5(NonMaxSuppression):
    """Also gives the scores, which a positive `sigma` lowers for boxes that overlap too little to be dropped."""

    name = "NON_MAX_SUPPRESSION_V5"

    def shape(
        self, boxes: Tensor, scores: Tensor, most: Array, overlap: Tensor, least: Tensor, sigma: Tensor
    ) -> list[Shape]:
        shape = _chosen_shape(boxes, scores, most, overlap, least, sigma)
        return [shape, shape, ()]

    def evaluate(self, *inputs: Array) -> list[Array]:
        return _choose(*inputs)


def _chosen_shape(boxes: Tensor, scores: Tensor, most: Array, *settings: Tensor) -> Shape:
    fits = scores.rank == 1 and boxes.shape == (scores.size, 4)
    require(fits, f"boxes and scores need shapes [N, 4] and [N], not {list(boxes.shape)} and {list(scores.shape)}")
    for setting in settings:
        require_scalar(setting, f"setting {setting.name!r}")
    count = read_count(most, "size of the output")
    return (count,)


def _choose(corners: Array, scores: Array, most: Array, overlap: Array, least: Array, sigma: Array) -> list[Array]:
    require(sigma.item() >= 0, f"sigma must not be negative, but is {sigma.item()}")
    (candidates,) = np.nonzero(scores > least.item())
    first, second = corners[candidates].T.reshape(2, 2, -1)
    boxes, scores = Boxes(np.minimum(first, second), np.maximum(first, second)), scores[candidates]
    indices, final_scores, count = np.zeros(most.item(), np.int32), np.zeros(most.item(), np.float32), 0
    while count < len(indices) and scores.max(initial=SUPPRESSED) > least.item():
        best = int(scores.argmax())
        indices[count], final_scores[count] = candidates[best], scores[best]
        overlaps = boxes.overlaps(best)
        if sigma.item() > 0:
            decayed = scores * np.exp(np.float32(-0.5 / sigma.item()) * overlaps * overlaps)
            scores = np.where(decayed > least.item(), decayed, SUPPRESSED)
        scores[overlaps >= overlap.item()] = scores[best] = SUPPRESSED
        count += 1
    return [indices, final_scores, np.array(count)]
