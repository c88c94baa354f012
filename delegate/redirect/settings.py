"""The two options that only redirection has. Like the delegate's own, they are read from the environment."""

from __future__ import annotations

import os

THREADS_VARIABLE = "DELEGATE_NUM_THREADS"
VERBOSE_VARIABLE = "DELEGATE_VERBOSE"


def thread_count(asked: int | None) -> int:
    """Unless the user overrides it, what the program asked for, or LiteRT's default. It may run a process per core."""
    if not (text := os.environ.get(THREADS_VARIABLE, "").strip()):
        return 1 if asked is None else asked
    if not text.isdecimal() or int(text) < 1:
        raise ValueError(f"{THREADS_VARIABLE} must be a whole number from 1, not {text!r}")
    return int(text)


def is_verbose() -> bool:
    return os.environ.get(VERBOSE_VARIABLE, "").strip().lower() in ("1", "true")
