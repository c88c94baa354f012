"""Rewrites of a graph, each a plain function that changes it in place."""

from delegate.passes.constant_folding import fold_constants
from delegate.passes.pipeline import PASSES, Removal, optimize
from delegate.passes.shape_inference import infer_shapes

__all__ = ["PASSES", "Removal", "fold_constants", "infer_shapes", "optimize"]
