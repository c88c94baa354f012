"""`delegate compile`."""

from __future__ import annotations

import itertools
import math
import re
from collections import defaultdict
from typing import Annotated

import typer

from delegate import tools
from delegate.cli import flags
from delegate.cli.terminal import say
from delegate.delegation.options import Options
from delegate.graph import Shape
from delegate.tools.compiling import compile_model
from delegate.tools.wording import counted, summary

_MOST_SHAPES = 256
_SIZE = re.compile(r"\s*([0-9]+)\s*(?:-\s*([0-9]+)\s*)?")


@flags.with_options()
def compile(
    options: Options,
    model: flags.ModelArgument,
    shape: Annotated[
        list[str] | None, typer.Option(metavar="NAME=1,80,60-64", help="An input's shape. Repeat it for more.")
    ] = None,
    cpu: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="A processor, such as x86-64-v3 or cortex-a76. Repeat it for more."),
    ] = None,
    num_threads: Annotated[list[int] | None, typer.Option(min=1, help="CPU threads. Repeat it for more.")] = None,
    signature: flags.Signature = None,
    batch: flags.Batch = None,
) -> None:
    """Fill a cache for machines that have no compiler."""
    if options.cache_dir is None:
        raise typer.BadParameter("name the folder to fill.", param_hint="--cache-dir")
    whole = tools.load(model, signature, batch)
    others = (
        [] if signature or shape else [key for key, x in whole.model.signatures.items() if x.subgraph != whole.subgraph]
    )
    for loaded in (whole, *(tools.load(model, key, batch) for key in others)):
        shape_sets, counts = _shape_sets(shape or [], list(loaded.inputs)), num_threads or (None,)
        for _, threads, shapes, report in compile_model(loaded, options, shape_sets, cpu or ["native"], counts):
            sizes = "".join(f", {name} {list(each)}" for name, each in shapes.items())
            say(f"{loaded.title}, {counted(threads, 'thread')}{sizes}: {summary(report)}")


def _shape_sets(texts: list[str], inputs: list[str]) -> list[dict[str, Shape]]:
    """The shapes of several inputs go together in order. An input that is given one shape keeps it throughout."""
    given: defaultdict[str, list[Shape]] = defaultdict(list)
    for text in texts:
        name, _, sizes = text.rpartition("=")
        if not name and len(inputs) != 1:
            raise typer.BadParameter(f"{text!r} names none of the inputs {inputs}.", param_hint="--shape")
        given[name or inputs[0]] += _shapes(sizes)
    count = max(map(len, given.values()), default=1)
    if any(len(shapes) not in (1, count) for shapes in given.values()):
        raise typer.BadParameter(f"each input needs one shape, or {count} as another has.", param_hint="--shape")
    return [{name: shapes[number % len(shapes)] for name, shapes in given.items()} for number in range(count)]


def _shapes(text: str) -> list[Shape]:
    """Every shape within the ranges."""
    sizes = [_SIZE.fullmatch(part) for part in text.split(",")]
    ranges = [range(int(size[1]), int(size[2] or size[1]) + 1) if size else range(0) for size in sizes]
    if not all(ranges):
        raise typer.BadParameter(f"{text!r} is not sizes or rising ranges, separated by commas.", param_hint="--shape")
    if (count := math.prod(map(len, ranges))) > _MOST_SHAPES:
        reason = f"{text!r} comes to {count} shapes. Each gets a plan of its own, and {_MOST_SHAPES} is the most."
        raise typer.BadParameter(reason, param_hint="--shape")
    return list(itertools.product(*ranges))
