"""Running one subgraph: its nodes on NumPy, and its delegated partitions through their runners."""
