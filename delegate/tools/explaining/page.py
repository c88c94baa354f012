"""An explanation as one HTML page, which loads nothing and runs no script."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from importlib import resources
from xml.etree.ElementTree import Element, tostring

from delegate.tools.explaining import tables
from delegate.tools.explaining.drawing import anchor, colour, draw
from delegate.tools.explaining.explanation import Explanation
from delegate.tools.explaining.markup import tag
from delegate.tools.tables import Table, choice_table, time_table
from delegate.tools.wording import counted, summary


def render_page(explanation: Explanation) -> str:
    style = Element("style")
    style.text = resources.files(__package__).joinpath("page.css").read_text("utf-8")
    head = tag(
        "head",
        tag("meta", charset="utf-8"),
        tag("meta", name="viewport", content="width=device-width"),
        tag("meta", http_equiv="Content-Security-Policy", content="default-src 'none'; style-src 'unsafe-inline'"),
        tag("title", explanation.title),
        style,
    )
    body = tag("body", tag("aside", *_sidebar(explanation)), tag("main", *_pictures(explanation)))
    return "<!doctype html>\n" + tostring(tag("html", head, body, lang="en"), "unicode", method="html")


def _sidebar(explanation: Explanation) -> Iterator[Element]:
    yield tag("h1", explanation.title)
    yield tag("p", summary(explanation.report))
    yield tag("nav", *_segments(explanation))
    measure = "time" if explanation.times else "nodes"
    hint = f"The bar shows each partition's {measure}. Follow a link to reach a node. Point at a node for its tensors."
    yield tag("p", hint, class_="hint")
    yield tag("label", tag("input", type="checkbox", id="overview"), tag("span", " Zoom out"))
    starts = [_link(explanation, part.partition.subgraph, part.partition.nodes) for part in explanation.parts]
    yield from _table(tables.partition_table(explanation), starts, [colour(part) for part in explanation.parts])
    firsts = [_link(explanation, found[0].subgraph, [found[0].node]) for found in explanation.refusals.values()]
    yield from _table(tables.refusal_table(explanation), firsts)
    yield from _table(choice_table(explanation.report))
    yield from _table(tables.fusion_table(explanation))
    yield from _table(time_table(explanation.times))


def _pictures(explanation: Explanation) -> Iterator[Element]:
    for index, graph in explanation.graphs.items():
        hidden = sum(node.is_folded for node in graph.nodes)
        remark = f" ({counted(hidden, 'node')} on constants alone not shown)" if hidden else ""
        yield tag("h2", f"Subgraph {index} {graph.name}{remark}", id=f"subgraph-{index}")
        yield draw(explanation, index)


def _segments(explanation: Explanation) -> Iterator[Element]:
    """Their widths are the partitions' times if there is a profile, and otherwise their numbers of nodes."""
    seconds = explanation.part_seconds
    total = sum(seconds.values()) or 1.0
    for part in explanation.parts:
        nodes = part.partition.nodes
        title, width = f"partition {part.number}: {counted(len(nodes), 'node')}", str(len(nodes))
        if part.number in seconds:
            percent = 100 * seconds[part.number] / total
            title, width = f"{title}, {1e6 * seconds[part.number]:.1f} us, {percent:.1f}%", f"{percent:.2f}"
        elif seconds:
            continue  # Its time is in that of the node that calls its subgraph.
        link = _link(explanation, part.partition.subgraph, nodes)
        yield tag("a", href=link, title=title, class_=colour(part), style=f"flex-grow: {width}")


def _link(explanation: Explanation, subgraph: int, nodes: Iterable[int]) -> str:
    """A link to the first of the nodes that the picture shows."""
    drawn = (anchor(subgraph, x) for x in nodes if not explanation.graphs[subgraph].nodes[x].is_folded)
    return "#" + next(drawn, f"subgraph-{subgraph}")


def _table(table: Table, links: Sequence[str] = (), colours: Sequence[str] = ()) -> Iterator[Element]:
    """`links` and `colours` have an entry for each row, which applies to its first cell."""
    if not table.rows:
        return
    sides = ["right" if side == ">" else "left" for side in table.alignment]
    rows = [tag("tr", *(tag("th", text, class_=side) for text, side in zip(table.headings, sides, strict=True)))]
    for number, row in enumerate(table.rows):
        cells: list[Element | str] = [str(cell) for cell in row]
        if links:
            cells[0] = tag("a", cells[0], href=links[number], class_=colours[number] if colours else "")
        rows.append(tag("tr", *(tag("td", cell, class_=side) for cell, side in zip(cells, sides, strict=True))))
    yield tag("details", tag("summary", table.title), tag("table", *rows), open="")
