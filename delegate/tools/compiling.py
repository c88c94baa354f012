"""Filling a cache that can be shipped, so that a machine with no compiler starts warm."""

from __future__ import annotations

import contextlib
import dataclasses
import logging
import stat
from collections.abc import Mapping, Sequence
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

_logger = logging.getLogger(__name__)


class Compiled(NamedTuple):
    processor: str
    threads: int
    shapes: Mapping[str, Shape]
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
    shape_sets: Sequence[Mapping[str, Shape]] = ({},),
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
            engine = Engine(loaded, delegate, threads)
            for shapes in shape_sets:
                _run(engine, loaded, shapes)
                results.append(
                    Compiled(processor.name, device.target(threads=threads).workers, shapes, engine.report())
                )
    if options.cache_folder != default_folder():
        _open_to_readers(options.cache_folder)
    return results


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
