"""A diagram as SVG, which needs no Graphviz."""

from __future__ import annotations

import html
import unicodedata
from collections.abc import Iterator

from pyonnx.tools.drawing.diagram import Box
from pyonnx.tools.drawing.layout import GAP, Place, lay_out

_CHAR_WIDTH, _LINE_HEIGHT, _PADDING, _ROW_GAP = 6.7, 14, 6, 36  # In pixels, for the font below.
_HEAD = """<style>
text { font: 11px monospace; text-anchor: middle; white-space: pre; fill: #374151 }
text:first-of-type { font-weight: bold; fill: #111827 }
g rect { stroke: #6b7280 }
path { fill: none; stroke: #6b7280 }
.arrow { marker-end: url(#tip) }
</style>
<marker id="tip" markerWidth="7" markerHeight="6" refX="7" refY="3" orient="auto">
<polygon points="0,0 7,3 0,6" fill="#6b7280"/></marker>
<rect width="100%" height="100%" fill="white"/>"""


def to_svg(boxes: list[Box]) -> str:
    rows = lay_out([box.sources for box in boxes], list(map(_width, boxes)))
    places = [place for row in rows for place in row]
    left = min((place.x - place.width / 2 for place in places), default=0) - GAP
    for place in places:
        place.x -= left
    width = max((place.x + place.width / 2 for place in places), default=0) + GAP

    elements: list[str] = []
    top = GAP
    for row in rows:
        heights = [0 if place.box is None else _height(boxes[place.box]) for place in row]
        bottom = top + max(heights, default=0)
        for place, height in zip(row, heights):
            elements += _lines(place, top, top + height, bottom)
            if place.box is not None:
                elements.append(_box(boxes[place.box], place, top))
        top = bottom + _ROW_GAP
    size = f'width="{width:.0f}" height="{top}" viewBox="0 0 {width:.0f} {top}"'
    opening = f'<svg xmlns="http://www.w3.org/2000/svg" {size}>'
    return "\n".join([opening, _HEAD, *elements, "</svg>\n"])


def _width(box: Box) -> float:
    def columns(line: str) -> int:
        return sum(2 if unicodedata.east_asian_width(char) in "WF" else 1 for char in line)

    return max(map(columns, box.lines)) * _CHAR_WIDTH + 2 * _PADDING


def _height(box: Box) -> int:
    return len(box.lines) * _LINE_HEIGHT + 2 * _PADDING


def _lines(place: Place, top: int, foot: int, bottom: int) -> Iterator[str]:
    """The curves from the row before, and the line from the place's foot to its row's bottom."""
    start, bend = top - _ROW_GAP, top - _ROW_GAP // 2
    kind = "" if place.box is None else ' class="arrow"'
    for index, upper in enumerate(sorted(place.above, key=lambda upper: upper.x), 1):
        x = place.x + place.width * (index / (len(place.above) + 1) - 0.5)
        curve = f"M{upper.x:.0f} {start}C{upper.x:.0f} {bend} {x:.0f} {bend} {x:.0f} {top}"
        yield f'<path{kind} d="{curve}"/>'
    if place.below and foot < bottom:
        yield f'<path d="M{place.x:.0f} {foot}V{bottom}"/>'


def _box(box: Box, place: Place, top: int) -> str:
    texts = "".join(
        f'<text y="{index * _LINE_HEIGHT + _PADDING // 2}">{html.escape(line)}</text>'
        for index, line in enumerate(box.lines, 1)
    )
    size = f'width="{place.width:.0f}" height="{_height(box)}"'
    frame = f'<rect x="{-place.width / 2:.0f}" {size} rx="5" fill="{box.colour}"/>'
    return f'<g transform="translate({place.x:.0f} {top})">{frame}{texts}</g>'
