"""Run .tflite models on fused OpenCL kernels."""
