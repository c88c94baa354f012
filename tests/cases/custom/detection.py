from dataclasses import replace

import numpy as np

from delegate.ops.custom.detection import DetectionPostProcess
from tests.support.case import case, fed, result, stored

BOXES = 150
FAST = DetectionPostProcess(
    max_detections=12,
    max_classes_per_detection=1,
    nms_score_threshold=0.25,
    nms_iou_threshold=0.5,
    num_classes=5,
    y_scale=10.0,
    x_scale=8.0,
    h_scale=5.0,
    w_scale=4.0,
)
REGULAR = replace(FAST, use_regular_nms=True)


def detection(label, op, operands):
    return case(label, op, *operands, out=result(np.float32), delegated=False)


def floats(columns=6, length=4):
    return (
        fed(1, BOXES, length, low=-1, high=1),
        fed(1, BOXES, columns, low=0, high=1),
        stored(BOXES, 4, low=0.3, high=0.7),
    )


# Few distinct scores, so that the order of ties shows.
QUANTIZED = (
    fed(1, BOXES, 4, dtype=np.uint8, scale=0.01, zero_point=130),
    fed(1, BOXES, 6, dtype=np.uint8, scale=1 / 16, high=12),
    stored(BOXES, 4, dtype=np.uint8, scale=0.004, low=70, high=180),
)

# Most boxes are suppressed, so the search goes through many blocks and batches of candidates.
# Enough survive to fill the outputs, whose spare places LiteRT's fast suppression leaves as they were.
CROWD = (
    fed(1, 3000, 4, dtype=np.uint8, scale=0.01, zero_point=130),
    fed(1, 3000, 41, dtype=np.uint8, scale=1 / 16, high=15),
    stored(3000, 4, dtype=np.uint8, scale=0.004, low=70, high=180),
)

CASES = [
    detection("fast-crowd", replace(FAST, num_classes=40, max_detections=70), CROWD),
    detection("regular-crowd", replace(REGULAR, num_classes=40, max_detections=900, detections_per_class=20), CROWD),
    detection("fast", FAST, floats()),
    detection("fast-uint8", FAST, QUANTIZED),
    detection("fast-keypoints-no-background", FAST, floats(columns=5, length=10)),
    detection("fast-three-classes", replace(FAST, max_classes_per_detection=3), floats()),
    detection("regular", replace(REGULAR, max_detections=60), floats()),
    detection("regular-uint8", replace(REGULAR, max_detections=60), QUANTIZED),
    detection("regular-two-per-class", replace(REGULAR, detections_per_class=2), floats()),
    detection("regular-nothing-found", replace(REGULAR, nms_score_threshold=2.0), floats()),
]
