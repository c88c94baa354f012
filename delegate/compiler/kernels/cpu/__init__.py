"""The kernels of a CPU: each is a function over a range of tiles, with its sums in vector registers."""
