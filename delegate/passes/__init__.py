"""Rewrites of a graph, each a plain function that changes it in place."""

from delegate.passes.propagation import fold_constants, infer_shapes

__all__ = ["fold_constants", "infer_shapes"]
