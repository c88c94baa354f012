"""Filling a cache that can be shipped, so that a machine with no compiler starts warm."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import logging
import stat
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from delegate.cache import default_folder
from delegate.delegation.delegate import Delegate
from delegate.delegation.options import Options
from delegate.delegation.report import Report
from delegate.devices.interface import Device, storage_in
from delegate.devices.native.cross import CrossDevice, ForeignCodeError, processor_named
from delegate.errors import DeviceError, PreparationError
from delegate.graph import Shape
from delegate.tools.engines import Engine
from delegate.tools.inputs.samples import sample_feed
from delegate.tools.language.ahead import compile_for_generation
from delegate.tools.loading import LoadedModel
from delegate.tools.shape_ranges import ShapeSets

_MOST_SHAPES, _SAMPLED_SHAPES = 256, 16

_logger = logging.getLogger(__name__)


class Compiled(NamedTuple):
    processor: str
    threads: int
    report: Report


class _CrossDelegate(Delegate):
    def __init__(self, options: Options, device: CrossDevice) -> None:
        self._cross = device
        super().__init__(**vars(dataclasses.replace(options, device="cpu", strict=True)))

    def _open(self) -> Device:
        return self._cross


def compile_model(
    loaded: LoadedModel,
    options: Options,
    shape_sets: ShapeSets | None = None,
    processors: Sequence[str] = ("native",),
    thread_counts: Sequence[int | None] = (None,),
) -> list[Compiled]:
    """Fill `options.cache_dir` for each combination, and let every user read it."""
    if options.schedules == "gpu" or options.device not in ("auto", "cpu", "native"):
        raise ValueError("only the native CPU device can be compiled for ahead; a driver compiles where it runs")
    storage, results = storage_in(options.cache_folder), []
    for processor in dict.fromkeys(map(processor_named, processors)):
        device = CrossDevice(storage, processor)
        for threads in thread_counts:
            delegate = _CrossDelegate(options, device)
            compile_for_generation(loaded, delegate, threads)
            report = _compile_shapes(
                functools.partial(Engine, loaded, delegate, threads), loaded, shape_sets or ShapeSets({})
            )
            results.append(Compiled(processor.name, device.target(threads=threads).workers, report))
    if options.cache_folder != default_folder():
        _open_to_readers(options.cache_folder)
    return results


def _compile_shapes(new_engine: Callable[[], Engine], loaded: LoadedModel, shape_sets: ShapeSets) -> Report:
    """An open plan is tried on a sample of a range. A partition that has none gets a plan for every shape."""
    engine, valid, failure = new_engine(), list[Mapping[str, Shape]](), None
    for shapes in shape_sets.sample(_MOST_SHAPES):
        try:
            _run(engine, loaded, shapes)
        except PreparationError as error:
            # A range may hold sizes that the model does not take, such as the odd ones.
            if shape_sets.are_listed:
                raise
            failure = error
            continue
        valid.append(shapes)
        reasons = [partition.reason for partition in engine.report().varying if partition.reason]
        if engine.report().varying and not reasons and len(valid) >= _SAMPLED_SHAPES and not shape_sets.are_listed:
            break
        if reasons and shape_sets.count > _MOST_SHAPES:
            raise ValueError(
                f"the ranges come to {shape_sets.count} shapes, and each needs a plan of its own: {reasons[0]}. "
                f"The most is {_MOST_SHAPES}"
            )
    if failure and not valid:
        raise failure
    # The first shapes were taken for fixed ones. A program that finds this cache asks for other plans.
    for early in valid[:2] if len(valid) > 1 else ():
        _run(engine := new_engine(), loaded, early)
    return engine.report()


def _run(engine: Engine, loaded: LoadedModel, shapes: Mapping[str, Shape]) -> None:
    """Allocating compiles all whose shapes are known. A run on seeded noise, where it works, compiles the rest."""
    feed = sample_feed(loaded, shapes=shapes)
    call = engine.bind(feed)
    try:
        call()
    except ForeignCodeError:
        pass
    except (DeviceError, PreparationError):
        raise
    except RuntimeError as error:
        _logger.warning("The model fails on seeded noise, so shapes that depend on values are not compiled: %s", error)


def _open_to_readers(folder: Path) -> None:
    """Only what the cache itself keeps there."""
    kept = [path for name in ("compiled", "tuning") for path in (folder / name, *(folder / name).glob("*"))]
    for path in (folder, *kept):
        with contextlib.suppress(FileNotFoundError):
            path.chmod(stat.S_IMODE(path.stat().st_mode) | (0o055 if path.is_dir() else 0o044))
