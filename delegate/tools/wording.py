"""Names, counts and sizes as text for people to read."""

from __future__ import annotations

from collections.abc import Iterable

from delegate.delegation.report import Report

_SHOWN_RANGES = 3


def printable(text: object) -> str:
    """Escapes control characters: names from a model may hold them, and a terminal would obey them."""
    return "".join(each if each.isprintable() else repr(each)[1:-1] for each in str(text))


def counted(number: int, noun: str, plural: str = "") -> str:
    return f"{number} {noun if number == 1 else plural or noun + 's'}"


def summary(report: Report) -> str:
    if report.device is None:
        return "no OpenCL device works, so every node runs on NumPy"
    partitions = counted(sum(part.delegated for part in report.partitions), "partition")
    launches = counted(report.kernels, "launch", "launches")
    devices = " and ".join(dict.fromkeys([report.device, *(choice.device for choice in report.choices)]))
    return f"{report.delegated_nodes} of {report.nodes} nodes on {devices}, in {partitions} and {launches}"


def ranges(indices: Iterable[int]) -> str:
    """Indices as text, such as `0-3, 7`, cut short after a few ranges."""
    runs: list[list[int]] = []
    for index in sorted(indices):
        if runs and runs[-1][1] == index - 1:
            runs[-1][1] = index
        else:
            runs.append([index, index])
    shown = [str(first) if first == last else f"{first}-{last}" for first, last in runs[:_SHOWN_RANGES]]
    return ", ".join(shown + ["..."] * (len(runs) > _SHOWN_RANGES))


def size(count: int) -> str:
    for unit, bits in (("GiB", 30), ("MiB", 20), ("KiB", 10)):
        if count >> bits:
            return f"{count / (1 << bits):.1f} {unit}"
    return f"{count} B"
