"""What a file says about a part of a model beyond its meaning, kept so that saving loses nothing."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True, eq=False)
class Extras:
    """Only the reader and the writer of files look inside."""

    differences: Mapping[str, tuple[Any, Any]]
    """For each field that the writer would not reproduce: what it would write, and what the file has."""
    unsavable: tuple[str, ...] = ()
    """Names what the file has that cannot be written again."""

    def restore(self, field: str, value: Any, otherwise: Any = None) -> Any:
        """What the file has in a field, provided that no edit has changed its `value` since it was loaded."""
        loaded, stored = self.differences.get(field, (value, otherwise))
        return stored if loaded == value else otherwise


NO_EXTRAS = Extras({})
