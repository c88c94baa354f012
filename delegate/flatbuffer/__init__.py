"""The .tflite format: from a file to a model, and back."""

from typing import TYPE_CHECKING

from delegate.flatbuffer.reader import read_model
from delegate.importing import on_first_use

if TYPE_CHECKING:
    from delegate.flatbuffer.writer import write_model

__all__ = ["read_model", "write_model"]

__getattr__ = on_first_use(__name__, {"write_model": ".writer"})
