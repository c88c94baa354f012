"""The Python side of the library that TFLite's `load_delegate` opens."""

from __future__ import annotations

import ctypes
import importlib.util
import os
from collections.abc import Collection, Mapping
from ctypes import c_char_p

from delegate.delegation.delegate import Delegate
from delegate.delegation.options import Options
from delegate.errors import DeviceError
from delegate.host.bridge import native_delegate
from delegate.host.structs import TfLiteDelegate

_LOSS_ALLOWED = {"-1": None, "0": "float32", "false": "float32", "1": "float16", "true": "float16"}
_PRIORITIES = {"0": None, "1": "float32", "2": "float16", "3": "float16"}

# The keys of TFLite's GPU delegate, with the values that each takes, or None for any text.
# `max_delegated_partitions` is one of our own, and those that choose neither a precision nor a folder have no
# counterpart here.
_GPU_KEYS: dict[str, Collection[str] | None] = {
    "is_precision_loss_allowed": _LOSS_ALLOWED,
    "inference_priority1": _PRIORITIES,
    "inference_priority2": _PRIORITIES,
    "inference_priority3": _PRIORITIES,
    "inference_preference": ("0", "1", "2"),
    "experimental_flags": tuple(map(str, range(16))),
    "serialization_dir": None,
    "model_token": None,
}


def library_path() -> str:
    """The library for `load_delegate` or a C program. Raises RuntimeError if the package was installed without it."""
    found = importlib.util.find_spec("delegate.host.opencl_delegate")
    if found is None or found.origin is None:
        raise RuntimeError(
            "the delegate library was not built, because the package was installed without a C compiler or Python's "
            "headers. Install those and reinstall the package, or pass delegate.OpenCLDelegate(), which needs neither."
        )
    return found.origin


def read_options(texts: Mapping[str, str]) -> Options:
    """Our options, from our keys and the GPU delegate's. Raises ValueError, naming the key that is at fault."""
    theirs = {key: text.strip().lower() for key, text in texts.items() if key in _GPU_KEYS}
    for key, text in theirs.items():
        if (accepted := _GPU_KEYS[key]) is not None and text not in accepted:
            raise ValueError(f"{key} must be one of {', '.join(accepted)}, not {texts[key]!r}")
    ours = {key: text for key, text in texts.items() if key not in theirs}
    # As in the GPU delegate, the older key overrides the priorities.
    precision = _LOSS_ALLOWED[theirs.get("is_precision_loss_allowed", "-1")]
    if precision := precision or _PRIORITIES[theirs.get("inference_priority1", "0")]:
        ours.setdefault("precision", precision)
    if theirs.get("serialization_dir"):
        ours.setdefault("cache_dir", texts["serialization_dir"])
    return Options.from_strings(ours)


def create(keys: int, values: int, count: int, report_error: int) -> int:
    """What `tflite_plugin_create_delegate` in plugin.c calls. Pointers arrive as addresses, and 0 means failure."""

    def strings(address: int) -> list[str]:
        return [os.fsdecode(text or b"") for text in (c_char_p * count).from_address(address)]

    try:
        delegate = Delegate(**vars(read_options(dict(zip(strings(keys), strings(values), strict=True)))))
    except (ValueError, DeviceError) as error:
        ctypes.PYFUNCTYPE(None, c_char_p)(report_error)(str(error).encode(errors="backslashreplace"))
        return 0
    address = native_delegate(delegate)
    # The struct owns this reference until `tflite_plugin_destroy_delegate` drops it.
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(delegate))
    TfLiteDelegate.from_address(address).data_ = id(delegate)
    return address
