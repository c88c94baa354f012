"""Option values that several op families share, numbered as in TFLite's schema."""

from __future__ import annotations

import enum
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from delegate.errors import UnsupportedError


class Padding(enum.IntEnum):
    SAME = 0
    VALID = 1


class Activation(enum.IntEnum):
    NONE = 0
    RELU = 1
    RELU_N1_TO_1 = 2
    RELU6 = 3
    TANH = 4
    SIGN_BIT = 5

    @property
    def bounds(self) -> tuple[float, float]:
        """The least and the greatest value that it lets through."""
        if self not in _BOUNDS:
            # LiteRT's engines disagree on the others: its own kernels ignore them and XNNPACK does not.
            raise UnsupportedError(f"the fused activation {self.name} is not implemented")
        return _BOUNDS[self]

    def clamp(self, x: Any) -> Any:
        """The activation as it is fused into another op, for an array or a symbolic value."""
        low, high = self.bounds
        if high < math.inf:
            least = max(low, 0) if x.dtype.kind == "u" else low
            return np.clip(x, x.dtype.type(least), x.dtype.type(high))
        return x if low == -math.inf else np.maximum(x, low)

    def float_clamp(self, dtype: Any = np.float32) -> Callable[[Any], Any]:
        """The clamp of LiteRT's float kernels, in which even NONE turns an infinity into the nearest finite value."""
        (low, high), limits = self.bounds, np.finfo(dtype)
        least, greatest = np.array([max(low, float(limits.min)), min(high, float(limits.max))], dtype)
        return lambda x: x.clip(least, greatest)


_BOUNDS = {
    Activation.NONE: (-math.inf, math.inf),
    Activation.RELU: (0, math.inf),
    Activation.RELU_N1_TO_1: (-1, 1),
    Activation.RELU6: (0, 6),
}
