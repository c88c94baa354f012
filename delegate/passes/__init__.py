"""Rewrites of a graph, each a plain function that changes it in place."""

from typing import TYPE_CHECKING

from delegate.importing import on_first_use
from delegate.passes.constant_folding import fold_constants
from delegate.passes.shape_inference import infer_shapes

if TYPE_CHECKING:
    from delegate.passes.pipeline import PASSES, Removal, optimize

__all__ = ["PASSES", "Removal", "fold_constants", "infer_shapes", "optimize"]

# A warm start rewrites nothing.
__getattr__ = on_first_use(__name__, dict.fromkeys(["PASSES", "Removal", "optimize"], ".pipeline"))
