"""`delegate exec`."""

from __future__ import annotations

import dataclasses
import os
import signal
import subprocess
import sys
from typing import Annotated, Any

import typer
from typer.core import TyperCommand

from delegate.cli import flags
from delegate.cli.terminal import complain
from delegate.delegation.options import Options
from delegate.redirect import environment
from delegate.redirect.settings import THREADS_VARIABLE

# As a shell has them.
_NOT_EXECUTABLE = 126
_NOT_FOUND = 127


class Command(TyperCommand):
    """Every word from the program's name on is the program's, and reaches it as it was typed."""

    allow_interspersed_args = False


@flags.with_options()
def exec(
    options: Options,
    command: Annotated[list[str], typer.Argument(metavar="COMMAND", help="A program and its arguments, after `--`.")],
    num_threads: Annotated[
        int | None,
        typer.Option(min=1, envvar=THREADS_VARIABLE, help="CPU threads. By default, what the program asks for, or 1."),
    ] = None,
    verbose: Annotated[bool, typer.Option("--verbose", help="Say where each model runs.")] = False,
) -> None:
    """Run a program so that its imports of LiteRT get this runtime.

    That holds for LiteRT, tflite-runtime and tf.lite, installed or not, and in child processes too. A model that this
    runtime cannot run goes to the real package.
    """
    chosen = _chosen(options) | {"num_threads": num_threads, "verbose": verbose or None}
    variables = os.environ | environment.for_children(environment.variables_for(chosen))
    try:
        raise typer.Exit(_become(command, variables))
    except (OSError, ValueError) as error:
        complain("error", f"{command[0]}: {getattr(error, 'strerror', None) or error}")
        raise typer.Exit(_NOT_FOUND if isinstance(error, FileNotFoundError) else _NOT_EXECUTABLE) from None


def _chosen(options: Options) -> dict[str, Any]:
    """The options that the program's environment must state. A default needs that only to overrule a variable."""
    return {
        option.name: getattr(options, option.name)
        for option in dataclasses.fields(options)
        if getattr(options, option.name) != option.metadata["default"]
        or environment.variable_of(option.name) in os.environ
    }


def _become(command: list[str], variables: dict[str, str]) -> int:
    """The program takes this process's place, and so has its id, signals, terminal and exit status."""
    if sys.platform == "win32":  # There, exec starts another process and does not wait for it.
        with subprocess.Popen(command, env=variables) as child:
            signal.signal(signal.SIGINT, signal.SIG_IGN)  # The console sends Ctrl-C to the program too.
            return child.wait()
    # Python ignores these as it starts, and the program would inherit that.
    handlers = {number: signal.signal(number, signal.SIG_DFL) for number in (signal.SIGPIPE, signal.SIGXFSZ)}
    try:
        os.execvpe(command[0], command, variables)
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)
