"""The `delegate` command."""

from __future__ import annotations

import importlib
import logging
import sys
from collections.abc import Sequence
from typing import Annotated

import typer

from delegate.cli.activity import Activity
from delegate.cli.flags import Command
from delegate.cli.terminal import FAILURES, WarningHandler, complain, describe_error, say
from delegate.delegation.progress import observing
from delegate.importing import without_collections
from delegate.version import VERSION

_SETTINGS = {
    "help_option_names": ["-h", "--help"],
    "max_content_width": 120,
    "token_normalize_func": lambda flag: flag.replace("_", "-"),  # benchmark_model spells its flags with underscores.
}
_COMMANDS = ("exec", "run", "generate", "benchmark", "verify", "explain", "tune", "compile", "devices")
"""Each is the function of that name in the module of that name, which may also have a `Command` class of its own."""


@without_collections()
def _program(first_word: str) -> typer.Typer:
    """With only the command that is named, if one is, since importing the others would delay it."""
    app = typer.Typer(
        help="Run .tflite models on fused OpenCL kernels.",
        context_settings=_SETTINGS,
        add_completion=False,
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
    )
    app.callback()(_program_flags)
    for name in [first_word] if first_word in _COMMANDS else _COMMANDS:
        module = importlib.import_module(f"{__name__}.{name}")
        app.command(cls=getattr(module, "Command", Command))(getattr(module, name))
    return app


def _show_version(is_asked: bool) -> None:
    if is_asked:
        say(f"delegate {VERSION}")
        raise typer.Exit


def _program_flags(
    version: Annotated[bool, typer.Option("--version", callback=_show_version, help="Show the version.")] = False,
) -> None:
    """The flags that come before a command. Their callbacks do the work."""


def main(arguments: Sequence[str] | None = None) -> int:
    """Returns the exit status: 1 for a failure, and 2 for a command line that makes no sense."""
    words = list(sys.argv[1:] if arguments is None else arguments) or ["--help"]
    logger, handler = logging.getLogger("delegate"), WarningHandler()
    logger.addHandler(handler)
    try:
        with observing(Activity()):
            return _program(words[0])(words, prog_name="delegate", standalone_mode=False) or 0
    except typer.TyperException as error:
        complain("error", f"{error.format_message()} (see --help)")
        return 2
    except FAILURES as error:
        complain("error", describe_error(error))
        return 1
    finally:
        logger.removeHandler(handler)
