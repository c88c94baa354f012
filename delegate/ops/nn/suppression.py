"""Non-maximum suppression: choosing the best boxes among those that overlap."""

from __future__ import annotations

import numpy as np

from delegate.graph import Array, Evaluator, Node, Shape, Tensor, TensorType
from delegate.ops.core.base import FLOAT, require, require_types
from delegate.ops.core.boxes import Suppression, overlaps
from delegate.ops.core.moving import Moving, read_count, require_scalar
from delegate.ops.core.primitives import pad

_SUPPRESSED = np.float32(-np.inf)
"""The score of a candidate that can no longer be chosen."""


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


def _choose(boxes: Array, scores: Array, most: Array, overlap: Array, least: Array, sigma: Array) -> list[Array]:
    require(sigma.item() >= 0, f"sigma must not be negative, but is {sigma.item()}")
    rule = Suppression(lambda x: x > least.item(), lambda x: x >= overlap.item(), most.item(), most.item())
    if sigma.item() > 0:
        indices, final_scores = _choose_softly(rule, boxes, scores, np.float32(-0.5 / sigma.item()))
    else:
        indices = rule.choose(scores[np.newaxis], lambda indices: _corners(boxes[indices])).indices
        final_scores = scores[indices]
    padding = [(0, rule.most - len(indices))]
    return [pad(indices, padding, 0), pad(final_scores, padding, 0), np.array(len(indices))]


def _choose_softly(rule: Suppression, boxes: Array, scores: Array, decay: np.float32) -> tuple[Array, Array]:
    """Each choice lowers scores, and so changes the order of the candidates that are left."""
    candidates = np.flatnonzero(rule.qualifies(scores))
    corners, scores = _corners(boxes[candidates]), scores[candidates]
    places, final_scores = list[int](), []
    while len(places) < rule.most and rule.qualifies(scores).any():
        places.append(best := int(scores.argmax()))
        final_scores.append(scores[best])
        (shares,) = overlaps(corners[:, best : best + 1], corners)
        decayed = scores * np.exp(decay * shares * shares)
        scores = np.where(rule.qualifies(decayed), decayed, _SUPPRESSED)
        scores[rule.is_close(shares)] = scores[best] = _SUPPRESSED
    return candidates[places], np.array(final_scores, np.float32)


def _corners(boxes: Array) -> Array:
    """A box may be given by either pair of opposite corners."""
    first, second = np.ascontiguousarray(boxes.T).reshape(2, 2, -1)
    return np.concatenate([np.minimum(first, second), np.maximum(first, second)])
