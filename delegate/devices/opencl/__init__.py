"""The only layer that talks to OpenCL."""

from delegate.devices.opencl import bindings  # noqa: F401
from delegate.devices.opencl.device import Device
from delegate.devices.opencl.discovery import ADVICE, DeviceInfo, find_device, list_devices
from delegate.devices.opencl.program import Program

__all__ = ["ADVICE", "Device", "DeviceInfo", "Program", "find_device", "list_devices"]
