"""An array that keeps its values from one invoke to the next, on whichever side used it last."""

from __future__ import annotations

import os
import weakref
from collections.abc import Callable
from typing import Any, Protocol

from numpy.typing import NDArray


class DeviceCopy(Protocol):
    """Memory for a state on a device that cannot use the host's array."""

    def upload(self, array: NDArray[Any]) -> None: ...

    def download(self, array: NDArray[Any]) -> None: ...


_ON_DEVICES: weakref.WeakSet[State] = weakref.WeakSet()


class State:
    """A variable or a recurrent state. While only partitions use it, it stays on their device and nothing is copied."""

    def __init__(self, array: NDArray[Any], is_exposed: bool = False) -> None:
        self._array = array
        self.is_exposed = is_exposed
        """Whether others hold the array and may use it at any time. A device then copies it at every run."""
        self._device: object = None
        self._copy: DeviceCopy | None = None
        self._is_on_device = False

    def on_host(self) -> NDArray[Any]:
        """The present values, which the caller may change until a device next runs."""
        if self._is_on_device and self._copy is not None:
            self._copy.download(self._array)
            self._is_on_device = False
        return self._array

    def expose(self) -> NDArray[Any]:
        self.is_exposed = True
        return self.on_host()

    def on_device(self, device: object, allocate: Callable[[int], DeviceCopy]) -> Any:
        """The device's copy, which it may then change. `allocate` takes a number of bytes."""
        if self._copy is None or device is not self._device:
            self._copy, self._device = allocate(self.on_host().nbytes), device
            _ON_DEVICES.add(self)
        if not self._is_on_device:
            self._copy.upload(self._array)
            self._is_on_device = True
        return self._copy


def _bring_to_host() -> None:
    """A forked child cannot reach its parent's device."""
    for state in list(_ON_DEVICES):
        state.on_host()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_bring_to_host)
