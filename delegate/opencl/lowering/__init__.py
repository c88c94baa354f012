"""From nodes to steps. An op is lowered by running its NumPy evaluation on symbolic arrays."""

# Each of these modules registers the functions that it takes over.
from delegate.opencl.lowering import elementwise, joining, movement, products, reductions
from delegate.opencl.lowering.graphs import Lowered, lower_graph

__all__ = ["Lowered", "elementwise", "joining", "lower_graph", "movement", "products", "reductions"]
