"""The delegate, as any interpreter sees it: apply it, let it claim nodes, and get a runner for each partition."""

from __future__ import annotations

import contextlib
import functools
import logging
import weakref
from typing import Any

from delegate.delegation.options import Options
from delegate.delegation.report import Report
from delegate.delegation.report_builder import ReportBuilder
from delegate.delegation.selection.cost_model import Fallback
from delegate.delegation.session import DelegateSession
from delegate.devices.discovery import find_device
from delegate.devices.interface import Device
from delegate.errors import DeviceError

_logger = logging.getLogger(__name__)

BY_ADDRESS: weakref.WeakValueDictionary[int, Delegate] = weakref.WeakValueDictionary()
"""The delegates that a host can apply, by the address of their TfLiteDelegate."""


class Delegate:
    """Runs what it can of a model on a device. One delegate may serve several interpreters.

    The keywords are the fields of `Options`. Raises DeviceError if a device that was asked for is not found.
    """

    def __init__(self, **options: Any) -> None:
        self.options = Options.from_keywords(options)
        self._device = self._open()
        self._latest: ReportBuilder | None = None

    def apply(self, num_threads: int | None, fallback: Fallback) -> DelegateSession:
        """Begin to serve an interpreter, which becomes the one that `report` describes."""
        self._latest = report = ReportBuilder(self._device.name if self._device else None)
        return DelegateSession(self.options, self._device, num_threads, fallback, report)

    def report(self) -> Report:
        """What it did to the model that it was last applied to."""
        if self._latest is None:
            raise RuntimeError("there is nothing to report yet: pass the delegate to an Interpreter first")
        return self._latest.report()

    def _open(self) -> Device | None:
        options = self.options
        if options.device == "auto" and options.schedules != "gpu":
            # A GPU must win each partition from this device, and its driver is loaded only when it gets the chance.
            with contextlib.suppress(DeviceError):
                return find_device("cpu", options.cache_folder, options.schedules)
        try:
            return find_device(options.device, options.cache_folder, options.schedules)
        except DeviceError as error:
            if options.device != "auto":
                raise
            _warn_once(f"Nothing is delegated: {error}")
            return None


@functools.cache
def _warn_once(message: str) -> None:
    _logger.warning("%s", message)
