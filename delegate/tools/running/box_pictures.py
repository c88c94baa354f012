"""A detector's boxes, drawn on the picture that it was given."""

from __future__ import annotations

import colorsys
from collections.abc import Sequence

from PIL import Image, ImageDraw, ImageFont

from delegate.tools.running.detections import Box
from delegate.tools.running.output_pictures import OutputPicture
from delegate.tools.wording import counted, printable

_PIXELS_PER_LINE = 250
"""A line is one pixel thick for this many along the picture's longer side."""
_GOLDEN_RATIO = 0.618
"""Steps of this share of the colour wheel keep the hues of any few classes apart."""


def draw_boxes(original: Image.Image, boxes: Sequence[Box]) -> OutputPicture:
    picture = original.copy()
    thickness = max(2, round(max(picture.size) / _PIXELS_PER_LINE))
    canvas, font = ImageDraw.Draw(picture), ImageFont.load_default(6 * thickness)
    for box in reversed(boxes):
        across, down = sorted(box.corners[::2]), sorted(box.corners[1::2])
        canvas.rectangle((across[0], down[0], across[1], down[1]), outline=_colour(box), width=thickness)
    # Captions go over all the lines, and the best box's goes on top.
    for box in reversed(boxes):
        caption = f"{printable(box.label or box.number)} {box.score:.2f}"
        _, _, width, height = (side + 2 * thickness for side in canvas.textbbox((0, 0), caption, font))
        left, top = max(0, min(box.corners[0], picture.width - width)), max(0, box.corners[1] - height)
        canvas.rectangle((left, top, left + width, top + height), fill=_colour(box))
        canvas.text((left + thickness, top + thickness / 2), caption, "black", font)
    return OutputPicture(
        picture, f"the {picture.width}x{picture.height} input with {counted(len(boxes), 'box', 'boxes')}"
    )


def _colour(box: Box) -> tuple[int, ...]:
    """Light enough for black text."""
    return tuple(round(255 * part) for part in colorsys.hsv_to_rgb((1 / 3 + box.number * _GOLDEN_RATIO) % 1, 0.65, 1))
