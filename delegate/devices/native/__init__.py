"""The CPU without a driver: the same OpenCL C, compiled by clang in child processes and run on our own threads."""
