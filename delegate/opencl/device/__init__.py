"""The only layer that talks to OpenCL."""

from delegate.opencl.device import bindings  # noqa: F401  # Before anything else imports pyopencl.
from delegate.opencl.device.device import Device
from delegate.opencl.device.discovery import ADVICE, DeviceInfo, find_device, list_devices
from delegate.opencl.device.program import Program

__all__ = ["ADVICE", "Device", "DeviceInfo", "Program", "find_device", "list_devices"]
