"""Operands that many families of cases use."""

import numpy as np

from tests.support.case import fed

DEFAULT_KERNELS = "BUILTIN_WITHOUT_DEFAULT_DELEGATES"
"""The resolver for the ops that the reference one lacks."""

SPECIAL = [-np.inf, -1e30, -100, -2.5, -0.0, 0, 1e-30, 0.5, 3, 100, 1e30, np.inf, np.nan]


def extremes(*trailing):
    """Floats at the edges. With a trailing 1, a binary op meets every pair of them."""
    return fed(len(SPECIAL), *trailing, values=SPECIAL)


def every(dtype, scale=None, zero_point=0, *trailing, low=None):
    """Each value of an 8-bit or 16-bit type. With a trailing 1, a binary op meets every pair of them."""
    values = np.arange(np.iinfo(dtype).min if low is None else low, np.iinfo(dtype).max + 1)
    return fed(len(values), *trailing, dtype=dtype, scale=scale, zero_point=zero_point, values=values)


def quantized(dtype, scale, zero_point, *shape, **fields):
    return fed(*shape, dtype=dtype, scale=scale, zero_point=zero_point, **fields)
