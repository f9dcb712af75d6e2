"""Draw a graph of dependencies as SVG, in rows, with parents above their children."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from html import escape
from itertools import pairwise
from statistics import fmean

from ppl.notebook.dependencies import Vertex

ROW, HEIGHT, GAP, LETTER = 62, 28, 18, 7.9

# An image cannot ask for the theme, so nodes bring their own background and lines are mid grey.
LINE, INK = "#8a8f98", "#1c2128"
FILLS = {
    **dict.fromkeys(["latent", "deterministic"], "#ffffff"),
    **dict.fromkeys(["observed", "factor"], "#9cc7f0"),
    **dict.fromkeys(["data", "fixed"], "#dfe2e7"),
    "submodel": "#fbe3a8",
}


@dataclass(eq=False)
class _Place:
    """Room in a row, for a node or for an arrow that passes through."""

    row: int
    width: float = 0
    x: float = 0
    neighbours: list["_Place"] = field(default_factory=list)

    @property
    def y(self) -> float:
        return self.row * ROW + HEIGHT / 2 + 4


def draw(nodes: dict[str, Vertex]) -> str:
    """Return an SVG document. Random variables are round, and the other nodes square."""
    rows = _rows(nodes)
    places = {name: _Place(rows[name], max(40, LETTER * len(name) + 22)) for name in nodes}
    routes = [
        _route(places[parent], places[name])
        for name, node in nodes.items()
        for parent in sorted(node.parents)
    ]
    everything = list(dict.fromkeys([*places.values(), *(p for route in routes for p in route)]))
    _arrange(everything)
    width = max(place.x + place.width / 2 for place in everything) + 30
    height = max(place.y for place in everything) + HEIGHT / 2 + 4
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width:.0f}" height="{height:.0f}" '
        f'font-family="monospace" font-size="13" text-anchor="middle">'
        '<marker id="tip" orient="auto" refX="5" refY="3" markerWidth="6" markerHeight="6">'
        f'<path d="M0 0L6 3L0 6z" fill="{LINE}"/></marker>'
        f'<g fill="none" stroke="{LINE}" stroke-width="1.3" marker-end="url(#tip)">'
        + "".join(f'<path d="{" ".join(_arrow(route))}"/>' for route in routes)
        + "</g>"
        + "".join(_box(name, node.kind, places[name]) for name, node in nodes.items())
        + "</svg>"
    )


def _rows(nodes: dict[str, Vertex]) -> dict[str, int]:
    """Put each node just above its highest child. Only a loop makes an arrow point upwards."""
    heights: dict[str, int] = {}
    for name in reversed(nodes):
        children = (height for child, height in heights.items() if name in nodes[child].parents)
        heights[name] = max(children, default=-1) + 1
    return {name: max(heights.values()) - height for name, height in heights.items()}


def _route(start: _Place, end: _Place) -> list[_Place]:
    step = 1 if end.row > start.row else -1
    route = [start, *map(_Place, range(start.row + step, end.row, step)), end]
    for first, second in pairwise(route):
        first.neighbours.append(second)
        second.neighbours.append(first)
    return route


def _arrange(places: list[_Place]) -> None:
    """Move each place towards the mean of its neighbours, keeping those of a row apart."""
    rows = [[p for p in places if p.row == row] for row in sorted({p.row for p in places})]
    for sweep in range(12):
        for row in reversed(rows):
            # The first sweeps look only downwards, which untangles a tree.
            wanted = {
                p: fmean([n.x for n in p.neighbours if sweep > 1 or n.row > p.row] or [p.x])
                for p in row
            }
            row.sort(key=wanted.__getitem__)
            row[0].x = wanted[row[0]]
            for left, right in pairwise(row):
                right.x = max(wanted[right], left.x + (left.width + right.width) / 2 + GAP)
            drift = fmean(place.x - wanted[place] for place in row)
            for place in row:
                place.x -= drift
    margin = min(place.x - place.width / 2 for place in places) - 4
    for place in places:
        place.x -= margin


def _arrow(route: list[_Place]) -> Iterator[str]:
    start, end = route[0], route[-1]
    if start is end:
        yield f"M{start.x + start.width / 2 - 3:.0f} {start.y - 8:.0f}c24 -14 24 30 1 16"
        return
    # It crosses each row in the gap that was kept for it, so it never passes behind a node.
    yield f"M{_rim(start, route[1])}"
    for before, place, after in zip(route, route[1:], route[2:], strict=False):
        yield f"L{_rim(place, before)}Q{place.x:.0f} {place.y:.0f} {_rim(place, after)}"
    yield f"L{_rim(end, route[-2])}"


def _rim(place: _Place, towards: _Place) -> str:
    """Return a point on the edge of a node or gap, on the side that faces another place."""
    reach = place.width / 2
    if place.row == towards.row:
        return f"{place.x + (reach if towards.x > place.x else -reach):.0f} {place.y:.0f}"
    room = reach - 9 if reach else GAP / 2
    lean = max(-room, min(room, (towards.x - place.x) / 6))
    side = HEIGHT / 2 if towards.row > place.row else -HEIGHT / 2
    return f"{place.x + lean:.0f} {place.y + side:.0f}"


def _box(name: str, kind: str, place: _Place) -> str:
    radius = HEIGHT / 2 if kind in ("latent", "observed") else 3
    outline = "none" if kind in ("data", "fixed") else LINE
    return (
        f'<rect x="{place.x - place.width / 2:.0f}" y="{place.y - HEIGHT / 2:.0f}" '
        f'width="{place.width:.0f}" height="{HEIGHT}" rx="{radius:.0f}" '
        f'fill="{FILLS[kind]}" stroke="{outline}" stroke-width="1.3"/>'
        f'<text x="{place.x:.0f}" y="{place.y + 4:.0f}" fill="{INK}">{escape(name)}</text>'
    )
