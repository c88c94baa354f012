"""The CPU without a driver: kernels compiled ahead and run natively."""
