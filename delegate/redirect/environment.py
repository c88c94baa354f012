"""The environment variables that carry redirection and its options to child processes."""

from __future__ import annotations

import logging
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from delegate.redirect.settings import THREADS_VARIABLE, VERBOSE_VARIABLE

STARTUP_FOLDER = str(Path(__file__).resolve().parent / "startup")

_logger = logging.getLogger(__name__)
_changes: dict[str, tuple[str | None, str]] = {}
"""What each variable held before `change`, and after it."""


def variables_for(options: Mapping[str, Any]) -> dict[str, str]:
    """Raises ValueError for a bad option."""
    rest, variables = dict(options), {}
    if (threads := rest.pop("num_threads", None)) is not None:
        if type(threads) is not int or threads < 1:
            raise ValueError(f"num_threads should be an int >= 1, not {threads!r}")
        variables[THREADS_VARIABLE] = str(threads)
    if (verbose := rest.pop("verbose", None)) is not None:
        if not isinstance(verbose, bool):
            raise ValueError(f"verbose must be of type bool, not {verbose!r}")
        variables[VERBOSE_VARIABLE] = str(verbose)
    if rest:
        from delegate.delegation.options import Options  # It imports every op, which a bare install() can do without.

        checked = Options.from_keywords(rest)
        values = vars(checked) | {"exclude_ops": ",".join(checked.exclude_ops)}
        if checked.cache_dir is not None:
            values["cache_dir"] = checked.cache_folder  # Absolute, since a child may start in another folder.
        variables |= {variable_of(name): str(values[name]) for name in rest}
    return variables


def variable_of(option: str) -> str:
    return f"DELEGATE_{option.upper()}"


def for_children(variables: Mapping[str, str]) -> dict[str, str]:
    """These variables, and the PYTHONPATH with which any Python imports our `sitecustomize` as it starts."""
    return {**variables, "PYTHONPATH": os.pathsep.join([STARTUP_FOLDER, *_users_path()])}


def change(variables: Mapping[str, str]) -> None:
    restore()
    for name, value in for_children(variables).items():
        _changes[name] = os.environ.get(name), value
        os.environ[name] = value
    _logger.info("For child processes, these environment variables are set: %s", ", ".join(_changes))


def restore() -> None:
    """What the program has itself changed in the meantime stays as it is."""
    while _changes:
        name, (before, after) = _changes.popitem()
        if os.environ.get(name) == after:
            _put(name, before)
    if STARTUP_FOLDER in os.environ.get("PYTHONPATH", "").split(os.pathsep):
        _put("PYTHONPATH", os.pathsep.join(_users_path()) or None)


def _users_path() -> list[str]:
    text = os.environ.get("PYTHONPATH")
    return [entry for entry in text.split(os.pathsep) if entry != STARTUP_FOLDER] if text else []


def _put(name: str, value: str | None) -> None:
    if value is None:
        del os.environ[name]
    else:
        os.environ[name] = value
