"""The kernels of a GPU: each is a function that one work-group runs."""
