"""Option values that several op families share, numbered as in TFLite's schema."""

from __future__ import annotations

import enum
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

    def clamp(self, x: Any) -> Any:
        """The activation as it is fused into another op, for an array or a symbolic value."""
        match self:
            case Activation.NONE:
                return x
            case Activation.RELU:
                return np.maximum(x, 0)
            case Activation.RELU_N1_TO_1:
                return np.minimum(np.maximum(x, -1), 1)
            case Activation.RELU6:
                return np.minimum(np.maximum(x, 0), 6)
        # LiteRT's engines disagree on the others: its own kernels ignore them and XNNPACK does not.
        raise UnsupportedError(f"the fused activation {self.name} is not implemented")
