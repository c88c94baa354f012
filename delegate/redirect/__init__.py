"""Giving our runtime to a program that imports LiteRT's, with no change to its source.

`finder` hooks the imports of this process, and `environment` makes child processes do the same, by way of `startup`.
"""

from __future__ import annotations

from typing import Any

from delegate.redirect import environment, finder


def install(**options: Any) -> None:
    """Make the interpreters of LiteRT, tflite-runtime and `tf.lite`, and LiteRT's `CompiledModel`, give ours.

    The keywords are those of `OpenCLDelegate`, `num_threads` and `verbose`. They replace those of an earlier call.
    Raises ValueError for a bad one, and then changes nothing.

    This changes `os.environ`, for the sake of child processes: one folder is put first in PYTHONPATH, and each option
    that is given becomes the variable DELEGATE_<OPTION>. `uninstall` undoes it all.
    """
    environment.change(environment.variables_for(options))
    finder.activate()


def uninstall() -> None:
    """Undo `install`, or `delegate exec`, for this process and its later children. Existing interpreters go on."""
    environment.restore()
    finder.deactivate()
