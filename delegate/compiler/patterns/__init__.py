"""Groups of nodes that are lowered as one, because no fusion of their steps would find the better algorithm."""
