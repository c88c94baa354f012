"""HTML as a tree, so that text from a model can only ever be text."""

from __future__ import annotations

from xml.etree.ElementTree import Element

from delegate.tools.wording import printable


def tag(name: str, /, *content: Element | str, **attributes: object) -> Element:
    """Strings come before the children, one to a line. Write `class_` for `class`, and `a_b` for `a-b`."""
    element = Element(name, {key.rstrip("_").replace("_", "-"): printable(value) for key, value in attributes.items()})
    element.text = "\n".join(printable(item) for item in content if isinstance(item, str))
    element.extend([item for item in content if not isinstance(item, str)])
    return element
