"""From nodes to steps. An op is lowered by tracing: its NumPy evaluation is run on symbolic arrays."""

# Each of these modules registers the functions that it takes over.
from delegate.compiler.lowering import (
    block_products,
    concatenation,
    elementwise,
    fourier,
    movement,
    products,
    reductions,
    sorting,
    updates,
)
from delegate.compiler.lowering.graphs import lower_graph

__all__ = [
    "block_products",
    "concatenation",
    "elementwise",
    "fourier",
    "lower_graph",
    "movement",
    "products",
    "reductions",
    "sorting",
    "updates",
]
