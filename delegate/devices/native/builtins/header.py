"""Picks the definitions that a program calls, since parsing every overload would take longer than compiling it.

In this package's files a line `//: PATTERN` starts a definition, of the functions whose names match the pattern and no
earlier one. It is a template of the pattern's named groups, of `$n`, the suffix of a vector type, which is empty for a
scalar, and of `$narrower`, the suffix of half that vector. Where the name does not give `n`, the function is overloaded
for each width that its caller has. Definitions may call one another. `base.cl` comes first in every program.
"""

from __future__ import annotations

import functools
import re
from importlib import resources
from string import Template

_TOPICS = ("conversions", "memory", "arithmetic", "logarithms", "powers", "trigonometry")
_WIDTHS = "2|4|8|16"
_NARROWER = {"": "", "2": "", "4": "2", "8": "4", "16": "8"}
_SHORTHANDS = {
    "TYPE": "(?P<type>u?char|u?short|u?int|u?long|float|double)",
    "WIDTH": f"(?P<n>{_WIDTHS}|)",
    "VECTOR": f"(?P<n>{_WIDTHS})",
}


def header_for(source: str) -> str:
    """The OpenCL C to put before `source`."""
    widths = sorted({"", *re.findall(rf"(?:char|short|int|long|float|half)({_WIDTHS})\b", source)})
    texts = (text for name in _called(source) for width in widths for text in _definitions(name, width))
    return _file("base") + "".join(dict.fromkeys(texts))


@functools.lru_cache(maxsize=4096)
def _definitions(name: str, width: str) -> tuple[str, ...]:
    """A function's definition, after those that it needs. Empty unless the function is a built-in."""
    for pattern, template in _templates():
        if match := pattern.fullmatch(name):
            fields = {"n": width} | match.groupdict()
            text = template.substitute(fields, narrower=_NARROWER[fields["n"]])
            callees = (callee for callee in _called(text) if not _is_defined_by(match, callee))
            return (*(needed for callee in callees for needed in _definitions(callee, fields["n"])), text)
    return ()


def _is_defined_by(match: re.Match[str], name: str) -> bool:
    other = match.re.fullmatch(name)
    return other is not None and other.groupdict() == match.groupdict()


def _called(text: str) -> list[str]:
    return sorted(set(re.findall(r"\b(\w+) *\(", re.sub("//.*", "", text))))


@functools.cache
def _templates() -> list[tuple[re.Pattern[str], Template]]:
    sections = (section.partition("\n") for topic in _TOPICS for section in _file(topic).split("//: ")[1:])
    return [(re.compile(Template(names).substitute(_SHORTHANDS)), Template(text)) for names, _, text in sections]


@functools.cache
def _file(topic: str) -> str:
    return resources.files(__package__).joinpath(f"{topic}.cl").read_text(encoding="utf-8")
