"""The last step of an SSD detector: from offsets against anchors and class scores to a short list of boxes."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from delegate.graph import Array, Evaluator, Node, Shape, Tensor, TensorType
from delegate.ops.core.base import FLOAT, require, require_rank, require_types
from delegate.ops.core.boxes import Suppression
from delegate.ops.core.custom_op import CustomOp
from delegate.ops.core.primitives import largest
from delegate.ops.core.storage import reader
from delegate.ops.quantized.fixed_point import QUANTIZED, scale_and_zero_point

_FEW_CLASSES = 32
"""NumPy pays a price for each row that it reduces. Below this length, transposing the rows first costs less."""


@dataclass(frozen=True)
class DetectionPostProcess(CustomOp):
    """Its outputs are boxes, classes, scores and their number. Places left over hold zeros.

    Regular suppression runs within each class. Otherwise each box competes with all others by its best class.
    """

    name = "TFLite_Detection_PostProcess"
    max_detections: int = 0
    max_classes_per_detection: int = 0
    detections_per_class: int = 100
    use_regular_nms: bool = False
    nms_score_threshold: float = 0.0
    nms_iou_threshold: float = 0.0
    num_classes: int = 0
    y_scale: float = 0.0
    x_scale: float = 0.0
    h_scale: float = 0.0
    w_scale: float = 0.0

    def shape(self, encodings: Tensor, scores: Tensor, anchors: Tensor) -> list[Shape]:
        self._require_options()
        require_rank(encodings, 3, "box encodings")
        require_rank(scores, 3, "class scores")
        batch, count, length = encodings.shape
        require(batch == 1 and length >= 4, f"the box encodings need shape [1, N, 4], not {list(encodings.shape)}")
        fits = anchors.rank == 2 and anchors.shape[0] >= count and anchors.shape[1] == 4
        require(fits, f"the anchors need shape {[count, 4]}, not {list(anchors.shape)}")
        fits = scores.shape[:2] == (1, count) and scores.shape[2] - self.num_classes in (0, 1)
        require(fits, f"scores of shape {list(scores.shape)} do not fit {count} boxes and {self.num_classes} classes")
        places = self.max_detections * self.max_classes_per_detection
        return [(1, places, 4), (1, places), (1, places), (1,)]

    def _require_options(self) -> None:
        require(self.max_detections >= 0, "max_detections must not be negative")
        require(min(self.num_classes, self.max_classes_per_detection) > 0, "the numbers of classes must be positive")
        require(self.detections_per_class > 0 or not self.use_regular_nms, "detections_per_class must be positive")
        require(0 < self.nms_iou_threshold <= 1, f"nms_iou_threshold is {self.nms_iou_threshold}, not in (0, 1]")

    def prepare(self, node: Node) -> Evaluator:
        require_types(node.outputs, FLOAT)
        real_encodings, real_scores, real_anchors = map(_dequantizer, node.operands)
        read_anchors = reader(node.operands[2], lambda anchors: _with_first_negative(real_anchors(anchors)))
        most_per_group = self.detections_per_class if self.use_regular_nms else self.max_detections
        least, overlap = np.float32(self.nms_score_threshold), np.float32(self.nms_iou_threshold)
        rule = Suppression(lambda x: x >= least, lambda x: x > overlap, self.max_detections, most_per_group)

        def evaluate(encodings: Array, scores: Array, anchors: Array) -> list[Array]:
            # A device lacks the doubles in which boxes are decoded, and their last bits can decide which survive.
            encodings, scores = np.asarray(encodings)[0, :, :4], np.asarray(scores)[0, :, -self.num_classes :]
            anchors, first_negative = read_anchors(anchors)
            require(first_negative >= len(encodings), "an anchor has a negative size")
            # Dequantizing keeps the order, so the best are found among the stored values, which are smaller.
            competing = real_scores(scores.T if self.use_regular_nms else _best_of_each(scores)[np.newaxis])
            groups, rows, corners = rule.choose(
                competing, lambda rows: self._decode(real_encodings(encodings[rows]), anchors[rows])
            )
            classes = groups[:, None] if self.use_regular_nms else self._best_classes(scores[rows])
            found = corners.T[:, None], classes[..., None], real_scores(scores[rows[:, None], classes])[..., None]
            boxes, labels, confidences = (self._placed(values, classes.shape[1]) for values in found)
            return [boxes, labels[..., 0], confidences[..., 0], np.array([len(rows)])]

        return evaluate

    def _decode(self, encodings: Array, anchors: Array) -> Array:
        """Rows of top, left, bottom and right. LiteRT works in double until it has the centres and sizes."""
        scales = np.array([[self.y_scale], [self.x_scale], [self.h_scale], [self.w_scale]], np.float32)
        offsets, anchors = encodings.T.astype(np.float64, "C") / scales, anchors.T.astype(np.float64, "C")
        centres = (offsets[:2] * anchors[2:] + anchors[:2]).astype(np.float32)
        halves = (0.5 * np.exp(offsets[2:]) * anchors[2:]).astype(np.float32)
        return np.concatenate([centres - halves, centres + halves])

    def _best_classes(self, scores: Array) -> Array:
        count = min(self.max_classes_per_detection, self.num_classes)
        return scores.argmax(1)[:, None] if count == 1 else largest(scores, count)

    def _placed(self, values: Array, classes: int) -> Array:
        """An output, from values that broadcast to (detections, classes, length)."""
        length = values.shape[2]
        output = np.zeros((1, self.max_detections * self.max_classes_per_detection, length), np.float32)
        stride = 1 if self.use_regular_nms else self.max_classes_per_detection
        output.reshape(-1, stride, length)[: len(values), :classes] = values
        return output


def _with_first_negative(anchors: Array) -> tuple[Array, int]:
    """With the first row that has a negative size, or else their number. Rows beyond the boxes are never used."""
    return anchors, int(np.flatnonzero((anchors[:, 2:] < 0).any(1)).min(initial=len(anchors)))


def _best_of_each(scores: Array) -> Array:
    return np.asarray(np.ascontiguousarray(scores.T).max(0) if scores.shape[1] < _FEW_CLASSES else scores.max(1))


def _dequantizer(tensor: Tensor) -> Callable[[Array], Array]:
    require_types([tensor], FLOAT | QUANTIZED)
    if tensor.type is TensorType.FLOAT32:
        return np.asarray
    scale, zero_point = scale_and_zero_point(tensor)
    return lambda x: np.subtract(x, zero_point, dtype=np.float32) * scale
