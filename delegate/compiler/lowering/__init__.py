"""From nodes to steps. An op is lowered by running its NumPy evaluation on symbolic arrays."""

# Each of these modules registers the functions that it takes over.
from delegate.compiler.lowering import concatenation, elementwise, movement, products, reductions
from delegate.compiler.lowering.graphs import Lowered, lower_graph

__all__ = ["Lowered", "concatenation", "elementwise", "lower_graph", "movement", "products", "reductions"]
