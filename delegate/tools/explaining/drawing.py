"""A subgraph as an SVG picture, coloured by partition."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from xml.etree.ElementTree import Element

from delegate.graph import Node, Tensor
from delegate.tools.explaining.explanation import Explanation, Part
from delegate.tools.explaining.layout import Layout, lay_out
from delegate.tools.explaining.markup import tag

_WIDTH, _HEIGHT = 156, 32
_COLUMN, _ROW = _WIDTH + 14, _HEIGHT + 18
_LONGEST_TITLE, _LONGEST_CAPTION = 20, 27
_SHADES = 3
_LEAST_SCALE = 0.7


@dataclass(frozen=True)
class _Box:
    title: str
    caption: str
    details: Sequence[str]
    colour: str
    reads: Sequence[Tensor] = ()
    writes: Sequence[Tensor] = ()
    anchor: str = ""


def colour(part: Part) -> str:
    """The CSS classes of a partition. Device and NumPy partitions alternate, so each kind cycles through its shades."""
    return f"{'device' if part.partition.delegated else 'numpy'} shade{part.number // 2 % _SHADES}"


def anchor(subgraph: int, node: int) -> str:
    return f"node-{subgraph}-{node}"


def draw(explanation: Explanation, subgraph: int) -> Element:
    """Nodes that only prepare constants are left out. They can be half of a float16 model."""
    boxes = list(_boxes(explanation, subgraph))
    writers: dict[Tensor, int] = {}
    sources: dict[int, list[int]] = {}
    for number, box in enumerate(boxes):
        sources[number] = list(dict.fromkeys(writers[tensor] for tensor in box.reads if tensor in writers))
        writers.update(dict.fromkeys(box.writes, number))
    layout = lay_out(sources, _COLUMN)
    edges = tag("path", class_="edges", d=" ".join(_edges(sources, layout)))
    shapes = (_draw_box(box, layout.centres[x, layout.rows[x]], layout.rows[x]) for x, box in enumerate(boxes))
    width, height = round(layout.width), _ROW * (max(layout.rows.values(), default=0) + 1)
    size = {"width": width, "height": height, "viewBox": f"0 -8 {width} {height}"}
    return tag("svg", edges, *shapes, **size, style=f"min-width: {_LEAST_SCALE * width:.0f}px")


def _boxes(explanation: Explanation, subgraph: int) -> Iterator[_Box]:
    graph = explanation.graphs[subgraph]
    parts = {x: part for part in explanation.parts if part.partition.subgraph == subgraph for x in part.partition.nodes}
    reasons = {x.node: f"not delegated: {x.reason}" for x in explanation.report.refused if x.subgraph == subgraph}
    for tensor in graph.inputs:
        yield _Box(tensor.name or "input", _shape_text(tensor), [_line("input", tensor)], "port", writes=[tensor])
    for index, node in enumerate(graph.nodes):
        if not node.is_folded:
            caption = "  ".join([f"#{index}", *map(_shape_text, node.outputs[:1])])
            details = [
                f"node {index}: {node.op.name}",
                f"partition {parts[index].number}",
                reasons.get(index, "delegated"),
                *_operand_lines(node),
            ]
            place = anchor(subgraph, index)
            yield _Box(node.op.name, caption, details, colour(parts[index]), node.operands, node.outputs, place)
    for tensor in graph.outputs:
        yield _Box(tensor.name or "output", _shape_text(tensor), [_line("output", tensor)], "port", reads=[tensor])


def _operand_lines(node: Node) -> list[str]:
    inputs = [_line("constant" if tensor.is_constant else "input", tensor) for tensor in node.operands]
    return inputs + [_line("output", tensor) for tensor in node.outputs]


def _line(role: str, tensor: Tensor) -> str:
    return f"{role}: {tensor.type.name.lower()} {list(tensor.shape)} {tensor.name}"


def _shape_text(tensor: Tensor) -> str:
    return "\N{MULTIPLICATION SIGN}".join(map(str, tensor.shape)) or "scalar"


def _edges(sources: dict[int, list[int]], layout: Layout) -> Iterator[str]:
    """SVG path segments. The edges from one vertex run down as one line, which forks in the row above each reader."""
    rows, centres = layout.rows, layout.centres
    passing = [(vertex, row) for vertex, row in centres if row != rows[vertex]]
    ends = ((source, vertex, rows[vertex]) for vertex in sources for source in sources[vertex])
    for source, vertex, row in itertools.chain(((vertex, vertex, row) for vertex, row in passing), ends):
        start, end, top = centres[source, row - 1], centres[vertex, row], row * _ROW
        bottom, middle = top - _ROW + _HEIGHT, top - (_ROW - _HEIGHT) // 2
        yield f"M{start:.0f} {bottom}C{start:.0f} {middle} {end:.0f} {middle} {end:.0f} {top}"
        if source == vertex:
            yield f"v{_HEIGHT}"


def _draw_box(box: _Box, centre: float, row: int) -> Element:
    return tag(
        "g",
        tag("title", *box.details),
        tag("rect", x=-_WIDTH // 2, width=_WIDTH, height=_HEIGHT, rx=_HEIGHT // 2 if box.colour == "port" else 4),
        tag("text", _shorten(box.title, _LONGEST_TITLE), y=14),
        tag("text", _shorten(box.caption, _LONGEST_CAPTION), y=26, class_="caption"),
        class_=box.colour,
        transform=f"translate({centre:.0f} {row * _ROW})",
        **({"id": box.anchor} if box.anchor else {}),
    )


def _shorten(text: str, length: int) -> str:
    return text if len(text) <= length else text[: length - 1] + "\N{HORIZONTAL ELLIPSIS}"
