"""The `delegate` command."""

from __future__ import annotations

import logging
import sys
from collections.abc import Sequence
from typing import Annotated

import typer

from delegate.cli import benchmark, compile, devices, explain, generate, run, tune, verify
from delegate.cli.activity import Activity
from delegate.cli.flags import Command
from delegate.cli.terminal import WarningHandler, complain, say
from delegate.delegation.progress import observing
from delegate.version import VERSION

_SETTINGS = {
    "help_option_names": ["-h", "--help"],
    "max_content_width": 120,
    "token_normalize_func": lambda flag: flag.replace("_", "-"),  # benchmark_model spells its flags with underscores.
}

app = typer.Typer(
    help="Run .tflite models on fused OpenCL kernels.",
    context_settings=_SETTINGS,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)
for _command in (
    run.run,
    generate.generate,
    benchmark.benchmark,
    verify.verify,
    explain.explain,
    tune.tune,
    compile.compile,
    devices.devices,
):
    app.command(cls=Command)(_command)


def _show_version(is_asked: bool) -> None:
    if is_asked:
        say(f"delegate {VERSION}")
        raise typer.Exit


@app.callback()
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
            return app(words, prog_name="delegate", standalone_mode=False) or 0
    except typer.TyperException as error:
        complain("error", f"{error.format_message()} (see --help)")
        return 2
    except (ValueError, RuntimeError, OSError, MemoryError) as error:
        complain("error", _describe(error))
        return 1
    finally:
        logger.removeHandler(handler)


def _describe(error: Exception) -> str:
    if isinstance(error, OSError) and error.filename and error.strerror:
        return f"{error.filename}: {error.strerror}"
    return str(error) or type(error).__name__
