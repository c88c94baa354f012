"""The .tflite format: from a file to a model, and back."""

from delegate.flatbuffer.reader import read_model
from delegate.flatbuffer.writer import write_model

__all__ = ["read_model", "write_model"]
