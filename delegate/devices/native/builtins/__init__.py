"""OpenCL C's built-in types and functions, for a clang that has no OpenCL headers and no library to link with."""

from delegate.devices.native.builtins.header import header_for

__all__ = ["header_for"]
