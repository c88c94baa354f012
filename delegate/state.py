"""An array that keeps its values from one invoke to the next, on whichever side used it last."""

from __future__ import annotations

import os
import weakref
from collections.abc import Callable, Iterable
from typing import Any, Protocol

from numpy.typing import NDArray


class DeviceCopy(Protocol):
    """Memory for a state on a device that cannot use the host's array."""

    def upload(self, array: NDArray[Any]) -> None: ...

    def download(self, array: NDArray[Any]) -> None: ...


_ON_DEVICES: weakref.WeakSet[State] = weakref.WeakSet()


class State:
    """A variable, a recurrent state, or a buffer of the user's.

    While only partitions update it, it stays on their device and nothing is copied.
    """

    def __init__(self, array: NDArray[Any], is_exposed: bool = False) -> None:
        self.array = array
        """Its place on the host, which is up to date only after `on_host`."""
        self.is_exposed = is_exposed
        """Whether others hold the array and may use it at any time. A device then copies it at every run."""
        self._device: object = None
        self._copy: DeviceCopy | None = None
        self._is_on_device = False

    def on_host(self) -> NDArray[Any]:
        """The present values, which the caller may change until a device next runs."""
        if self._is_on_device and self._copy is not None:
            self._copy.download(self.array)
            self._is_on_device = False
        return self.array

    def expose(self) -> NDArray[Any]:
        self.is_exposed = True
        return self.on_host()

    def on_device(self, device: object, allocate: Callable[[int], DeviceCopy]) -> Any:
        """The device's copy, which it may then change. `allocate` takes a number of bytes."""
        if self._copy is None or device is not self._device:
            self._copy, self._device = allocate(self.on_host().nbytes), device
            _ON_DEVICES.add(self)
        if not self._is_on_device:
            self._copy.upload(self.array)
            self._is_on_device = True
        return self._copy


def bring_to_host(states: Iterable[State]) -> None:
    """It costs nothing in a process whose devices all use the host's memory."""
    if _ON_DEVICES:
        for state in states:
            state.on_host()


if hasattr(os, "register_at_fork"):
    # A forked child cannot reach its parent's device.
    os.register_at_fork(before=lambda: bring_to_host(list(_ON_DEVICES)))
