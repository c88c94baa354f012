"""The last step of an SSD detector: from offsets against anchors and class scores to a short list of boxes."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from delegate.graph import Array, Evaluator, Node, Shape, Tensor, TensorType
from delegate.ops.core.base import FLOAT, require, require_rank, require_types
from delegate.ops.core.custom_op import CustomOp
from delegate.ops.nn.suppression import SUPPRESSED, Boxes
from delegate.ops.quantized.fixed_point import QUANTIZED, scale_and_zero_point
from delegate.ops.reduction.sorting import largest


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
        choose = self._choose_by_class if self.use_regular_nms else self._choose_by_box

        def evaluate(encodings: Array, scores: Array, anchors: Array) -> list[Array]:
            corners = self._decode(real_encodings(encodings[0, :, :4]), real_anchors(anchors[: encodings.shape[1]]))
            scores = scores[0, :, -self.num_classes :]
            rows, classes = choose(Boxes(corners[:2], corners[2:]), scores, real_scores)
            found = corners.T[rows][:, None], classes[..., None], real_scores(scores[rows[:, None], classes])[..., None]
            boxes, labels, confidences = (self._placed(values, classes.shape[1]) for values in found)
            return [boxes, labels[..., 0], confidences[..., 0], np.array([len(rows)])]

        return evaluate

    def _decode(self, encodings: Array, anchors: Array) -> Array:
        """Rows of top, left, bottom and right. LiteRT works in double until it has the centres and sizes."""
        scales = np.array([[self.y_scale], [self.x_scale], [self.h_scale], [self.w_scale]], np.float32)
        offsets, anchors = encodings.T.astype(np.float64, "C") / scales, anchors.T.astype(np.float64, "C")
        centres = (offsets[:2] * anchors[2:] + anchors[:2]).astype(np.float32)
        halves = (0.5 * np.exp(offsets[2:]) * anchors[2:]).astype(np.float32)
        require(not (halves < 0).any(), "an anchor has a negative size")
        return np.concatenate([centres - halves, centres + halves])

    def _choose_by_class(self, boxes: Boxes, scores: Array, real: Callable[[Array], Array]) -> tuple[Array, Array]:
        classes, rows = self._suppress(boxes, real(np.ascontiguousarray(scores.T)), self.detections_per_class)
        return rows, classes[:, None]

    def _choose_by_box(self, boxes: Boxes, scores: Array, real: Callable[[Array], Array]) -> tuple[Array, Array]:
        # Dequantizing keeps the order, so the best are found among the stored values, which are smaller.
        best = np.take_along_axis(scores, scores.argmax(axis=1)[:, None], 1)
        _, rows = self._suppress(boxes, real(best.T), self.max_detections)
        return rows, largest(scores[rows], min(self.max_classes_per_detection, self.num_classes))

    def _suppress(self, boxes: Boxes, scores: Array, most_per_group: int) -> Array:
        """The groups and boxes of the best survivors, for scores of shape (groups, boxes).

        Taking the best of all groups at each turn equals suppressing within each group and then merging, but it
        needs only as many turns as there are results, and no sorting.
        """
        scores = np.where(scores >= np.float32(self.nms_score_threshold), scores, SUPPRESSED)
        leaders, counts = scores.max(axis=1, initial=SUPPRESSED), [0] * len(scores)
        chosen: list[tuple[int, int]] = []
        while len(chosen) < self.max_detections and leaders[group := int(leaders.argmax())] > SUPPRESSED:
            rivals = scores[group]
            box = int(rivals.argmax())
            chosen.append((group, box))
            counts[group] += 1
            rivals[boxes.overlaps(box) > np.float32(self.nms_iou_threshold)] = rivals[box] = SUPPRESSED
            leaders[group] = rivals.max() if counts[group] < most_per_group else SUPPRESSED
        return np.array(chosen, np.intp).reshape(-1, 2).T

    def _placed(self, values: Array, classes: int) -> Array:
        """An output, from values that broadcast to (detections, classes, length)."""
        length = values.shape[2]
        output = np.zeros((1, self.max_detections * self.max_classes_per_detection, length), np.float32)
        stride = 1 if self.use_regular_nms else self.max_classes_per_detection
        output.reshape(-1, stride, length)[: len(values), :classes] = values
        return output


def _dequantizer(tensor: Tensor) -> Callable[[Array], Array]:
    require_types([tensor], FLOAT | QUANTIZED)
    if tensor.type is TensorType.FLOAT32:
        return np.asarray
    scale, zero_point = scale_and_zero_point(tensor)
    return lambda x: np.subtract(x, zero_point, dtype=np.float32) * scale
