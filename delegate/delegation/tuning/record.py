"""The tuner's results for one device, as they are kept in the cache."""

from __future__ import annotations

import contextlib
import logging
import re

from delegate.cache import key_of
from delegate.compiler.target import Config, Target
from delegate.devices.interface import Device

_LINE = re.compile(r"^([0-9a-f]+)((?: [0-9]{1,9})*);$", re.MULTILINE)

_logger = logging.getLogger(__name__)


class TuningRecord:
    """A line for each kernel: its digest, and its config unless the default stood.

    Lines are only appended, each in one write. So an interruption loses one at most, and processes need no lock.
    """

    def __init__(self, device: Device, target: Target) -> None:
        self._path = device.cache.folder / "tuning" / key_of(device.identity, target)
        self._is_writable, text = True, ""
        with contextlib.suppress(OSError):
            text = self._path.read_text("ascii", "replace")
        self.configs: dict[str, Config] = {name: tuple(map(int, rest.split())) for name, rest in _LINE.findall(text)}

    def add(self, name: str, config: Config) -> None:
        self.configs[name] = config
        try:
            self._path.parent.mkdir(0o700, parents=True, exist_ok=True)
            with self._path.open("a", encoding="ascii") as file:
                # Beginning with the line break keeps it apart from a line that was cut short.
                file.write(f"\n{' '.join([name, *map(str, config)])};")
        except OSError as error:
            if self._is_writable:
                _logger.warning("Tuning results cannot be kept: %s", error)
            self._is_writable = False
