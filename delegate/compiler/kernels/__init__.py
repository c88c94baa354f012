"""Kernels: a step with a schedule, which says how its loops are tiled and who runs them. Each renders its function."""
