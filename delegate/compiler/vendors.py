"""What a GPU's vendor tells about it, and its driver does not."""

from __future__ import annotations

import re
from typing import NamedTuple

from delegate.compiler.target import Target


class Vendor(NamedTuple):
    names: str
    """A pattern for the name of a device and that of its vendor."""
    has_local_memory: bool
    registers: int
    launch_rounds: int
    most_items: int = 1024
    """In a work-group. With more than 128, Mesa's compiler for Adreno spills in more kernels."""
    delays_loads: bool = False
    spills_early: bool = False

    def target(self, units: int, group_size: int, local_bytes: int) -> Target:
        return Target(
            family="gpu",
            workers=units,
            lanes=4,
            registers=self.registers,
            group_size=min(group_size, self.most_items),
            local_bytes=local_bytes,
            has_local_memory=self.has_local_memory,
            launch_rounds=self.launch_rounds,
            delays_loads=self.delays_loads,
            spills_early=self.spills_early,
        )


# From public reports, a launch costs 6 us on NVIDIA's cards at 1.6 GHz, and 150 us on a Mali at 0.7 GHz. Other vendors
# are taken to be like the first.
DESKTOP = Vendor(r"AMD|Advanced Micro Devices|Radeon|Apple|Asahi", True, 16, 32)
NVIDIA = Vendor(r"NVIDIA", True, 16, 32, delays_loads=True)
INTEL = Vendor(r"Intel", True, 16, 32, spills_early=True)
ADRENO = Vendor(r"Adreno|Qualcomm|freedreno", True, 8, 32, most_items=128, spills_early=True)
MALI = Vendor(r"Mali|Immortalis|ARM|Panfrost", False, 8, 350)
_KNOWN = DESKTOP, NVIDIA, INTEL, ADRENO, MALI


def vendor_of(names: str, reports_local_memory: bool) -> Vendor:
    """Mesa reports that no GPU has local memory of its own, so the report counts only where the vendor is unknown."""
    known = (vendor for vendor in _KNOWN if re.search(rf"\b({vendor.names})\b", names, re.IGNORECASE))
    return next(known, DESKTOP if reports_local_memory else MALI._replace(launch_rounds=DESKTOP.launch_rounds))
