"""The setuptools command that builds the plugin library. Only an installer imports it."""

from __future__ import annotations

import os
import sys

from setuptools import Extension
from setuptools.command.build_ext import build_ext


class BuildPlugin(build_ext):  # type: ignore[misc]
    """An editable install leaves the library outside its environment, so the library is told which Python that has.

    A wheel is told nothing, since it may be installed anywhere.
    """

    def build_extension(self, extension: Extension) -> None:
        if self.editable_mode:
            escaped = "".join(f"\\{byte:03o}" for byte in os.fsencode(sys.executable))
            extension.define_macros.append(("EDITABLE_PYTHON", f'"{escaped}"'))
        super().build_extension(extension)
