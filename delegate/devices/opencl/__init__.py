"""Devices behind an OpenCL driver. Nothing else imports pyopencl."""
