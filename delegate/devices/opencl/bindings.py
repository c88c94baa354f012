"""Importing pyopencl without its own caches, which fail where the home folder cannot be written."""

import importlib
import os

_SWITCH = "PYOPENCL_NO_CACHE"

if _SWITCH not in os.environ:
    os.environ[_SWITCH] = "1"
    try:
        importlib.import_module("pyopencl")
    finally:
        del os.environ[_SWITCH]
