"""The OpenCL delegate: from a partition of a graph to fused kernels on a device."""
