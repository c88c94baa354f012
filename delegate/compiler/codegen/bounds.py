"""The range in which a float lies, unless it is NaN. A clamp that cannot act, as after swish, is then left out."""

from __future__ import annotations

import itertools
from typing import TypeAlias

import numpy as np

Bounds: TypeAlias = tuple[float, float]
UNBOUNDED: Bounds = (-np.inf, np.inf)
_MONOTONIC = frozenset({"add", "subtract", "multiply", "divide", "negative", "minimum", "maximum"})
"""In each operand alone, so that the extremes lie at corners."""


def bounds_of(function: str, operands: list[Bounds]) -> Bounds:
    if function in ("exp", "exp2"):
        return 0, np.inf
    if function not in _MONOTONIC or operands.count(UNBOUNDED) == len(operands):
        return UNBOUNDED
    if function == "divide" and operands[1][0] <= 0 <= operands[1][1]:
        return UNBOUNDED
    with np.errstate(all="ignore"):
        corners = getattr(np, function)(*np.array(list(itertools.product(*operands)), np.float32).T).tolist()
    return UNBOUNDED if any(x != x for x in corners) else (min(corners), max(corners))


def is_idle(function: str, first: Bounds, second: Bounds) -> bool:
    """Whether a minimum or a maximum with a number always gives its first operand."""
    return first[0] >= second[1] if function == "maximum" else function == "minimum" and first[1] <= second[0]
