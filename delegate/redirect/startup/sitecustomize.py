"""Python imports this as it starts. That may be any Python, so the syntax here suits 2.7 too."""

import os
import sys

if sys.version_info[0] >= 3:
    import _delegate_trigger  # type: ignore[import-not-found]

    sys.meta_path.insert(0, _delegate_trigger.Trigger())

# Make way for the sitecustomize that this one hides. If there is none, `site` expects the ImportError.
sys.path[:] = [entry for entry in sys.path if os.path.abspath(entry) != os.path.abspath(os.path.dirname(__file__))]
_this = sys.modules.pop("sitecustomize")  # Python 2 clears the globals of a module that nothing refers to.
__import__("sitecustomize")
