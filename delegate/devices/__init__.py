"""What runs plans: the native CPU device, and OpenCL drivers."""
