"""Waits for a program to import an interpreter, and only then loads `delegate`.

Every Python 3 that starts under redirection runs this. So it imports nothing new, and keeps to old syntax.
"""

import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_PACKAGES = ("ai_edge_litert", "tflite_runtime", "tensorflow")


class Trigger:
    """An import finder that gives its place to `delegate.redirect.finder` when one of the packages is first sought."""

    starts_redirection = True
    """How `uninstall` knows it."""

    def find_spec(self, name: str, path: "Any" = None, target: "Any" = None) -> "Any":
        if name not in _PACKAGES or not self.starts_redirection:
            return None
        try:
            finder = _our_finder()
        except Exception as error:  # Whatever is wrong with this Python, the program must run as it would without us.
            import logging

            self.starts_redirection = False
            logging.getLogger("delegate").warning("delegate is not used by %s: %s", sys.executable, error)
            return None
        # In place, since the import system is going through this list.
        sys.meta_path[:] = [finder if entry is self else entry for entry in sys.meta_path]
        return finder.find_spec(name, path, target)


def _our_finder() -> "Any":
    import importlib.util

    if sys.version_info < (3, 11):
        raise ImportError("it needs Python 3.11 or later")
    # Looked at before it is imported, since a module of that name may be the program's own.
    spec = importlib.util.find_spec("delegate")
    if spec is None or not spec.origin:
        raise ImportError("it is not installed there. Install it with that Python's pip")
    if not os.path.isfile(os.path.join(os.path.dirname(spec.origin), "redirect", "finder.py")):
        raise ImportError(spec.origin + " is another module of that name, or an older version")
    return importlib.import_module("delegate.redirect.finder").FINDER
