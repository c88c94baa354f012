"""The `--input_layer` flags of `benchmark_model`."""

from __future__ import annotations

import re
from pathlib import Path

import numpy as np

from delegate.graph import Array, Shape
from delegate.tools import LoadedModel, sample_feed
from delegate.tools.engines import Arrays

_SHAPE = re.compile(r"([0-9]{1,9}(,[0-9]{1,9})*)?")
_NUMBER = r"[-+]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?"
# A tensor's name may have a colon of its own, as in "input:0".
_RANGE = re.compile(rf"([^,]+),({_NUMBER}),({_NUMBER})(?::|$)")


def layer_feed(loaded: LoadedModel, names: str, shapes: str, ranges: str, files: str) -> Arrays:
    """Seeded noise, or the contents of raw files, as the four flags describe."""
    layers = names.split(",") if names else list(loaded.inputs)
    for name in layers:
        loaded.input(name)
    feed = sample_feed(loaded, shapes=_shapes(layers, shapes), ranges=_ranges(ranges))
    for entry in filter(None, files.replace("::", ":").split(",")):
        owners = [name for name in loaded.inputs if entry.startswith(f"{name}:")]
        if not owners:
            raise ValueError(f"--input_layer_value_files takes NAME:PATH, and the names are {list(loaded.inputs)}")
        name = max(owners, key=len)
        feed[name] = _read_raw(Path(entry[len(name) + 1 :]), feed[name])
    return feed


def _shapes(layers: list[str], text: str) -> dict[str, Shape]:
    if not text:
        return {}
    shapes = text.split(":")
    if len(shapes) != len(layers) or not all(map(_SHAPE.fullmatch, shapes)):
        raise ValueError(f"--input_layer_shape takes a shape for each of {layers}, as in 1,224,224,3:1,8; got {text!r}")
    return {name: tuple(map(int, filter(None, shape.split(",")))) for name, shape in zip(layers, shapes, strict=True)}


def _ranges(text: str) -> dict[str, tuple[float, float]]:
    if _RANGE.sub("", text):
        raise ValueError(f"--input_layer_value_range takes NAME,LOW,HIGH, joined by colons; got {text!r}")
    return {name: (float(low), float(high)) for name, low, high in _RANGE.findall(text)}


def _read_raw(path: Path, like: Array) -> Array:
    content = path.read_bytes()
    if len(content) != like.nbytes:
        raise ValueError(f"{path} has {len(content)} bytes, but {like.dtype} {list(like.shape)} takes {like.nbytes}")
    return np.frombuffer(content, like.dtype).reshape(like.shape)
