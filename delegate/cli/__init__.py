"""The `delegate` command."""

from __future__ import annotations

import logging
from collections.abc import Sequence

import typer

from delegate.cli import benchmark, devices, explain, run, tune, verify
from delegate.cli.activity import Activity
from delegate.cli.flags import Command
from delegate.cli.terminal import WarningHandler, complain
from delegate.opencl.progress import observing

# benchmark_model spells its flags with underscores.
_SETTINGS = {"token_normalize_func": lambda flag: flag.replace("_", "-"), "max_content_width": 120}

app = typer.Typer(
    help="Run .tflite models on fused OpenCL kernels.",
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)
for _command in (run.run, benchmark.benchmark, verify.verify, explain.explain, tune.tune, devices.devices):
    app.command(cls=Command, context_settings=_SETTINGS)(_command)


def main(arguments: Sequence[str] | None = None) -> int:
    """Returns the exit status: 1 for a failure, and 2 for a command line that makes no sense."""
    logger, handler = logging.getLogger("delegate"), WarningHandler()
    logger.addHandler(handler)
    try:
        with observing(Activity()):
            return app(arguments, prog_name="delegate", standalone_mode=False) or 0
    except typer.TyperException as error:
        complain("error", f"{error.format_message()} (see --help)")
        return 2
    except (ValueError, RuntimeError, OSError, MemoryError) as error:
        complain("error", str(error) or type(error).__name__)
        return 1
    finally:
        logger.removeHandler(handler)
