"""Draw a page's first table of models as a bar chart. Needs matplotlib.

python benchmarks/chart.py docs/performance.md docs/performance.png
"""

import re
import sys
from pathlib import Path

from matplotlib.figure import Figure

_ROW = re.compile(r"^\| (\w+) \| \d+/\d+ \| [\d.]+ \| ([\d.]+) \| ([\d.]+)x", re.MULTILINE)
_CAP = 4


def main(page: Path, picture: Path) -> None:
    found = next(filter(None, map(_ROW.findall, page.read_text(encoding="utf-8").split("\n\n"))))
    ratios, names = zip(
        *sorted((float(ratio), name) for name, peer_ms, ratio in found if float(peer_ms) >= 1), strict=True
    )
    figure = Figure(figsize=(8, 1 + len(names) / 4), layout="constrained")
    axes = figure.subplots()
    bars = axes.barh(names, [min(ratio, _CAP) for ratio in ratios], color="#3b6ea5")
    axes.bar_label(bars, [f"{ratio:.2f}x" for ratio in ratios], padding=3)
    axes.axvline(1, color="black", linewidth=1)
    axes.set(xlim=(0, _CAP + 0.6), xlabel="XNNPACK's time over ours, where it takes 1 ms or more")
    axes.spines[["top", "right"]].set_visible(False)
    axes.margins(y=0.01)
    figure.savefig(picture, dpi=80)


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
