"""Whether an import of TensorFlow, where that is not installed, is for its interpreter alone.

Many libraries try to import TensorFlow and do without it if that fails. A stand-in that has only `tf.lite` would break
them, so it is given only to code that can be seen to want nothing else.
"""

from __future__ import annotations

import dis
import functools
import inspect
import itertools
from collections.abc import Collection, Iterator
from types import CodeType

_IMPORT_SYSTEM = ("importlib", "_frozen_importlib", "delegate.redirect", "_delegate_trigger")
_PROVIDED = {"lite", "__version__"}


def wants_only_the_interpreter(modules: Collection[str]) -> bool:
    """Asked during an import of `tensorflow`, whose stand-in has these modules."""
    frame, wanted = inspect.currentframe(), "tensorflow"
    while frame is not None and str(frame.f_globals.get("__name__")).startswith(_IMPORT_SYSTEM):
        # A package is imported on the way to its modules. The outermost call has the name that was asked for.
        wanted, frame = frame.f_locals.get("name", wanted), frame.f_back
    if wanted != "tensorflow":
        return wanted in modules
    return frame is not None and _uses_only_the_interpreter(frame.f_code)


@functools.lru_cache(maxsize=16)
def _uses_only_the_interpreter(code: CodeType) -> bool:
    """It reads bytecode, since `python -c` and frozen programs have no source."""
    instructions = [step for part in _nested(code) for step in dis.get_instructions(part)]
    pairs = list(itertools.pairwise(step for step in instructions if step.opname != "EXTENDED_ARG"))
    aliases: set[object] = {"tensorflow"}
    used: set[str] = set()
    for first, second in pairs:
        if first.opname == "IMPORT_NAME" and first.argval == "tensorflow" and second.opname.startswith("STORE"):
            aliases.add(_names(second)[0])
        if second.opname == "IMPORT_NAME" and second.argval.split(".")[0] == "tensorflow":
            # The names after `from ... import` are the constant that is loaded before.
            used.update(second.argval.split(".")[1:2] or first.argval or ())
    for first, second in pairs:
        is_variable = "LOAD" in first.opname and first.opcode not in dis.hasconst and _names(first)[-1] in aliases
        if is_variable and second.opname in ("LOAD_ATTR", "LOAD_METHOD"):
            used.add(second.argval)
    converts = any(step.argval == "TFLiteConverter" for step in instructions if step.opcode in dis.hasname)
    return "lite" in used and used <= _PROVIDED and not converts


def _nested(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _nested(constant)


def _names(instruction: dis.Instruction) -> tuple[object, ...]:
    """From Python 3.13, one instruction may store or load two variables."""
    return instruction.argval if isinstance(instruction.argval, tuple) else (instruction.argval,)
