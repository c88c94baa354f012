"""Well-known architectures, built in code. Their weights are seeded, not trained: they serve to time and to test."""

from __future__ import annotations

import dataclasses
import importlib

from delegate.graph import Graph, Model, Signature
from delegate.zoo.llama import Llama
from delegate.zoo.network import Network
from delegate.zoo.quantizing import quantize

__all__ = ["ALL_NAMES", "DECODERS", "NAMES", "NOTICE", "Llama", "build"]

_ARCHITECTURES = {
    "mobilenet_v1": "mobilenet",
    "mobilenet_v2": "mobilenet",
    "mobilenet_v3_small": "mobilenet",
    "efficientnet_b0": "mobilenet",
    "resnet50": "resnet",
    "inception_v3": "inception",
    "bert": "bert",
}
"""The module that has a function of each name. Every command lists the names, and few build a model."""
_INT8 = "_int8"
NAMES = (*_ARCHITECTURES, "mobilenet_v2" + _INT8, "resnet50" + _INT8)
"""The models with one input, one output and a batch."""
DECODERS = {"llama": Llama(), "llama_int8": Llama("int8"), "llama_int4": Llama("int4")}
"""The language models, with signatures for prefill and decoding."""
ALL_NAMES = (*NAMES, *DECODERS)
NOTICE = "built in; its weights are seeded, not trained"


def build(name: str, batch: int = 1) -> Model:
    """The weights are the same at every batch size, and the batch can be resized."""
    if name not in ALL_NAMES:
        raise ValueError(f"{name!r} is not a built-in model; those are {', '.join(ALL_NAMES)}")
    if batch < 1:
        raise ValueError(f"the batch size must be positive, not {batch}")
    if name in DECODERS:
        if batch != 1:
            raise ValueError(f"{name} decodes one sequence at a time, not a batch of {batch}")
        return dataclasses.replace(DECODERS[name].build(), description=f"{name}: {NOTICE}")
    architecture = name.removesuffix(_INT8)
    network = Network(architecture)
    graph = getattr(importlib.import_module(f".{_ARCHITECTURES[architecture]}", __name__), architecture)(network)
    if name != architecture:
        quantize(graph, network.activations)
    _set_batch(graph, batch)
    inputs, outputs = ({tensor.name: tensor for tensor in side} for side in (graph.inputs, graph.outputs))
    return Model([graph], {"serving_default": Signature(0, inputs, outputs)}, description=f"{name}: {NOTICE}")


def _set_batch(graph: Graph, batch: int) -> None:
    for tensor in graph.tensors:
        if not tensor.is_constant:
            tensor.shape, tensor.shape_signature = (batch, *tensor.shape[1:]), (-1, *tensor.shape[1:])
