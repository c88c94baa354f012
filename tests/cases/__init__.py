"""The one table of op cases, in the families of `delegate.ops`. Each module here has a list called CASES."""

import importlib
import pkgutil

CASES = [
    case
    for module in pkgutil.walk_packages(__path__, f"{__name__}.")
    if not module.ispkg
    for case in importlib.import_module(module.name).CASES
]
