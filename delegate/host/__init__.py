"""The bridge to TFLite's C delegate interface, through which a host interpreter hands us its nodes."""

from delegate.host.bridge import native_delegate
from delegate.host.plugin import library_path, read_options

__all__ = ["library_path", "native_delegate", "read_options"]
