"""The arguments and flags that commands share."""

from __future__ import annotations

import dataclasses
import functools
import inspect
import typing
from collections.abc import Callable
from typing import Annotated, Any, TypeAlias

import typer
from typer.core import TyperCommand

from delegate import zoo
from delegate.delegation.options import Options

MODEL_HELP = (
    "A .tflite or .litertlm file, BUNDLE.task:NAME, or a built-in model with seeded weights: "
    f"{', '.join(zoo.ALL_NAMES)}."
)

ModelArgument: TypeAlias = Annotated[str, typer.Argument(metavar="MODEL", help=MODEL_HELP)]
Signature: TypeAlias = Annotated[
    str | None, typer.Option("--signature", "--signature-to-run-for", help="Run this signature, not the main subgraph.")
]
Batch: TypeAlias = Annotated[int | None, typer.Option(min=1, help="The batch size of a built-in model.")]
Threads: TypeAlias = Annotated[int | None, typer.Option(min=1, help="CPU threads. By default, all.")]
Json: TypeAlias = Annotated[bool, typer.Option("--json", help="Print one JSON object and nothing else.")]

_TRUTHS = {"true": True, "1": True, "false": False, "0": False}


class Command(TyperCommand):
    """Takes `--flag=true` and `--flag=false` too, as `benchmark_model` does."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        switches = {name: flag for flag in self.params if getattr(flag, "is_flag", False) for name in flag.opts}
        rewritten: list[str] = []
        for argument in args:
            name, _, value = argument.replace("_", "-").partition("=")
            if name in switches and value.lower() in _TRUTHS:
                rewritten += [name] if _TRUTHS[value.lower()] else switches[name].secondary_opts[:1]
            else:
                rewritten.append(argument)
        return super().parse_args(ctx, rewritten)


def with_options(**defaults: str) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """Replace a command's `options` parameter by one flag for each field of `Options`."""
    flags = [_flag(option, defaults) for option in dataclasses.fields(Options)]

    def decorate(command: Callable[..., None]) -> Callable[..., None]:
        @functools.wraps(command)
        def wrapper(**arguments: Any) -> None:
            texts = {flag.name: str(text) for flag in flags if (text := arguments.pop(flag.name)) is not None}
            command(options=Options.from_strings(texts), **arguments)

        own = inspect.signature(command, eval_str=True).parameters.values()
        parameters = [parameter for parameter in own if parameter.name != "options"] + flags
        wrapper.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        wrapper.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
        return wrapper

    return decorate


def numbers(text: str | None, flag: str) -> list[float]:
    try:
        return [] if text is None else [float(part) for part in text.split(",")]
    except ValueError:
        raise typer.BadParameter(f"{text!r} is not numbers separated by commas.", param_hint=flag) from None


def named_shape(text: str, inputs: list[str]) -> tuple[str, str]:
    """The two sides of a `--shape`. The name of a model's only input may be left out."""
    name, _, sizes = text.rpartition("=")
    if not name and len(inputs) != 1:
        raise typer.BadParameter(f"{text!r} names none of the inputs {inputs}.", param_hint="--shape")
    return name or inputs[0], sizes


def _flag(option: dataclasses.Field[Any], defaults: dict[str, str]) -> inspect.Parameter:
    hint = typing.get_type_hints(Options)[option.name]
    is_choice = typing.get_origin(hint) is typing.Literal
    usual, variable = option.metadata["default"], f"DELEGATE_{option.name.upper()}"
    if hint is bool:
        switch = Annotated[bool, typer.Option(help=option.metadata["help"], envvar=variable)]
        return inspect.Parameter(option.name, inspect.Parameter.KEYWORD_ONLY, default=usual, annotation=switch)
    metavar = "|".join(typing.get_args(hint)) if is_choice else "N" if hint in (int, int | None) else "TEXT"
    annotation = Annotated[str | None, typer.Option(help=option.metadata["help"], metavar=metavar, envvar=variable)]
    default = defaults.get(option.name, usual if isinstance(usual, str) else None)
    return inspect.Parameter(option.name, inspect.Parameter.KEYWORD_ONLY, default=default, annotation=annotation)
