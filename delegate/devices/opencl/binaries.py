"""Building OpenCL source, or loading what the driver made of it before."""

from __future__ import annotations

import contextlib
import warnings

import numpy as np
import pyopencl as cl
from pyopencl.characterize import has_src_build_cache

from delegate.cache import Cache, key_of
from delegate.devices.drivers import signals_kept
from delegate.devices.opencl.bindings import uncached


def identity(device: cl.Device) -> str:
    """All that decides whether a binary can be used again. A virtual machine may hide features of its processor."""
    driver = device.platform.name, device.platform.version, device.driver_version
    return key_of(driver, device.name, device.version, np.show_config(mode="dicts")["SIMD Extensions"])


def built(context: cl.Context, source: str, options: list[str], cache: Cache) -> cl.Program:
    (device,) = context.devices
    # These drivers keep binaries themselves, and PoCL would compile everything a second time to hand one over.
    if has_src_build_cache(device):
        return _build(cl.Program(context, source), options)
    key = key_of("binary", identity(device), options, source)
    if binary := cache.get(key):
        with contextlib.suppress(cl.Error):
            return _build(cl.Program(context, [device], [bytes(binary)]), options)
    program = _build(cl.Program(context, source), options)
    cache.put(key, *program.binaries)
    return program


def _build(program: cl.Program, options: list[str]) -> cl.Program:
    # The lock that `uncached` holds guards the warning filters too, which are global.
    with uncached(), signals_kept(), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        program.build(options)
    return program
