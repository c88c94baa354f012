"""Ops by family: each is a record of its options, a shape rule and an evaluation that both engines run."""

from delegate.ops.core.base import REGISTRY, Opaque
from delegate.ops.core.builder import GraphBuilder
from delegate.ops.core.options import Activation, Padding

__all__ = ["REGISTRY", "Activation", "GraphBuilder", "Opaque", "Padding"]
