"""Open sizes: lengths of axes that are known only at run time, as formulas of the inputs' lengths.

A shape may hold a `Size` wherever it may hold an int. Shape rules, lowering and code generation then run as they always
do, and their result serves every input that passes the guards which they left in the `Scope`. The functions here take
plain ints too, and then do what their names say.
"""

from delegate.sizes.shapes import (
    OpenArray,
    Span,
    basic_index,
    broadcast_shapes,
    position_in,
    reshaped,
    span_of,
    with_stand_ins,
)
from delegate.sizes.symbolic import (
    TABLE,
    Scope,
    Size,
    always_at_least,
    bound_of,
    estimate,
    exact_quotient,
    is_open,
    is_zero,
    known_factor,
    maximum,
    minimum,
    scope_of,
)

__all__ = [
    "TABLE",
    "OpenArray",
    "Scope",
    "Size",
    "Span",
    "always_at_least",
    "basic_index",
    "bound_of",
    "broadcast_shapes",
    "estimate",
    "exact_quotient",
    "is_open",
    "is_zero",
    "known_factor",
    "maximum",
    "minimum",
    "position_in",
    "reshaped",
    "scope_of",
    "span_of",
    "with_stand_ins",
]
