"""Files that people mistake for a .tflite model, and what to do about each."""

from __future__ import annotations

import re

_START = 512
"""How many bytes are enough to tell."""

_KINDS = [
    (rb"\Z", "it is empty"),
    (rb"version https://git-lfs", "it is a Git LFS pointer; fetch the file itself with `git lfs pull`"),
    (
        rb"(?i)(\xef\xbb\xbf)?\s*<(!doctype html|!--|html|head|body|\?xml)",
        "it is a web page; download the raw file instead of the page that shows it",
    ),
    # MediaPipe pads the start of its bundles, so that the models in them are aligned.
    (
        rb"\0*PK(\x03\x04|\x05\x06)",
        "it is a zip archive, such as a .task bundle; unzip it and use a .tflite file in it",
    ),
    (rb"\x1f\x8b\x08", "it is a gzip archive; unpack it and use the .tflite file in it"),
    (rb"\x89HDF\r\n", "it is an HDF5 file, such as a Keras model; convert it to .tflite first"),
    (rb"LITERTLM", "it is a LiteRT-LM bundle; open it with delegate.LanguageModel or `delegate generate`"),
    (rb"GGUF", "it is a GGUF model; convert its source to .tflite instead"),
    # Protocol buffers have no identifier. Both formats begin with a small version number in field 1. A SavedModel's
    # is 1, and ONNX, whose versions begin at 3 in practice, goes on with a producer, a domain or a graph.
    (rb"\x08\x01\x12", "it looks like a TensorFlow SavedModel; convert it to .tflite first"),
    (rb"\x08[\x02-\x1f][\x12\x1a\x22\x28\x32\x3a]", "it looks like an ONNX model; convert it to .tflite first"),
]


def identify_format(content: memoryview) -> str | None:
    """What a file without TFLite's identifier is instead, with advice, if we can tell."""
    start = bytes(content[:_START])
    return next((advice for pattern, advice in _KINDS if re.match(pattern, start)), None)
