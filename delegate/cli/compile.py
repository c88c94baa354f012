"""`delegate compile`."""

from __future__ import annotations

import math
import re
import sys
from collections import defaultdict
from typing import Annotated

import typer

from delegate import tools
from delegate.cli import flags
from delegate.cli.terminal import say
from delegate.delegation.options import Options
from delegate.tools.compiling import compile_model
from delegate.tools.shape_ranges import ShapeRange, ShapeSets
from delegate.tools.wording import counted, summary

_SIZE = re.compile(r"\s*([0-9]+)\s*(?:-\s*([0-9]+)\s*)?")


@flags.with_options()
def compile(
    options: Options,
    model: flags.ModelArgument,
    shape: Annotated[
        list[str] | None, typer.Option(metavar="NAME=1,80,60-260", help="An input's shape. Repeat it for more.")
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
        for _, threads, report in compile_model(loaded, options, shape_sets, cpu or ["native"], counts):
            sizes = f", {counted(shape_sets.count, 'shape')}" if shape else ""
            say(f"{loaded.title}, {counted(threads, 'thread')}{sizes}: {summary(report)}")


def _shape_sets(texts: list[str], inputs: list[str]) -> ShapeSets:
    given: defaultdict[str, list[ShapeRange]] = defaultdict(list)
    for text in texts:
        name, sizes = flags.named_shape(text, inputs)
        given[name].append(_ranges(sizes))
    try:
        return ShapeSets(given)
    except ValueError as error:
        raise typer.BadParameter(f"{error}.", param_hint="--shape") from None


def _ranges(text: str) -> ShapeRange:
    sizes = [_SIZE.fullmatch(part) for part in text.split(",")]
    ranges = tuple(range(int(size[1]), int(size[2] or size[1]) + 1) if size else range(0) for size in sizes)
    if not all(ranges) or math.prod(each.stop for each in ranges) > sys.maxsize:
        raise typer.BadParameter(f"{text!r} is not sizes or rising ranges, separated by commas.", param_hint="--shape")
    return ranges
