"""Ops by family: each is a record of its options, a shape rule and a NumPy evaluation."""

from delegate.ops import (
    convolution,
    elementwise,
    encoding,
    joining,
    padding,
    pooling,
    rearranging,
    reduction,
    resampling,
    shapes,
)
from delegate.ops.base import REGISTRY, Opaque
from delegate.ops.builder import GraphBuilder
from delegate.ops.options import Activation, Padding

__all__ = [
    "REGISTRY",
    "Activation",
    "GraphBuilder",
    "Opaque",
    "Padding",
    "convolution",
    "elementwise",
    "encoding",
    "joining",
    "padding",
    "pooling",
    "rearranging",
    "reduction",
    "resampling",
    "shapes",
]
