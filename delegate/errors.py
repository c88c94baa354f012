"""Exceptions. Each subclasses the type that LiteRT raises in the same situation."""


class ModelError(ValueError):
    """The file is not a model, or the model contradicts itself."""


class EditError(ValueError):
    """An edit would break the graph, and was not made."""


class PreparationError(RuntimeError):
    """A node's operands or options do not fit together."""


class UnsupportedError(RuntimeError):
    """An engine cannot run a node. The message is a reason that a user can act on."""


class UnknownSizeError(UnsupportedError):
    """Something needs the value of a size that varies."""


class DeviceError(RuntimeError):
    """A device is missing, or failed to build or run a kernel."""


class KernelRefusedError(DeviceError):
    """The driver would not build a kernel, or not run it in groups of its size."""


class WrongAnswerError(KernelRefusedError):
    """The driver built a kernel, and it does not compute what its source says."""


class DeviceLostError(DeviceError):
    """The device worked in the process that this one was forked from, and cannot be used here."""
