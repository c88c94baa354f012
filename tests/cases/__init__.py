"""The one table of op cases. Each module here has a list called CASES."""

import importlib
import pkgutil

CASES = [
    case
    for module in pkgutil.iter_modules(__path__, f"{__name__}.")
    for case in importlib.import_module(module.name).CASES
]
